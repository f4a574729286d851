//! What follows from a decision, in words for the person who made it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::Registry;
use super::reporter::{AskedHosts, Reporter};
use crate::contract::{Call, CallId, ErrorCode, Time, ToolError};
use crate::policy::{Decision, Ticket};

/// A decision does not wait longer for a second look at its files.
const LOOKING_TIME: Duration = Duration::from_secs(2);

pub(super) const OUTDATED: &str = "What it touches has changed since this preview, so it will \
    not run. The agent is told to look again, and may then ask anew.";

/// For an error in planning a call again that could be planned before.
pub(super) fn shows_outdated_preview(error: &ToolError) -> bool {
    matches!(
        error.code,
        ErrorCode::NotFound | ErrorCode::Conflict | ErrorCode::NotText
    )
}

impl Registry {
    /// Call this before the decision is made, which ends the agent's wait.
    pub(super) fn prospect(&self, ticket: &Ticket, decision: &Decision) -> &'static str {
        let is_awaited = ticket.is_awaited();
        let is_host = ticket.request.intent.is_connection;
        match decision {
            Decision::Approved | Decision::Granted if self.policy().paused => {
                "All tools are paused, so nothing runs. Resume, and tell the agent to go on."
            }
            Decision::Approved | Decision::Granted => match (is_awaited, is_host) {
                (true, true) => "The agent was waiting for this host, and goes on.",
                (true, false) => "The agent was waiting, so the call runs now.",
                (false, true) => {
                    "The command is no longer waiting. It reaches the host when it tries again, \
                     so tell the agent to go on."
                }
                (false, false) => {
                    "The agent is no longer waiting, so nothing has run yet. \
                     Tell it to go on: the call runs when it asks again."
                }
            },
            Decision::Denied(_) if is_awaited => "The agent is told now.",
            Decision::Denied(_) => "The agent is told when it asks again.",
            _ if !ticket.request.context.token.is_live() => "Its token has ended. Nothing was run.",
            _ if ticket.expires <= Time::now() => {
                "Nobody decided in time. Nothing was run, and the agent may ask anew."
            }
            _ => "A newer request or a rule has taken its place.",
        }
    }

    /// Plans the call again, as it will be before it runs. In doubt, the preview counts as current.
    pub(super) async fn is_outdated(self: &Arc<Self>, ticket: &Ticket) -> bool {
        let request = &ticket.request;
        let Ok(tool) = self.tools.get(&request.tool) else {
            return false;
        };
        if request.intent.basis.is_empty() {
            return false;
        }
        let tool = tool.in_form(request.form);
        let call = self.call_for_planning(ticket);
        let _stop_when_done = call.cancel.clone().drop_guard();
        let planning = tool.tool.plan(call, Arc::clone(&request.arguments));
        match tokio::time::timeout(LOOKING_TIME, planning).await {
            Ok(Ok(plan)) => plan.intent.basis != request.intent.basis,
            Ok(Err(error)) => shows_outdated_preview(&error),
            Err(_) => false,
        }
    }

    fn call_for_planning(self: &Arc<Self>, ticket: &Ticket) -> Call {
        let context = &ticket.request.context;
        let id = CallId::generate();
        let reporter = Reporter {
            registry: Arc::clone(self),
            context: Arc::clone(context),
            call_id: id,
            tool: ticket.request.tool.clone(),
            caller: None,
            grant: None,
            command_reports: Arc::default(),
            started: Instant::now(),
            patience: self.patience(None),
            asked_hosts: AskedHosts::default(),
        };
        Call {
            id,
            context: Arc::clone(context),
            deadline: Instant::now() + LOOKING_TIME,
            reply_cap: self.reply_cap,
            permissions: self.scope.permissions(context),
            is_by_auto_mode: false,
            cancel: CancellationToken::new(),
            halt: self.halt(),
            observer: Arc::new(reporter),
        }
    }
}
