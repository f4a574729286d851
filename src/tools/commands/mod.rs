//! Commands, the jobs that they become, and tools that the operator declares as commands.
//!
//! Each layer imports only from itself and from those below it.
//!
//! | Layer | Modules |
//! |---|---|
//! | The tools | `run_shell_command`, `custom`, `job_tools`, `user_shell`, `preview` |
//! | The operator's view of jobs | `overview` |
//! | From a tool's request to a plan | `planning` |
//! | Admitting commands, and answering their calls | `runner` |
//! | What is shown of a job, and typed into it | `reply`, `plain`, `dock`, `keys` |
//! | A command from its start to its end | `job` |
//! | Starting its process, and explaining its failure | `running`, `hints` |
//! | What surrounds the process | `watch`, `git_guard`, `network`, `output`, `changes` |
//! | What is to be run | `invocation`, `shell`, `reveal` |
//! | Bounding lists | `eviction` |

mod changes;
mod custom;
mod dock;
mod eviction;
mod git_guard;
mod hints;
mod invocation;
mod job;
mod job_tools;
mod keys;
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
pub(crate) use job::ShellMessage;
pub(crate) use overview::{JobDetail, JobInfo};
pub(crate) use runner::Runner;
pub(crate) use user_shell::{Attachment, UserShell};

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

/// Command tools answer by the call's deadline, so their time-out only has to outlast any wait.
fn command_tool(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description)
        .category("commands")
        .sandboxed()
        .permissions([Permission::Execute])
        .grant_limits(&[GrantLimit::Command])
        .timeout(std::time::Duration::from_secs(2 * 3600))
}
