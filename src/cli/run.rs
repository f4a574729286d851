//! `toolbooth run`

use std::io::Write;

use futures_util::StreamExt;
use reqwest::Method;

use super::approvals::{self, Decider};
use super::{Remote, Result, output};
use crate::agent::{RunEvent, RunOutcome, Termination};
use crate::contract::{random_id, text};
use crate::server::routes::runs::RunRequest;
use crate::upstream::daemon::{DaemonClient, events_of};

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
    request: reqwest::RequestBuilder,
    is_quiet: bool,
) -> Result<RunOutcome> {
    let mut spinner = Some(output::spinner("Thinking"));
    let (mut events, mut is_mid_line) = (events_of(daemon.send(request).await?), false);
    while let Some((_, event)) = events.next().await {
        let event: RunEvent = serde_json::from_value(event)?;
        drop(spinner.take());
        if !matches!(event, RunEvent::Text { .. }) && std::mem::take(&mut is_mid_line) {
            output::line("")?;
        }
        match event {
            RunEvent::Text { .. } if is_quiet => {}
            RunEvent::Text { text } => {
                std::io::stdout()
                    .write_all(text::visible(&text).as_bytes())
                    .and_then(|()| std::io::stdout().flush())?;
                is_mid_line = !text.ends_with('\n');
            }
            RunEvent::ToolCall { tool, .. } => spinner = Some(output::spinner(&tool)),
            RunEvent::ToolResult(call) => {
                eprintln!(
                    "{}",
                    text::visible_line(&format!(
                        "  {} {} -> {}",
                        call.tool,
                        text::shortened(&call.arguments.to_string(), 80),
                        call.outcome
                    ))
                );
                spinner = Some(output::spinner("Thinking"));
            }
            RunEvent::Done(outcome) => return Ok(outcome),
            RunEvent::Error { error, .. } => return Err(error.into()),
        }
    }
    Err("the daemon stopped during the run".into())
}

/// Does nothing if that call no longer waits.
async fn ask(decider: &Decider, operator: &DaemonClient, id: Option<&str>) -> Result {
    match approvals::pending(operator)
        .await?
        .approvals
        .iter()
        .find(|approval| Some(approval.id.as_str()) == id)
    {
        Some(approval) if !output::without_spinners(decider.decide(operator, approval)).await? => {
            Err(format!("{} was skipped, so the run was stopped", approval.id).into())
        }
        _ => Ok(()),
    }
}

pub(super) async fn run(
    remote: &Remote,
    RunArgs {
        task,
        max_iterations,
        session,
    }: RunArgs,
) -> Result {
    let (daemon, session) = (remote.agent()?, session.unwrap_or_else(|| random_id("run")));
    let decider = match (Decider::if_on_terminal(), remote.operator()) {
        (Some(decider), Ok(operator)) if approvals::pending(&operator).await.is_ok() => {
            Some((decider, operator))
        }
        _ => None,
    };
    let mut body = RunRequest {
        prompt: Some(task),
        max_iterations: Some(max_iterations),
        stream: true,
        ..RunRequest::default()
    };
    let (mut calls, mut iterations) = (Vec::new(), 0);
    let outcome = loop {
        let request = daemon
            .request(Method::POST, &["v1", "agent", "runs"])
            .header("x-session-id", &session)
            .json(&body);
        let mut outcome = match &decider {
            // The question is asked as soon as the call waits, also where the daemon holds it.
            Some((decider, operator)) => {
                let (mut events, mut running) = (
                    operator.events().await?,
                    std::pin::pin!(follow(&daemon, request, remote.json)),
                );
                loop {
                    let (name, event) = tokio::select! { outcome = &mut running => break outcome?, Some(event) = events.next() => event };
                    if name == "approval_requested" && event["session"] == session {
                        ask(decider, operator, event["id"].as_str()).await?;
                    }
                }
            }
            None => follow(&daemon, request, remote.json).await?,
        };
        calls.append(&mut outcome.tool_calls);
        iterations += outcome.iterations;
        // The person took longer than the daemon holds a call, or the call was waiting already.
        match decider
            .as_ref()
            .filter(|_| outcome.termination == Termination::NeedsApproval)
        {
            Some((decider, operator)) => {
                ask(decider, operator, outcome.approval_id.as_deref()).await?
            }
            None => {
                break RunOutcome {
                    tool_calls: calls,
                    iterations,
                    ..outcome
                };
            }
        }
        body = RunRequest {
            prompt: None,
            messages: outcome.messages,
            max_iterations: Some(max_iterations.saturating_sub(iterations).max(1)),
            ..body
        };
    };
    if remote.json {
        output::line(&serde_json::to_string(&outcome)?)?;
    }
    match outcome.termination {
        Termination::Completed => Ok(()),
        Termination::NeedsApproval => Err(format!(
            "needs_approval ({}): run it on a terminal, keep the console open, or grant the tool",
            outcome.approval_id.unwrap_or_default()
        )
        .into()),
        other => Err(format!(
            "the run ended as {}. To take back its file changes: toolbooth undo --session {session}",
            serde_json::json!(other)
        )
        .into()),
    }
}
