//! `write_job`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::contract::{Call, CommandEffect, Effect, ErrorCode, Plan, Result, Tool, ToolSpec, text};
use crate::tools::commands::Runner;
use crate::tools::commands::job::Job;
use crate::tools::commands::reply::CommandOutput;

pub(in crate::tools::commands) struct WriteJob(pub Arc<Runner>);

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::commands) struct Input {
    /// A job that was started with background.
    job_id: String,
    /// The text to send. End a line with "\n".
    #[serde(default)]
    input: String,
    /// Close its input afterwards.
    #[serde(default)]
    close: bool,
    /// Where the output in the reply starts. Without it, at what comes after this input.
    cursor: Option<String>,
    /// How long to wait for an answer.
    #[serde(default)]
    wait_secs: u32,
}

impl Tool for WriteJob {
    type Input = Input;
    type Output = CommandOutput;
    type Prepared = (Arc<Job>, Input);

    fn spec(&self) -> ToolSpec {
        super::job_tool("write_job", "Send text to a job's standard input.")
            .example(json!({"job_id": "job_5d41402abc4b", "input": "print(1 + 1)\n", "wait_secs": 5}))
            .error(ErrorCode::Conflict, "The job has ended, or its input is closed.")
            .error(ErrorCode::Timeout, "The job does not read its input.")
            .security("Input to a shell or an interpreter is a new command, so it asks as one does, and no command prefix covers it.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let job = self.0.job(call, &input.job_id)?;
        let effect = Effect::Command(CommandEffect {
            shell: true,
            ..job.effect.clone()
        });
        let summary = format!(
            "Send {} to the running {}",
            text::quoted(&input.input),
            job.command
        );
        Ok(Plan::new((job, input)).effect(effect).summary(summary))
    }

    async fn run(&self, call: &Call, (job, input): Self::Prepared) -> Result<CommandOutput> {
        let from = super::parse_cursor(input.cursor.as_deref())?.unwrap_or_else(|| job.lengths());
        let send = async {
            let mut pipe = job.input.lock().await;
            pipe.as_mut()
                .filter(|_| job.is_running())?
                .write_all(input.input.as_bytes())
                .await
                .ok()?;
            pipe.take_if(|_| input.close);
            Some(())
        };
        match tokio::time::timeout_at(call.deadline.into(), send).await {
            Ok(Some(())) => super::await_news(&job, from, input.wait_secs, call).await,
            Ok(None) => {
                return Err(ErrorCode::Conflict
                    .with("The job has ended, or its input is closed. Only a running background job takes input."));
            }
            Err(_) => {
                return Err(ErrorCode::Timeout
                    .with("The job is not reading its input, and may have got only a part. Look with read_job."));
            }
        }
        Ok(CommandOutput::of(&job, Some(from), call).await)
    }
}
