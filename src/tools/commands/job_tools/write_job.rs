//! `write_job`

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::keys;
use crate::contract::{Call, CommandEffect, ErrorCode, Plan, Result, Tool, ToolSpec, text};
use crate::tools::commands::Runner;
use crate::tools::commands::job::Job;
use crate::tools::commands::planning::with_risks;
use crate::tools::commands::reply::CommandOutput;

pub(in crate::tools::commands) struct WriteJob(pub Arc<Runner>);

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::commands) struct Input {
    /// A job that was started with background or terminal.
    job_id: String,
    /// The text to send. End a line with "\n".
    #[serde(default)]
    input: String,
    /// For a terminal, keys to press after the text, such as "Enter", "Ctrl-C", "Escape" or "Up".
    #[serde(default)]
    keys: Vec<String>,
    /// Close its input afterwards.
    #[serde(default)]
    close: bool,
    /// Where the output in the reply starts. Without it, at what comes after this input.
    cursor: Option<String>,
    /// How long to wait for an answer.
    #[serde(default)]
    wait_secs: u32,
}

impl Input {
    /// What the job is sent.
    async fn text_for(&self, job: &Job) -> Result<String> {
        if !job.is_terminal {
            if !self.keys.is_empty() {
                return Err(ErrorCode::InvalidArguments.with(
                    "keys are for a job that was started with terminal. Send this one input, or end it with stop_job.",
                ));
            }
            return Ok(self.input.clone());
        }
        let cursor_mode = job.with_output(|output| {
            output
                .terminal
                .as_ref()
                .is_some_and(|terminal| terminal.has_application_cursor())
        });
        let has_application_cursor = cursor_mode.await;
        let mut text = keys::typed(&self.input);
        for key in &self.keys {
            text += &keys::code_of(key, has_application_cursor)?;
        }
        if self.close {
            text.push(keys::END_OF_INPUT);
        }
        Ok(text)
    }
}

impl Tool for WriteJob {
    type Input = Input;
    type Output = CommandOutput;
    type Prepared = (Arc<Job>, Input);

    fn spec(&self) -> ToolSpec {
        super::job_tool("write_job", "Send text to a job's standard input, or type on its terminal.")
            .example(json!({"job_id": "job_5d41402abc4b", "input": "print(1 + 1)\n", "wait_secs": 5}))
            .error(ErrorCode::Conflict, "The job has ended, or its input is closed.")
            .error(ErrorCode::Timeout, "The job does not read its input.")
            .security("Input to a shell or an interpreter is a new command, so it asks as one does, and no command prefix covers it.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let job = self.0.job(call, &input.job_id)?;
        let effect = CommandEffect {
            shell: true,
            ..job.effect.clone()
        };
        // A wrong key is refused before anyone is asked.
        input.text_for(&job).await?;
        let mut sent = text::quoted(&input.input);
        if !input.keys.is_empty() {
            sent += &format!(" and the keys {}", text::quoted(&input.keys.join(" ")));
        }
        let summary = format!("Send {sent} to the running {}", job.command);
        let plan = Plan::new((Arc::clone(&job), input));
        Ok(with_risks(plan, effect, &job.warnings).summary(summary))
    }

    async fn run(&self, call: &Call, (job, input): Self::Prepared) -> Result<CommandOutput> {
        let from = super::parse_cursor(input.cursor.as_deref())?.unwrap_or_else(|| job.lengths());
        let text = input.text_for(&job).await?;
        if call.is_by_auto_mode {
            job.enter_auto_mode().await;
        }
        let typed_at = job.lengths();
        let send = async {
            let mut pipe = job.input.lock().await;
            pipe.as_mut()
                .filter(|_| job.is_running())?
                .write_all(text.as_bytes())
                .await
                .ok()?;
            pipe.take_if(|_| input.close && !job.is_terminal);
            Some(())
        };
        match tokio::time::timeout_at(call.deadline.into(), send).await {
            Ok(Some(())) if job.is_terminal => {
                let patience = Duration::from_secs(input.wait_secs.into());
                super::within_call(call, job.settled(typed_at, text.len() as u64, patience)).await;
            }
            Ok(Some(())) => super::await_output(&job, from, input.wait_secs, call).await,
            Ok(None) => {
                return Err(ErrorCode::Conflict
                    .with("The job has ended, or its input is closed. Only a running job that was started with background or terminal takes input."));
            }
            Err(_) => {
                return Err(ErrorCode::Timeout
                    .with("The job is not reading its input, and may have got only a part. Look with read_job."));
            }
        }
        Ok(CommandOutput::of(&job, Some(from), call).await)
    }
}
