//! The model's tools.

use std::path::Path;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use futures_util::FutureExt;
use serde_json::Value;

use super::callers::Model;
use super::paths::{absolute, working_folder};
use super::waiting_calls::{ModelCall, WaitingCalls};
use crate::contract::{ToolContext, ToolError, json};
use crate::registry::{Form, RESUME_CALL};
use crate::server::App;
use crate::server::extract::{Segment, parse_json, read_calls};
use crate::server::problem::Result;
use crate::server::routes::tools::call;

/// The sidebar goes to the `path` in these tools' results, which must be absolute.
const FOLLOWED_BY_SIDEBAR: [&str; 2] = ["write_file", "edit_file"];
/// These tools' results get no `cwd`, since the person's shell is in a folder of its own.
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

    let sidebar = app.sidebars.of(&caller.context);
    let given = arguments.as_ref().unwrap_or(&Value::Null);
    let first = as_first_sent(&app, &sidebar.waiting, &caller.context, &name, given);
    Arc::make_mut(&mut caller.context).working_directory = first.working_directory.clone();
    let context = Arc::clone(&caller.context);

    let arguments = std::future::ready(arguments).boxed();
    let reply = call(&app, caller, name.clone(), arguments, Form::Json).await;
    match &reply {
        Ok(reply) => sidebar.waiting.note_run(&app, first, reply.call_id),
        Err(problem) => {
            if let Some(approval_id) = &problem.approval_id {
                sidebar.waiting.note_asked(first, approval_id);
            }
        }
    }

    let mut output = reply?.output;
    if FOLLOWED_BY_SIDEBAR.contains(&name.as_str()) {
        output["path"] = absolute(&app, &context, &output["path"]).into();
    }
    if !OF_USER_SHELL.contains(&name.as_str()) {
        name_folders(&mut output, &folder, &working_folder(&app, &context));
    }
    Ok(Json(output))
}

/// The waiting call that this one repeats or resumes, or else this one.
fn as_first_sent(
    app: &App,
    waiting: &WaitingCalls,
    caller: &ToolContext,
    tool: &str,
    arguments: &Value,
) -> ModelCall {
    let hash = json::hash(&(tool, arguments));
    let earlier = match arguments["approval_id"].as_str() {
        Some(id) if tool == RESUME_CALL => waiting.waiting_for(id.trim()),
        _ => waiting.repeated_by(app, hash),
    };
    earlier.unwrap_or_else(|| ModelCall {
        hash,
        working_directory: caller.working_directory.clone(),
    })
}

/// Showing a file moves the sidebar, and so the folder, in the middle of the model's turn.
fn name_folders(output: &mut Value, current: &Path, of_call: &Path) {
    let Some(fields) = output.as_object_mut() else {
        return;
    };
    fields
        .entry("cwd")
        .or_insert(current.display().to_string().into());
    if of_call != current {
        let note = format!(
            "This call was first sent in {}, so its relative paths start there. Those of new \
             calls start at cwd.",
            of_call.display()
        );
        fields.insert("cwd_note".to_owned(), note.into());
    }
}
