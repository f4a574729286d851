//! The model's tools.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use futures_util::FutureExt;
use serde_json::Value;

use super::callers::Model;
use super::sidebars::WaitingCall;
use crate::contract::{ToolContext, ToolError, json};
use crate::registry::Form;
use crate::sandbox::files::joined;
use crate::server::App;
use crate::server::extract::{Segment, parse_json, read_calls};
use crate::server::problem::Result;
use crate::server::routes::tools::call;

/// The sidebar goes to the `path` of their result, which must be absolute.
const FOLLOWED_BY_SIDEBAR: [&str; 2] = ["write_file", "edit_file"];
/// The person's shell is in a folder of its own, which the sidebar's would be taken for.
const OF_USER_SHELL: [&str; 2] = ["read_user_terminal", "send_user_terminal_input"];

/// The reply is the bare output, since Open WebUI reads its fields.
pub(super) async fn call_tool(
    State(app): State<App>,
    Model(mut caller): Model,
    Segment(name): Segment,
    body: Body,
) -> Result<Json<Value>> {
    let body = read_calls(&app, &caller.context, body).await?;
    let arguments: Result<Value, ToolError> = parse_json(body).await;
    let folder = working_folder(&app, &caller.context);

    // The person may browse while a call waits. Sent again, it is meant for the folder that they approved.
    let sidebar = app.sidebars.of(&caller.context);
    let hash = json::hash(&(&name, arguments.as_ref().ok()));
    if let Some(waiting) = sidebar.waiting_call(hash)
        && app.registry.is_open(&waiting.approval_id)
    {
        Arc::make_mut(&mut caller.context).working_directory = waiting.working_directory;
    }
    let context = Arc::clone(&caller.context);
    let is_followed = FOLLOWED_BY_SIDEBAR.contains(&name.as_str());
    let names_folder = !OF_USER_SHELL.contains(&name.as_str());
    let reply = call(
        &app,
        caller,
        name,
        std::future::ready(arguments).boxed(),
        Form::Json,
    )
    .await;
    if let Err(problem) = &reply
        && let Some(approval_id) = problem.approval_id.clone()
    {
        sidebar.note_waiting(WaitingCall {
            hash,
            approval_id,
            working_directory: context.working_directory.clone(),
        });
    }

    let mut output = reply?.output;
    if is_followed {
        output["path"] = absolute(&app, &context, &output["path"]).into();
    }
    // Showing a file moves the sidebar, and so the folder, in the middle of the model's turn.
    if names_folder && let Some(fields) = output.as_object_mut() {
        fields
            .entry("cwd")
            .or_insert(folder.display().to_string().into());
    }
    Ok(Json(output))
}

/// The absolute path of the top of the caller's workspace.
pub(super) fn home(app: &App, caller: &ToolContext) -> PathBuf {
    app.root.absolute(caller.token.scope.top_folder())
}

pub(super) fn working_folder(app: &App, caller: &ToolContext) -> PathBuf {
    // Collecting drops a `.` at the end.
    home(app, caller)
        .join(caller.working_directory())
        .components()
        .collect()
}

/// Of a path in a tool's output.
pub(super) fn absolute(app: &App, caller: &ToolContext, path: &Value) -> Option<String> {
    let path = joined(&working_folder(app, caller), Path::new(path.as_str()?))?;
    Some(path.display().to_string())
}
