//! `read_user_terminal`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::contract::{Approval, Call, Permission, Plan, Result, Tool, ToolSpec, text};
use crate::tools::NoArguments;
use crate::tools::commands::job::Job;
use crate::tools::commands::output::Output;
use crate::tools::commands::{Runner, command_tool};

const MAX_TRANSCRIPT_BYTES: usize = 16 * 1024;

pub(in crate::tools::commands) struct ReadUserTerminal(pub Arc<Runner>);

/// It names neither the job nor its call, so the model cannot stop the shell or undo its work.
#[derive(Serialize, JsonSchema)]
pub(in crate::tools::commands) struct ShellView {
    /// What the user sees now.
    screen: String,
    /// The latest output, with what has scrolled away.
    output: String,
}

impl ShellView {
    /// The transcript starts at `from`, or later if it is long.
    pub(super) async fn of(job: &Job, from: u64, call: &Call) -> Self {
        let budget = call.output_budget() / 2;
        let view = move |output: &mut Output| {
            let screen = output.screen().unwrap_or_default();
            let [transcript, _] = &output.streams;
            let latest = transcript.latest(from, MAX_TRANSCRIPT_BYTES);
            Self {
                screen: text::json_suffix(&screen, budget).to_owned(),
                output: text::json_suffix(&latest, budget).to_owned(),
            }
        };
        job.with_output(view).await
    }
}

impl Tool for ReadUserTerminal {
    type Input = NoArguments;
    type Output = ShellView;
    type Prepared = Arc<Job>;

    fn spec(&self) -> ToolSpec {
        let description =
            "See the screen and the latest output of the user's own shell in this chat.";
        command_tool("read_user_terminal", description)
            .for_open_webui()
            .permissions([Permission::Read, Permission::Execute])
            .grant_limits(&[])
            .approval(Approval::Never)
            .polls()
            .only_looks()
            .example(json!({}))
    }

    async fn plan(&self, call: &Call, _: NoArguments) -> Result<Plan<Arc<Job>>> {
        Ok(Plan::new(self.0.open_shell(&call.context)?))
    }

    async fn run(&self, call: &Call, job: Arc<Job>) -> Result<ShellView> {
        Ok(ShellView::of(&job, 0, call).await)
    }
}
