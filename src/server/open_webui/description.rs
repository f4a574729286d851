//! What Open WebUI and its model are told of the daemon.

use axum::Json;
use axum::extract::State;
use serde_json::{Map, Value, json};

use crate::contract::{Mode, Origin, ToolContext};
use crate::server::App;
use crate::server::auth::AnyUser;
use crate::server::openapi::{document, request_body};

/// Open WebUI refreshes its sidebar after tools of these names. Each pair is toolbooth's name,
/// and then Open WebUI's.
const RENAMED: [(&str, &str); 2] = [
    ("run_shell_command", "run_command"),
    ("edit_file", "replace_file_content"),
];

pub(super) async fn config(_: AnyUser) -> Json<Value> {
    Json(json!({"features": {"terminal": true, "system": true, "notebooks": false}}))
}

/// Every operation becomes a tool of the model's, so the page's routes are not among them.
pub(super) async fn tools(State(app): State<App>, AnyUser(context): AnyUser) -> Json<Value> {
    let context = ToolContext {
        origin: Origin::OpenWebuiModel,
        ..context
    };
    let tools = app.registry.listed(&context);
    let is_taken = |name: &str| tools.iter().any(|tool| tool.spec().name == name);
    let renamed: Vec<_> = RENAMED
        .iter()
        .filter(|(_, theirs)| !is_taken(theirs))
        .collect();
    let mut paths = Map::new();
    for tool in &tools {
        let spec = tool.spec();
        let mut name = spec.name.as_str();
        let mut description = spec.description.clone();
        for (ours, theirs) in &renamed {
            if name == *ours {
                name = theirs;
            }
            if tool.is_built_in {
                description = description.replace(ours, theirs);
            }
        }
        let operation = json!({
            "operationId": name,
            "description": description,
            "requestBody": request_body(tool),
            "responses": {"200": {"description": "The tool's result"}},
        });
        paths.insert(format!("/tools/{}", spec.name), json!({"post": operation}));
    }
    let description = "Tools on the user's own machine.";
    Json(document(description, paths.into(), json!({})))
}

pub(super) async fn system_prompt(
    State(app): State<App>,
    AnyUser(context): AnyUser,
) -> Json<Value> {
    let asking = match app.registry.mode_of(&context.token) {
        _ if !context.is_autonomous() => "Few calls need approval.",
        Mode::Ask => "Changes and most commands need approval.",
        Mode::Auto => {
            "What stays in the sandbox and can be undone runs at once. All else needs approval."
        }
    };
    let lines = [
        "Your tools work in a sandboxed workspace on the user's machine. Relative paths start at \
         the folder that their sidebar shows, which can change. Each result names it as cwd.",
        &format!(
            "Approvals: {asking} On approval_required nothing was done. Give the user its \
             approval_url as a link, and stop. When they have decided, send the same call again."
        ),
        "Hosts: commands are offline. To install or download, pass network: \"hosts\". \
         A host that is not yet allowed needs approval.",
        "Undo: undo_change takes back what a call changed, a command too, by its call_id.",
        "Show a file with display_file, and write no Markdown for it. Start a server with \
         background: true, and the user can preview its port.",
        "In messages, run_command is called run_shell_command, and replace_file_content is called \
         edit_file.",
    ];
    Json(json!({"prompt": lines.join("\n")}))
}
