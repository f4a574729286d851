//! Commands, the jobs that they become, and tools that the operator declares as commands.

mod changes;
mod custom;
mod dock;
mod eviction;
mod git_guard;
mod hints;
mod job;
mod job_tools;
mod network;
mod output;
mod overview;
mod plain;
mod planning;
mod preview;
mod reply;
mod reveal;
mod run_shell_command;
mod runner;
mod running;
mod shell;
mod user_shell;
mod watch;

use std::sync::Arc;

pub(crate) use dock::DockCommand;
pub(crate) use overview::{JobDetail, JobInfo};
pub(crate) use runner::Runner;
pub(crate) use user_shell::{Attachment, ShellMessage, UserShell};

use crate::config::{CustomToolSettings, SettingsError};
use crate::contract::{AnyTool, GrantLimit, Permission, ToolForm, ToolSpec};

pub(super) fn tools(runner: &Arc<Runner>) -> [AnyTool; 6] {
    [
        AnyTool::new(run_shell_command::RunShellCommand(Arc::clone(runner))).with_form(
            ToolForm::OpenShell,
            user_shell::OpenShell(Arc::clone(runner)),
        ),
        AnyTool::new(job_tools::ReadJob(Arc::clone(runner))).with_form(
            ToolForm::PreviewPort,
            preview::PreviewPort(Arc::clone(runner)),
        ),
        AnyTool::new(job_tools::WriteJob(Arc::clone(runner))),
        AnyTool::new(job_tools::StopJob(Arc::clone(runner))),
        AnyTool::new(user_shell::ReadUserTerminal(Arc::clone(runner))),
        AnyTool::new(user_shell::SendUserTerminalInput(Arc::clone(runner))),
    ]
}

pub(crate) fn custom_tools(
    declared: &[CustomToolSettings],
    runner: &Arc<Runner>,
) -> Result<Vec<AnyTool>, SettingsError> {
    declared
        .iter()
        .map(|settings| custom::CustomTool::new(settings, Arc::clone(runner)).map(AnyTool::new))
        .collect()
}

/// These tools answer by the call's deadline, so their own time-out is only beyond the longest wait.
fn command_tool(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description)
        .category("commands")
        .sandboxed()
        .permissions([Permission::Execute])
        .grant_limits(&[GrantLimit::Command])
        .timeout(std::time::Duration::from_secs(2 * 3600))
}
