//! Tools that reach the operator's desktop. Each is off until the settings turn it on, and asks every time.

mod open_in_default_app;

use super::Workspace;
use crate::config::DesktopSettings;
use crate::contract::{AnyTool, Approval, Permission, ToolSpec};

pub(super) fn tools(settings: &DesktopSettings, workspace: &Workspace) -> Vec<AnyTool> {
    vec![
        AnyTool::new(open_in_default_app::OpenInDefaultApp(workspace.clone())).only_with("desktop.open", settings.open),
    ]
}

fn desktop_tool(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description).category("desktop").permissions([Permission::Execute]).approval(Approval::Always)
}
