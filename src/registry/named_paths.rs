//! The paths that a call's arguments name, by which the log finds a call that was never planned.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::contract::{ToolContext, WorkspacePath};

/// The arguments that hold paths in the built-in tools. Other tools tend to use the same names.
const ARGUMENTS: [&str; 9] = [
    "path",
    "paths",
    "source",
    "destination",
    "save_to",
    "cwd",
    "reveal",
    "image",
    "media_paths",
];
const MAX_PATHS: usize = 20;

/// From the workspace root. No link is followed, and a path that leads outside stays as it was
/// typed.
pub(super) fn find(arguments: &Value, context: &ToolContext, workspace: &Path) -> Vec<String> {
    let top = context.token.scope.top_folder();
    let start = workspace.join(top).join(context.working_directory());
    let in_workspace = |typed: &str| match plain(&start.join(typed)).strip_prefix(workspace) {
        Ok(path) => WorkspacePath::show(path, Path::new("")),
        Err(_) => typed.to_owned(),
    };
    ARGUMENTS
        .iter()
        .filter_map(|name| arguments.get(name))
        .flat_map(|value| match value {
            Value::Array(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        })
        .filter_map(Value::as_str)
        .take(MAX_PATHS)
        .map(in_workspace)
        .collect()
}

/// With no `.` or `..` in it.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}
