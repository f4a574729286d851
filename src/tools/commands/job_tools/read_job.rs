//! `read_job`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contract::{Approval, Call, Plan, Result, Tool, ToolSpec, text};
use crate::tools::commands::Runner;
use crate::tools::commands::job::Job;
use crate::tools::commands::reply::CommandOutput;

const LISTED_COMMAND_BYTES: usize = 200;

pub(in crate::tools::commands) struct ReadJob(pub Arc<Runner>);

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::commands) struct Input {
    /// The job to read. Without it, your jobs are listed.
    job_id: Option<String>,
    /// The cursor of the last reply, to get only what is new. Without it, the output comes from its start.
    cursor: Option<String>,
    /// How long to wait for new output or for the end, if there is neither yet.
    #[serde(default)]
    wait_secs: u32,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::commands) struct Output {
    #[serde(flatten)]
    job: Option<CommandOutput>,
    /// Only without `job_id`. Oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    jobs: Option<Vec<Listed>>,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    job_id: String,
    command: String,
    running: bool,
    exit_code: Option<i32>,
}

impl Listed {
    fn of(job: &Job) -> Self {
        let end = job.end();
        Self {
            job_id: job.id.clone(),
            command: text::shortened(&job.command, LISTED_COMMAND_BYTES).into_owned(),
            running: end.is_none(),
            exit_code: end.and_then(|end| end.exit_code),
        }
    }
}

impl Tool for ReadJob {
    type Input = Input;
    type Output = Output;
    type Prepared = Input;

    fn spec(&self) -> ToolSpec {
        super::job_tool(
            "read_job",
            "Get a job's output, and see whether it still runs. With no job_id, list your jobs.",
        )
        .approval(Approval::Never)
        .polls()
        .only_looks()
        .example(json!({"job_id": "job_5d41402abc4b", "cursor": "120_0", "wait_secs": 20}))
        .security(
            "A token reaches only its own jobs. \
             Long output is [kept up to a limit](commands.md#output).",
        )
    }

    async fn plan(&self, _: &Call, input: Input) -> Result<Plan<Input>> {
        Ok(Plan::new(input))
    }

    async fn run(&self, call: &Call, input: Input) -> Result<Output> {
        let Some(id) = input.job_id.filter(|id| !id.is_empty()) else {
            let jobs = self.0.jobs.jobs_of(&call.context.token);
            let listed = jobs.iter().map(|job| Listed::of(job));
            return Ok(Output {
                job: None,
                jobs: Some(listed.collect()),
            });
        };
        let job = self.0.job(call, &id)?;
        let from = super::parse_cursor(input.cursor.as_deref())?.unwrap_or_default();
        super::await_output(&job, from, input.wait_secs, call).await;
        Ok(Output {
            job: Some(CommandOutput::of(&job, Some(from), call).await),
            jobs: None,
        })
    }
}
