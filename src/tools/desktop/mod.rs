//! Tools that reach the operator's desktop. Each is off until the settings turn it on, and asks
//! every time.

mod capture;
mod open_in_default_app;

use super::Workspace;
use crate::config::DesktopSettings;
use crate::contract::{AnyTool, Approval, Permission, ToolSpec};
use crate::sandbox::capture::Source;

pub(super) fn tools(settings: &DesktopSettings, workspace: &Workspace) -> Vec<AnyTool> {
    let capture = |source, command: &Option<_>| {
        AnyTool::new(capture::Capture {
            source,
            command: command.clone(),
            output_dir: settings.output_dir.clone(),
            workspace: workspace.clone(),
        })
    };
    vec![
        AnyTool::new(open_in_default_app::OpenInDefaultApp(workspace.clone()))
            .only_with("desktop.open", settings.open),
        capture(Source::Screen, &settings.screen_command)
            .only_with("desktop.screen", settings.screen),
        capture(Source::Camera, &settings.camera_command)
            .only_with("desktop.camera", settings.camera),
    ]
}

fn desktop_tool(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description)
        .category("desktop")
        .permissions([Permission::Execute])
        .approval(Approval::Always)
}
