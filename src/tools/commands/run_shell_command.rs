//! `run_shell_command`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Runner;
use super::invocation::Invocation;
use super::planning::Request;
use super::reply::CommandOutput;
use super::shell::CommandLine;
use crate::config::{ArgvPrefix, Unlisted};
use crate::contract::{
    Call, ErrorCode, NetworkAccess, Plan, Result, Tool, ToolError, ToolSpec, blocking,
};

/// A longer line is parsed off the async threads.
const SHORT_LINE_BYTES: usize = 256;

pub(super) struct RunShellCommand(pub Arc<Runner>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// A command line, in which pipes and other syntax of bash work. With args, only a program's name.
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
    /// Run it on a terminal, for a REPL, debugger, prompt or editor. The reply has its screen, and write_job types.
    #[serde(default)]
    terminal: bool,
    /// Denied files, such as ".env", that it must read, by the path that read_file would take. The operator is asked, and their values are masked.
    #[serde(default)]
    reveal: Vec<String>,
    /// "hosts" lets it download through a proxy, from hosts that the operator allows. "full" gives it all of the network, for what ignores a proxy. Your commands reach each other's ports on localhost with neither.
    #[serde(default)]
    network: NetworkAccess,
    /// Pass false only if its changes are too large to keep. They then cannot be undone.
    #[serde(default = "yes")]
    undo: bool,
}

fn yes() -> bool {
    true
}

fn only_listed_error(listed: &[ArgvPrefix]) -> ToolError {
    let allowed: Vec<_> = listed.iter().map(ToString::to_string).collect();
    ErrorCode::CommandNotAllowed.with(format!(
        "Only these commands may run, with no network and no redirection to a file \
         (commands.allow): {}.",
        allowed.join(", ")
    ))
}

impl RunShellCommand {
    /// Parses the line, and refuses it if it runs a program of the deny list.
    async fn read_line(&self, command: String, args: Vec<String>) -> Result<CommandLine> {
        if !args.is_empty() && command.trim().contains(' ') && !command.contains('/') {
            return Err(ErrorCode::InvalidArguments.with(
                "With args, command is only a program's name. Move its other words into args.",
            ));
        }
        let length = command.len() + args.iter().map(String::len).sum::<usize>();
        let runner = Arc::clone(&self.0);
        let read = move || {
            let sandbox = &runner.sandbox;
            let line = if args.is_empty() {
                CommandLine::parse(&command, &sandbox.shell, |name| sandbox.exports(name))
            } else {
                CommandLine::of_words([vec![command], args].concat())
            }?;
            match line.denied_by(&sandbox.settings.deny) {
                Some(prefix) => Err(ErrorCode::CommandNotAllowed.with(format!(
                    "The operator has denied \"{prefix}\" (commands.deny). Do without it."
                ))),
                None => Ok(line),
            }
        };
        if length > SHORT_LINE_BYTES {
            blocking(read).await
        } else {
            read()
        }
    }
}

impl Tool for RunShellCommand {
    type Input = Input;
    type Output = CommandOutput;
    type Prepared = Invocation;

    fn spec(&self) -> ToolSpec {
        super::command_tool(
            "run_shell_command",
            "Run a command in a sandbox that holds the workspace and the installed programs. Each \
             call starts afresh, and what it leaves running is ended. A command that takes long \
             goes on as a job. The reply tells of the files that it changed, and undo_change \
             takes them back.",
        )
        .text_form(super::plain::command)
        .example(json!({"command": "cargo test", "cwd": "backend"}))
        .error(
            ErrorCode::CommandNotAllowed,
            "It is in `commands.deny`, or it is not listed and `commands.unlisted` is `deny`.",
        )
        .error(
            ErrorCode::AccessDenied,
            "`cwd` is outside the workspace or on the deny list, or `reveal` names what is never \
             shown.",
        )
        .error(
            ErrorCode::Unavailable,
            "No sandbox works on this machine, or it cannot hold a command to the proxy.",
        )
        .error(
            ErrorCode::RateLimited,
            "The token has `commands.max_jobs` jobs running.",
        )
        .security(
            "Commands in `commands.allow` run unasked, read-only and offline, for 10 s. What the \
             others change is [journalled](undo.md#commands). [Security](security.md) says what \
             each sandbox tier stops.",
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
            terminal,
            reveal,
            network,
            undo,
        } = input;
        let line = self.read_line(command, args).await?;
        let settings = &self.0.sandbox.settings;
        let stdin = stdin.filter(|input| !input.is_empty());
        // Keys can start any program from a pager or an editor.
        let has_keys = terminal && stdin.is_some();
        let is_listed =
            network == NetworkAccess::None && !has_keys && line.is_among(&settings.allow);
        if !is_listed && settings.unlisted == Unlisted::Deny {
            return Err(only_listed_error(&settings.allow));
        }
        let parts = if has_keys {
            Vec::new()
        } else {
            line.parts_to_grant(&settings.allow)
        };
        let may_hide_denied = !line.is_understood() && !settings.deny.is_empty();
        let request = Request {
            line,
            cwd: cwd.as_deref(),
            stdin,
            timeout_secs,
            background,
            network,
            may_write: true,
            is_listed,
            undo,
            terminal,
            reveal,
        };
        let mut plan = self.0.plan(call, request).await?.made_of(parts);
        if may_hide_denied {
            plan = plan.always_asking(
                "The line does not parse for certain, so it may run a program in commands.deny.",
            );
        }
        Ok(plan)
    }

    async fn run(&self, call: &Call, invocation: Invocation) -> Result<CommandOutput> {
        self.0.run(call, invocation).await
    }
}
