//! Absolute paths, which are the only ones that Open WebUI's sidebar takes.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::contract::ToolContext;
use crate::sandbox::files::joined;
use crate::server::App;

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

/// The absolute form of a path in a tool's output.
pub(super) fn absolute(app: &App, caller: &ToolContext, path: &Value) -> Option<String> {
    let path = joined(&working_folder(app, caller), Path::new(path.as_str()?))?;
    Some(path.display().to_string())
}
