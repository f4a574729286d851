//! `send_user_terminal_input`

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::read_user_terminal::ShellView;
use crate::contract::{Approval, Call, CommandEffect, Plan, Result, Tool, ToolSpec, text};
use crate::tools::commands::job::Job;
use crate::tools::commands::job_tools::{send_input, within_call};
use crate::tools::commands::keys::Keystrokes;
use crate::tools::commands::output::{CurrentLine, Output, STDOUT};
use crate::tools::commands::planning::with_risks;
use crate::tools::commands::{Runner, command_tool};

pub(in crate::tools::commands) struct SendUserTerminalInput(pub Arc<Runner>);

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::commands) struct Input {
    /// The text to type. End a line with "\n".
    #[serde(default)]
    input: String,
    /// Keys to press after the text, such as "Enter", "Ctrl-C", "Escape" or "Up".
    #[serde(default)]
    keys: Vec<String>,
}

pub(in crate::tools::commands) struct Prepared {
    job: Arc<Job>,
    /// The text and the keys, as a terminal receives them.
    typed: String,
}

impl Tool for SendUserTerminalInput {
    type Input = Input;
    type Output = ShellView;
    type Prepared = Prepared;

    fn spec(&self) -> ToolSpec {
        let description = "Type into the user's own shell in this chat. Read it first. Each call \
            needs approval, so do your own work with run_shell_command.";
        command_tool("send_user_terminal_input", description)
            .for_open_webui()
            .grant_limits(&[])
            .approval(Approval::Always)
            .example(json!({"input": "git status\n"}))
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Prepared>> {
        let job = self.0.open_shell(&call.context)?;
        let keystrokes = Keystrokes {
            text: &input.input,
            keys: &input.keys,
        };
        let typed = keystrokes.for_terminal(&job).await?;
        let current_line = |output: &mut Output| Some(output.terminal.as_ref()?.current_line());
        let line = job.with_output(current_line).await.unwrap_or_default();
        let effect = CommandEffect {
            shell: true,
            ..job.effect.clone()
        };
        let prepared = Prepared {
            job: Arc::clone(&job),
            typed,
        };
        let plan = Plan::new(prepared)
            .summary(format!(
                "Type {} into the user's own shell",
                keystrokes.in_words()
            ))
            // `Approval::Always` alone would not do, since the settings can lower it.
            .always_asking(where_it_lands(&line))
            // After half a command of the person's, the same input would mean something else.
            .based_on(format!("{} {line:?}", job.id));
        Ok(with_risks(plan, effect, &job.warnings))
    }

    async fn run(&self, call: &Call, Prepared { job, typed }: Prepared) -> Result<ShellView> {
        let typed_at = job.lengths();
        send_input(&job, &typed, false, call).await?;
        let answered = job.settled(typed_at, typed.len() as u64, Duration::ZERO);
        within_call(call, answered).await;
        Ok(ShellView::of(&job, typed_at[STDOUT], call).await)
    }
}

fn where_it_lands(line: &CurrentLine) -> String {
    let before = text::quoted(&line.before_cursor);
    if line.after_cursor.is_empty() {
        return format!("It is typed after what is on the line: {before}");
    }
    let after = text::quoted(&line.after_cursor);
    format!("It is typed in the middle of the line, between {before} and {after}")
}
