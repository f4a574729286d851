//! `run_shell_command`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Runner;
use super::command_line::CommandLine;
use super::reply::CommandOutput;
use super::runner::{Invocation, Request};
use crate::config::Unlisted;
use crate::contract::{Call, ErrorCode, NetworkAccess, Plan, Result, Tool, ToolSpec};

pub(super) struct RunShellCommand(pub Arc<Runner>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// A command line, in which pipes and other syntax of sh work. With args, only a program's name.
    command: String,
    /// The program's arguments, passed exactly as they are, with no shell.
    #[serde(default)]
    args: Vec<String>,
    /// The folder to run in. Without it, the working directory.
    cwd: Option<String>,
    /// Text for its standard input.
    stdin: Option<String>,
    /// When it is stopped, with all that it started. Without it, 600 unless the operator set another.
    #[schemars(range(min = 1))]
    timeout_secs: Option<u32>,
    /// Answer at once with a job_id, as for a server. Its input stays open for write_job.
    #[serde(default)]
    background: bool,
    /// "full" gives it the network, local services included. Needed to download or to serve a port.
    #[serde(default)]
    network: NetworkAccess,
    /// Pass false only if its changes are too large to keep. They then cannot be undone.
    #[serde(default = "yes")]
    undo: bool,
}

fn yes() -> bool {
    true
}

impl Tool for RunShellCommand {
    type Input = Input;
    type Output = CommandOutput;
    type Prepared = Invocation;

    fn spec(&self) -> ToolSpec {
        super::command_tool(
            "run_shell_command",
            "Run a command in a sandbox that holds the workspace and the installed programs. Each call starts afresh, \
             and what it leaves running is ended. A command that takes long goes on as a job. \
             The reply lists the files that it changed, and undo_change takes them back.",
        )
        .example(json!({"command": "cargo test", "cwd": "backend"}))
        .error(ErrorCode::CommandNotAllowed, "It is in `commands.deny`, or it is not listed and `commands.unlisted` is `deny`.")
        .error(ErrorCode::AccessDenied, "`cwd` is outside the workspace or on the deny list.")
        .error(ErrorCode::Unavailable, "No sandbox works on this machine.")
        .error(ErrorCode::RateLimited, "The token has `commands.max_jobs` jobs running.")
        .security(
            "Commands in `commands.allow` run unasked, read-only and offline, for 10 s. What the others change is [journalled](undo.md#commands). \
             [Security](security.md) says what each sandbox tier stops.",
        )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Invocation>> {
        let Input {
            command,
            args,
            cwd,
            stdin,
            timeout_secs,
            background,
            network,
            undo,
        } = input;
        if !args.is_empty() && command.trim().contains(' ') && !command.contains('/') {
            return Err(ErrorCode::InvalidArguments.with(
                "With args, command is only a program's name. Move its other words into args.",
            ));
        }
        let line = if args.is_empty() {
            CommandLine::parse(&command)
        } else {
            CommandLine::of_words([vec![command], args].concat())
        }?;
        let settings = &self.0.sandbox.settings;
        if let Some(prefix) = line.denied_by(&settings.deny) {
            return Err(ErrorCode::CommandNotAllowed.with(format!(
                "The operator has denied \"{prefix}\" (commands.deny). Do without it."
            )));
        }
        let is_listed = network == NetworkAccess::None && line.is_among(&settings.allow);
        if !is_listed && settings.unlisted == Unlisted::Deny {
            let allowed: Vec<_> = settings.allow.iter().map(ToString::to_string).collect();
            return Err(ErrorCode::CommandNotAllowed.with(format!(
                "Only these commands may run, with no shell syntax and no network (commands.allow): {}.",
                allowed.join(", ")
            )));
        }
        let stdin = stdin.filter(|input| !input.is_empty());
        self.0
            .plan(
                call,
                Request {
                    line,
                    cwd: cwd.as_deref(),
                    stdin,
                    timeout_secs,
                    background,
                    network,
                    may_write: true,
                    is_listed,
                    undo,
                },
            )
            .await
    }

    async fn run(&self, call: &Call, invocation: Invocation) -> Result<CommandOutput> {
        self.0.run(call, invocation).await
    }
}
