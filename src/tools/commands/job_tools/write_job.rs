//! `write_job`

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::contract::{Call, CommandEffect, ErrorCode, Plan, Result, Tool, ToolSpec};
use crate::tools::commands::Runner;
use crate::tools::commands::job::Job;
use crate::tools::commands::keys::{self, Keystrokes};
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
    fn keystrokes(&self) -> Keystrokes<'_> {
        Keystrokes {
            text: &self.input,
            keys: &self.keys,
        }
    }

    /// What the job is sent.
    async fn text_for(&self, job: &Job) -> Result<String> {
        if !job.is_terminal {
            if !self.keys.is_empty() {
                return Err(ErrorCode::InvalidArguments.with(
                    "keys are for a job that was started with terminal. Send this one input, or \
                     end it with stop_job.",
                ));
            }
            return Ok(self.input.clone());
        }
        let mut text = self.keystrokes().for_terminal(job).await?;
        if self.close {
            text.push(keys::END_OF_INPUT);
        }
        Ok(text)
    }
}

pub(in crate::tools::commands) struct Prepared {
    job: Arc<Job>,
    input: Input,
}

impl Tool for WriteJob {
    type Input = Input;
    type Output = CommandOutput;
    type Prepared = Prepared;

    fn spec(&self) -> ToolSpec {
        super::job_tool(
            "write_job",
            "Send text to a job's standard input, or type on its terminal.",
        )
        .example(json!({
            "job_id": "job_5d41402abc4b",
            "input": "print(1 + 1)\n",
            "wait_secs": 5,
        }))
        .error(
            ErrorCode::Conflict,
            "The job has ended, or its input is closed.",
        )
        .error(ErrorCode::Timeout, "The job does not read its input.")
        .security(
            "Input to a shell or an interpreter is a new command, so it asks as one does, and no \
             command prefix covers it.",
        )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Prepared>> {
        let job = self.0.job(call, &input.job_id)?;
        let effect = CommandEffect {
            shell: true,
            ..job.effect.clone()
        };
        // A wrong key is refused before anyone is asked.
        input.text_for(&job).await?;
        let sent = input.keystrokes().in_words();
        let summary = format!("Send {sent} to the running {}", job.command);
        let plan = Plan::new(Prepared {
            job: Arc::clone(&job),
            input,
        });
        Ok(with_risks(plan, effect, &job.warnings).summary(summary))
    }

    async fn run(&self, call: &Call, Prepared { job, input }: Prepared) -> Result<CommandOutput> {
        let from = super::parse_cursor(input.cursor.as_deref())?.unwrap_or_else(|| job.lengths());
        let text = input.text_for(&job).await?;
        if call.is_by_auto_mode {
            job.enter_auto_mode().await;
        }
        let typed_at = job.lengths();
        // A terminal's input is ended by the Ctrl-D in the text.
        let closes_pipe = input.close && !job.is_terminal;
        super::send_input(&job, &text, closes_pipe, call).await?;
        if job.is_terminal {
            let patience = Duration::from_secs(input.wait_secs.into());
            super::within_call(call, job.settled(typed_at, text.len() as u64, patience)).await;
        } else {
            super::await_output(&job, from, input.wait_secs, call).await;
        }
        Ok(CommandOutput::of(&job, Some(from), call).await)
    }
}
