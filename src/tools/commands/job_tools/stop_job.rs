//! `stop_job`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::contract::{Approval, Call, Plan, Result, Tool, ToolSpec};
use crate::tools::commands::Runner;
use crate::tools::commands::job::Job;
use crate::tools::commands::reply::CommandOutput;

pub(in crate::tools::commands) struct StopJob(pub Arc<Runner>);

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::commands) struct Input {
    /// The job to stop.
    job_id: String,
    /// Where the output in the reply starts. Without it, at its start.
    cursor: Option<String>,
}

pub(in crate::tools::commands) struct Prepared {
    job: Arc<Job>,
    /// Where the output in the reply starts, in each stream.
    from: [u64; 2],
}

impl Tool for StopJob {
    type Input = Input;
    type Output = CommandOutput;
    type Prepared = Prepared;

    fn spec(&self) -> ToolSpec {
        super::job_tool("stop_job", "Stop a job, with all that it started.")
            .approval(Approval::Never)
            .example(json!({"job_id": "job_5d41402abc4b"}))
            .security(
                "Its processes get SIGTERM, and SIGKILL a second later. A token reaches only its \
                 own jobs.",
            )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Prepared>> {
        let job = self.0.job(call, &input.job_id)?;
        let action = format!("Stop {}", job.id);
        let from = super::parse_cursor(input.cursor.as_deref())?.unwrap_or_default();
        let plan = Plan::new(Prepared { job, from });
        Ok(plan.acts(&action).summary(action))
    }

    async fn run(&self, call: &Call, Prepared { job, from }: Prepared) -> Result<CommandOutput> {
        job.stop.cancel();
        job.ended().await;
        Ok(CommandOutput::of(&job, Some(from), call).await)
    }
}
