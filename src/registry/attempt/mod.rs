//! The path of one call, from the rate guard to its record.
//!
//! [`Attempt::drive`] takes the steps in order. Each file adds the methods of one of them:
//!
//! - `planning`: finds the tool, checks the arguments, and plans the call.
//! - `retries`: answers a call that was sent again with its `Idempotency-Key`.
//! - `resuming`: turns a `resume_call` into what it resumes.
//! - `consent`: finds the rule that lets the call run, or asks the operator.
//! - `running`: runs the plan, for as long as it is wanted.
//! - `recording`: writes the call's record, events and metrics.

mod consent;
mod planning;
mod recording;
mod resuming;
mod retries;
mod running;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use blake3::Hash;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use self::resuming::Resumed;
use self::retries::Key;
pub(super) use self::retries::KeysInUse;
use super::bounds::masked_text;
use super::command_reports::CommandReports;
use super::{CallRequest, DecidedBy, Form, Patience, Registered, Registry, Reply, resume};
use crate::contract::{
    CallId, CommandEnd, Progress, Result, Time, ToolContext, ToolError, ToolForm,
};
use crate::policy::Grant;
use crate::store::{CallRecord, Reservation};

/// The tool and the arguments of a call, once both have been checked.
struct Subject {
    tool: Arc<Registered>,
    arguments: Arc<Value>,
    /// Equal for calls that are the same in caller, tool and arguments.
    key: Hash,
    form: ToolForm,
}

struct Attempt {
    registry: Arc<Registry>,
    context: Arc<ToolContext>,
    record: CallRecord,
    started: Instant,
    patience: Patience,
    /// Taken when the reply is sent, which is before the end for work that outlasts the wait.
    caller: Option<oneshot::Sender<Reply>>,
    cancel: CancellationToken,
    idempotency: Option<Key>,
    halt: CancellationToken,
    /// The grant that let the call run, if one did.
    grant: Option<Arc<Grant>>,
    /// Set if only auto mode let the call run.
    auto_mode_room: Option<Reservation>,
    progress: Option<mpsc::Sender<Progress>>,
    command_reports: Arc<CommandReports>,
    has_run: bool,
    /// The log has the record that precedes a call that acts.
    has_intent: bool,
}

/// How an attempt ends when it does not fail.
enum Ending {
    Output(Value),
    /// The attempt only fetches the reply of an earlier call, which has its own record.
    Earlier(Reply),
}

pub(super) async fn serve(
    registry: Arc<Registry>,
    id: CallId,
    request: CallRequest,
    caller: oneshot::Sender<Reply>,
) {
    let CallRequest {
        context,
        tool,
        arguments,
        form,
        via,
        patience,
        idempotency_key,
        cancel,
        progress,
    } = request;
    let record = CallRecord {
        call_id: id,
        time: Time::now(),
        token: context.token.name.clone(),
        username: None,
        session: None,
        tool: masked_text(&tool, 256, &registry.secrets),
        via: via.to_owned(),
        arguments: Value::Null,
        outcome: CallRecord::RUNNING.to_owned(),
        decided_by: DecidedBy::RateGuard.render(),
        approval_id: None,
        duration_ms: 0,
        changed: false,
        error: None,
        command: CommandEnd::default(),
        named_paths: Vec::new(),
        effects: None,
        output: None,
        diff: None,
    };
    let admission = registry.rate.admit(&context.token.name);
    let mut attempt = Attempt {
        halt: registry.halt(),
        grant: None,
        auto_mode_room: None,
        registry,
        context,
        record,
        started: Instant::now(),
        patience,
        caller: Some(caller),
        cancel,
        idempotency: None,
        progress,
        command_reports: Arc::default(),
        has_run: false,
        has_intent: false,
    };
    attempt.note_caller();
    let ending = match &admission {
        Err(refusal) => {
            let token = attempt.context.token_name();
            let starts_flood = attempt.registry.floods.note_refusal(token);
            if !starts_flood {
                attempt.count(&refusal.code.to_string());
                return attempt.answer(Err(refusal.clone()));
            }
            Err(refusal.clone())
        }
        Ok(_running) => {
            let driven = AssertUnwindSafe(attempt.drive(&tool, arguments, form, idempotency_key))
                .catch_unwind()
                .await;
            driven.unwrap_or_else(|_| {
                Err(ToolError::internal(format_args!(
                    "the tool {} panicked",
                    attempt.record.tool
                )))
            })
        }
    };
    let reply = match ending {
        Ok(Ending::Earlier(reply)) => attempt.repeat(reply).await,
        Ok(Ending::Output(output)) => attempt.finish(Ok(output)).await,
        Err(error) => attempt.finish(Err(error)).await,
    };
    // The permit is freed first, since the caller may send its next call the moment it has this
    // reply.
    drop(admission);
    match attempt.caller {
        Some(caller) => drop(caller.send(reply)),
        None => attempt.registry.overdue.finish(reply),
    }
}

impl Attempt {
    /// The rare branches are boxed, so that an ordinary call does not carry their state.
    async fn drive(
        &mut self,
        name: &str,
        arguments: BoxFuture<'static, Result<Value>>,
        form: Form,
        key: Option<String>,
    ) -> Result<Ending> {
        let mut subject = self.identify(name, arguments, form.of_tool()).await?;
        if let Form::Upload(body) = form {
            subject = Box::pin(self.receive(subject, body)).await?;
        }
        if let Some(key) = key
            && let Some(earlier) = Box::pin(self.claim_key(&key, &subject)).await?
        {
            return Ok(Ending::Earlier(earlier));
        }
        let mut ticket = None;
        if subject.tool.spec().name == resume::NAME {
            match Box::pin(self.resume(&subject.arguments)).await? {
                Resumed::Waiting(original, its_ticket) => {
                    subject = original;
                    ticket = Some(its_ticket);
                }
                Resumed::Finished(reply) => return Ok(Ending::Earlier(reply)),
                Resumed::Host(ticket) => {
                    return Box::pin(self.await_host(&ticket)).await.map(Ending::Output);
                }
            }
        }
        let plan = self.plan_with_consent(&subject, ticket).await?;
        let acts = planning::acts(&subject.tool, &plan.intent);
        let loop_key = planning::loop_key(&subject, &plan.intent);
        let result = self.run(&subject.tool, plan, acts).await;
        self.auto_mode_room = None;
        match self.count_repeat(&subject.tool, loop_key, result.as_ref()) {
            // What has acted is reported truly. The next such call is stopped before it runs.
            Err(refusal) if !acts => {
                self.decided_by(DecidedBy::LoopGuard);
                Err(refusal)
            }
            _ => result.map(Ending::Output),
        }
    }

    fn reply(&self, result: Result<Value>) -> Reply {
        let duration_ms = self.started.elapsed().as_millis() as u64;
        Reply {
            call_id: self.record.call_id,
            tool: self.record.tool.clone(),
            duration_ms,
            result,
        }
    }

    fn answer(&mut self, result: Result<Value>) {
        if let Some(caller) = self.caller.take() {
            drop(caller.send(self.reply(result)));
        }
    }
}
