//! Running a planned call, for as long as it is wanted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

use super::Attempt;
use crate::contract::{Call, Effect, ErrorCode, Origin, Plan, Result, Run, ToolContext, ToolError};
use crate::registry::reporter::{AskedHosts, Reporter};
use crate::registry::{EventKind, Registered, Registry, Reply, bounds};

/// A tool is told to finish this long before the reply is due, which leaves time for the record.
const RECORDING_TIME: Duration = Duration::from_millis(250);
/// However little the caller will wait, a tool is given this long for a partial result.
const LEAST_WORK: Duration = Duration::from_millis(750);
/// However little the caller will wait, the reply waits this long for any result.
const LEAST_WAIT: Duration = Duration::from_secs(2);

impl Attempt {
    pub(super) fn call(&self) -> Call {
        let due = self.started + self.patience.wait.saturating_sub(RECORDING_TIME);
        let reporter = Reporter {
            registry: Arc::clone(&self.registry),
            context: Arc::clone(&self.context),
            call_id: self.record.call_id,
            tool: self.record.tool.clone(),
            caller: self.progress.clone(),
            grant: self.grant.clone(),
            command_reports: Arc::clone(&self.command_reports),
            started: self.started,
            patience: self.patience,
            asked_hosts: AskedHosts::default(),
        };
        Call {
            id: self.record.call_id,
            context: Arc::clone(&self.context),
            deadline: due.max(Instant::now() + LEAST_WORK),
            reply_cap: self.registry.reply_cap(&self.context),
            permissions: self.registry.scope.permissions(&self.context),
            is_by_auto_mode: self.auto_mode_room.is_some(),
            cancel: self.cancel.clone(),
            halt: self.halt.clone(),
            observer: Arc::new(reporter),
        }
    }

    /// When the reply is due, for a step that starts now.
    pub(super) fn reply_due(&self) -> Instant {
        (self.started + self.patience.wait).max(Instant::now() + LEAST_WAIT)
    }

    /// Waits for something that changes nothing, and so can be dropped. `None` when `until` comes
    /// first.
    pub(super) async fn wait_for<T>(
        &mut self,
        work: impl Future<Output = T>,
        until: Instant,
    ) -> Result<Option<T>> {
        let reason = tokio::select! {
            biased;
            value = work => return Ok(Some(value)),
            () = sleep_until(until.into()) => return Ok(None),
            () = caller_left(&mut self.caller) => cancelled_error(),
            reason = ended(&self.registry, &self.context, &self.cancel, &self.halt) => reason,
        };
        self.cancel.cancel();
        Err(reason)
    }

    pub(super) async fn run(
        &mut self,
        tool: &Registered,
        plan: Plan<Run>,
        acts: bool,
    ) -> Result<Value> {
        if self.halt.is_cancelled() {
            return Err(self.registry.halt_error());
        }
        let has_caller_left = self.caller.as_ref().is_none_or(oneshot::Sender::is_closed);
        if self.cancel.is_cancelled() || has_caller_left {
            return Err(cancelled_error());
        }
        if acts {
            let effects = &plan.intent.effects;
            self.record.changed =
                effects.is_empty() || effects.iter().any(Effect::changes_something);
            if let Err(error) = self.record_intent().await {
                self.record.changed = false;
                return Err(error);
            }
        }
        self.has_run = true;
        self.publish(EventKind::ToolCallStarted);
        let time_limit = tool.spec().timeout;
        let due = self.reply_due();
        let mut work = std::pin::pin!(tokio::time::timeout(
            time_limit,
            (plan.prepared)(self.call())
        ));
        let mut is_overdue = false;
        let mut stopped_for = None;
        let result = loop {
            let reason = tokio::select! {
                biased;
                result = &mut work => break result.unwrap_or_else(|_| {
                    self.cancel.cancel();
                    Err(time_limit_error(time_limit))
                }),
                () = sleep_until(due.into()), if !is_overdue => {
                    is_overdue = true;
                    if !acts && !self.may_resume() {
                        self.cancel.cancel();
                        break Err(uncollectable_error());
                    }
                    if self.record_intent().await.is_ok() {
                        self.answer_that_it_goes_on();
                    }
                    continue;
                }
                () = caller_left(&mut self.caller), if !acts => cancelled_error(),
                reason = ended(&self.registry, &self.context, &self.cancel, &self.halt),
                    if stopped_for.is_none() => reason,
            };
            // A tool that acts is told, and decides for itself where it is safe to stop.
            self.cancel.cancel();
            if !acts {
                break Err(reason);
            }
            stopped_for = Some(reason);
        };
        let mut output = result.map_err(|error| with_reason(error, stopped_for))?;
        self.mask_and_cap(tool, &mut output);
        Ok(output)
    }

    fn mask_and_cap(&self, tool: &Registered, output: &mut Value) {
        self.registry.secrets.hide_own(output);
        // The cap guards a model's context. The forms for the page have limits of their own.
        let is_for_model = !tool.spec().internal && self.context.origin != Origin::OpenWebuiPage;
        if is_for_model {
            bounds::fit_reply(output, self.registry.reply_cap(&self.context));
        }
    }
}

/// A tool knows only that it was cancelled, and not that a pause or a revoked token did it.
fn with_reason(mut error: ToolError, stopped_for: Option<ToolError>) -> ToolError {
    if let Some(reason) = stopped_for
        && error.code == ErrorCode::Cancelled
        && matches!(
            reason.code,
            ErrorCode::ToolNotAllowed | ErrorCode::Unauthenticated
        )
    {
        error.detail = format!("{} {}", error.detail, reason.detail);
    }
    error
}

fn time_limit_error(time_limit: Duration) -> ToolError {
    ErrorCode::Timeout.with(format!(
        "The tool did not finish within {time_limit:?}, and was stopped. Ask it for less."
    ))
}

fn uncollectable_error() -> ToolError {
    ErrorCode::Timeout.with(
        "The call outlasted its wait, and was stopped, since this token has no \
         resume_call to collect a late result. Ask for less, or wait longer.",
    )
}

fn cancelled_error() -> ToolError {
    ErrorCode::Cancelled.with("The caller left or cancelled before the call was done.")
}

async fn caller_left(caller: &mut Option<oneshot::Sender<Reply>>) {
    match caller {
        Some(caller) => caller.closed().await,
        None => std::future::pending().await,
    }
}

/// Resolves when the call is no longer wanted, with the reason.
async fn ended(
    registry: &Registry,
    context: &ToolContext,
    cancel: &CancellationToken,
    halt: &CancellationToken,
) -> ToolError {
    tokio::select! {
        () = cancel.cancelled() => cancelled_error(),
        () = halt.cancelled() => registry.halt_error(),
        () = context.token.ended() => {
            ErrorCode::Unauthenticated.with("This token was revoked or expired during the call.")
        }
    }
}
