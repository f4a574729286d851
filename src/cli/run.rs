//! `toolbooth run`

use std::io::Write;

use futures_util::StreamExt;
use reqwest::{Method, RequestBuilder};

use super::approvals::{self, Answer};
use super::prompt::Prompt;
use super::{Remote, Result, output};
use crate::agent::{RunEvent, RunOutcome, Termination};
use crate::contract::{random_id, text};
use crate::server::routes::runs::RunRequest;
use crate::upstream::daemon::{DaemonClient, Event, events_of};

#[derive(clap::Args)]
pub(super) struct RunArgs {
    task: String,
    /// How often the model may be asked
    #[arg(long, value_name = "COUNT", default_value_t = 25)]
    max_iterations: u32,
    /// The conversation that its calls belong to [default: a new one]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
}

/// Shows a run until it ends or needs approval.
async fn follow(
    daemon: &DaemonClient,
    request: RequestBuilder,
    is_quiet: bool,
) -> Result<RunOutcome> {
    let mut spinner = Some(output::spinner("Thinking"));
    let mut events = events_of(daemon.send(request).await?);
    let mut is_mid_line = false;
    while let Some(Event { data, .. }) = events.next().await {
        let event: RunEvent = serde_json::from_value(data)?;
        drop(spinner.take());
        if is_mid_line && !matches!(event, RunEvent::Text { .. }) {
            is_mid_line = false;
            output::line("")?;
        }
        match event {
            RunEvent::Text { .. } if is_quiet => {}
            RunEvent::Text { text } => {
                let mut stdout = std::io::stdout();
                stdout.write_all(text::visible(&text).as_bytes())?;
                stdout.flush()?;
                is_mid_line = !text.ends_with('\n');
            }
            RunEvent::ToolCall { tool, .. } => spinner = Some(output::spinner(&tool)),
            RunEvent::ToolResult(call) => {
                let arguments = call.arguments.to_string();
                let arguments = text::shortened(&arguments, 80);
                let line = format!("  {} {} -> {}", call.tool, arguments, call.outcome);
                eprintln!("{}", text::visible_line(&line));
                spinner = Some(output::spinner("Thinking"));
            }
            RunEvent::Done(outcome) => return Ok(outcome),
            RunEvent::Error { error, .. } => return Err(error.into()),
        }
    }
    Err("the daemon stopped during the run".into())
}

/// The person at the terminal, with the operator's token to decide by.
struct Approver {
    prompt: Prompt,
    operator: DaemonClient,
}

impl Approver {
    /// `None` without a terminal, or without a token that may see approvals.
    async fn if_present(remote: &Remote) -> Option<Self> {
        let prompt = Prompt::if_on_terminal()?;
        let operator = remote.operator().ok()?;
        approvals::pending(&operator).await.ok()?;
        Some(Self { prompt, operator })
    }

    /// Does nothing if that call no longer waits.
    async fn ask(&self, id: Option<&str>) -> Result {
        let waiting = approvals::pending(&self.operator).await?.approvals;
        let Some(approval) = waiting.iter().find(|it| Some(it.id.as_str()) == id) else {
            return Ok(());
        };
        let deciding = approvals::decide(&self.prompt, &self.operator, approval);
        if output::without_spinners(deciding).await? == Answer::Skipped {
            return Err(format!("{} was skipped, so the run was stopped", approval.id).into());
        }
        Ok(())
    }

    /// Asks as soon as a call of the session waits, also where the daemon holds that call.
    async fn ask_during(
        &self,
        session: &str,
        run: impl Future<Output = Result<RunOutcome>>,
    ) -> Result<RunOutcome> {
        let mut events = self.operator.events().await?;
        let mut run = std::pin::pin!(run);
        loop {
            let event = tokio::select! {
                outcome = &mut run => return outcome,
                Some(event) = events.next() => event,
            };
            if event.name == "approval_requested" && event.data["session"] == session {
                self.ask(event.data["id"].as_str()).await?;
            }
        }
    }
}

pub(super) async fn run(remote: &Remote, args: RunArgs) -> Result {
    let daemon = remote.agent()?;
    let session = args.session.unwrap_or_else(|| random_id("run"));
    let outcome = run_task(remote, &daemon, &session, args.task, args.max_iterations).await?;
    if remote.json {
        output::line(&serde_json::to_string(&outcome)?)?;
    }
    let failure = match outcome.termination {
        Termination::Completed => return Ok(()),
        Termination::NeedsApproval => format!(
            "needs_approval ({}): run it on a terminal, keep the console open, or grant the tool",
            outcome.approval_id.unwrap_or_default()
        ),
        other => format!(
            "the run ended as {}. \
             To take back its file changes: toolbooth undo --session {session}",
            serde_json::json!(other)
        ),
    };
    Err(failure.into())
}

/// Starts the run again each time that it stops for an approval which the person then decides.
async fn run_task(
    remote: &Remote,
    daemon: &DaemonClient,
    session: &str,
    task: String,
    max_iterations: u32,
) -> Result<RunOutcome> {
    let approver = Approver::if_present(remote).await;
    let mut body = RunRequest {
        prompt: Some(task),
        max_iterations: Some(max_iterations),
        stream: true,
        ..RunRequest::default()
    };
    let mut calls = Vec::new();
    let mut iterations = 0;
    loop {
        let request = daemon
            .request(Method::POST, &["v1", "agent", "runs"])
            .header("x-session-id", session)
            .json(&body);
        let following = follow(daemon, request, remote.json);
        let mut outcome = match &approver {
            Some(approver) => approver.ask_during(session, following).await?,
            None => following.await?,
        };
        calls.append(&mut outcome.tool_calls);
        iterations += outcome.iterations;
        if let Some(approver) = &approver
            && outcome.termination == Termination::NeedsApproval
        {
            // The person took longer than the daemon holds a call, or the call was waiting already.
            approver.ask(outcome.approval_id.as_deref()).await?;
        } else {
            return Ok(RunOutcome {
                tool_calls: calls,
                iterations,
                ..outcome
            });
        }
        body = RunRequest {
            prompt: None,
            messages: outcome.messages,
            max_iterations: Some(max_iterations.saturating_sub(iterations).max(1)),
            ..body
        };
    }
}
