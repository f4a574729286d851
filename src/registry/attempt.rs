//! The path of one call, from the rate guard to its record.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use blake3::Hash;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

use super::bounds::{self, for_record, masked_text};
use super::reporter::Reporter;
use super::retries::Key;
use super::{CallRequest, EventKind, Patience, Registered, Registry, Reply, arguments, resume};
use crate::contract::{
    Approval, Call, CallId, Effect, ErrorCode, Intent, Permission, Plan, Progress, Result, Run,
    Time, ToolContext, ToolError, blocking, json, text,
};
use crate::policy::Grant;
use crate::store::{CallRecord, Record};

/// A tool is told to finish this long before the reply is due, which leaves time for the record.
const RECORDING_TIME: Duration = Duration::from_millis(250);
/// However little the caller will wait, a tool is given this long for a partial result, and this long for any.
const LEAST_WORK: Duration = Duration::from_millis(750);
const LEAST_WAIT: Duration = Duration::from_secs(2);
const MAX_RECORDED_EFFECTS: usize = 100;
const MAX_RECORDED_DIFF: usize = 16 * 1024;
const MAX_DETAIL: usize = 4096;
/// Arguments of more bytes than this are read off the async threads.
const LARGE_ARGUMENTS: usize = 256 * 1024;

/// The tool and the arguments of a call, once both have been checked.
pub(super) struct Subject {
    pub tool: Arc<Registered>,
    pub arguments: Arc<Value>,
    /// Equal for calls that are the same in caller, tool and arguments.
    pub key: Hash,
}

pub(super) struct Attempt {
    pub registry: Arc<Registry>,
    pub context: Arc<ToolContext>,
    pub record: CallRecord,
    pub started: Instant,
    pub patience: Patience,
    /// Taken when the reply is sent, which is before the end for work that outlasts the wait.
    pub caller: Option<oneshot::Sender<Reply>>,
    pub cancel: CancellationToken,
    pub idempotency: Option<Key>,
    halt: CancellationToken,
    /// The grant that let the call run, if one did.
    pub grant: Option<Arc<Grant>>,
    progress: Option<mpsc::Sender<Progress>>,
    has_run: bool,
    has_intent: bool,
}

/// How an attempt ends when it does not fail.
pub(super) enum Ending {
    Output(Value),
    /// It only fetches the reply of an earlier call, which has its own record.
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
        decided_by: "rate_guard".to_owned(),
        duration_ms: 0,
        changed: false,
        error: None,
        effects: None,
        output: None,
        diff: None,
    };
    let admission = registry.rate.admit(&context.token.name);
    let (started, caller) = (Instant::now(), Some(caller));
    let mut attempt = Attempt {
        halt: registry.halt(),
        grant: None,
        registry,
        context,
        record,
        started,
        patience,
        caller,
        cancel,
        idempotency: None,
        progress,
        has_run: false,
        has_intent: false,
    };
    attempt.note_caller();
    let ending = match &admission {
        Err(refusal) if !attempt.registry.starts_flood(attempt.context.token_name()) => {
            attempt.count(&refusal.code.to_string());
            return attempt.answer(Err(refusal.clone()));
        }
        Err(refusal) => Err(refusal.clone()),
        Ok(_running) => {
            let driven = AssertUnwindSafe(attempt.drive(&tool, arguments, idempotency_key))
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
    // Freed first, since the caller may send its next call the moment it has this reply.
    drop(admission);
    match attempt.caller {
        Some(caller) => drop(caller.send(reply)),
        None => attempt.registry.overdue.finish(reply),
    }
}

impl Attempt {
    pub(super) fn decided_by(&mut self, rule: impl Into<String>) {
        self.record.decided_by = rule.into();
    }

    pub(super) fn note_caller(&mut self) {
        let mask = |label: &str| self.registry.secrets.mask(label).into_owned();
        (self.record.username, self.record.session) = (
            self.context.username().map(mask),
            self.context.session().map(mask),
        );
    }

    pub(super) fn note_arguments(&mut self, arguments: &Value) {
        self.record.arguments = for_record(arguments, bounds::ARGUMENTS, &self.registry.secrets);
    }

    async fn drive(
        &mut self,
        name: &str,
        arguments: BoxFuture<'static, Result<Value>>,
        key: Option<String>,
    ) -> Result<Ending> {
        let subject = self.identify(name, arguments).await?;
        if let Some(key) = key
            && let Some(earlier) = self.claim_key(&key, &subject).await?
        {
            return Ok(Ending::Earlier(earlier));
        }
        let (subject, ticket) = match subject.tool.spec().name == resume::NAME {
            true => match self.resume(&subject.arguments).await? {
                resume::Resumed::Waiting(subject, ticket) => (subject, Some(ticket)),
                resume::Resumed::Finished(reply) => return Ok(Ending::Earlier(reply)),
            },
            false => (subject, None),
        };
        let plan = self.plan_with_consent(&subject, ticket).await?;
        let (acts, loop_key) = (
            acts(&subject.tool, &plan.intent),
            loop_key(&subject, &plan.intent),
        );
        let result = self.run(&subject.tool, plan, acts).await;
        match self.count_repeat(&subject.tool, loop_key, result.as_ref()) {
            // What has acted is reported truly. The next such call is stopped before it runs.
            Err(refusal) if !acts => {
                self.decided_by("loop_guard");
                Err(refusal)
            }
            _ => result.map(Ending::Output),
        }
    }

    async fn identify(
        &mut self,
        name: &str,
        arguments: BoxFuture<'static, Result<Value>>,
    ) -> Result<Subject> {
        let registry = Arc::clone(&self.registry);
        let given = arguments.await;
        if let Ok(given) = &given {
            self.note_arguments(given);
        }
        self.decided_by("scope");
        let tool = match registry
            .tools
            .internal(name)
            .filter(|_| self.context.token.is_operator())
        {
            Some(internal) => Arc::clone(internal),
            None => registry.find(&self.context, name)?,
        };
        self.decided_by("arguments");
        let (given, context) = (given?, Arc::clone(&self.context));
        let is_large = json::exceeds(&given, LARGE_ARGUMENTS);
        let check = move || -> Result<Subject> {
            let arguments = Arc::new(arguments::normalise(&tool.shape, given)?);
            let caller = (
                &context.token.name,
                context.token.created,
                &context.session,
                &context.username,
                &context.working_directory,
            );
            Ok(Subject {
                key: json::hash(&(caller, &tool.spec().name, &arguments)),
                tool,
                arguments,
            })
        };
        let subject = if is_large {
            blocking(check).await
        } else {
            check()
        }?;
        if self.record.arguments != *subject.arguments {
            self.note_arguments(&subject.arguments);
        }
        Ok(subject)
    }

    fn call(&self) -> Call {
        let due = self.started + self.patience.wait.saturating_sub(RECORDING_TIME);
        let reporter = Reporter {
            registry: Arc::clone(&self.registry),
            context: Arc::clone(&self.context),
            call_id: self.record.call_id,
            tool: self.record.tool.clone(),
            caller: self.progress.clone(),
            grant: self.grant.clone(),
        };
        Call {
            id: self.record.call_id,
            context: Arc::clone(&self.context),
            deadline: due.max(Instant::now() + LEAST_WORK),
            reply_cap: self.registry.reply_cap,
            permissions: self.registry.scope.permissions(&self.context),
            cancel: self.cancel.clone(),
            halt: self.halt.clone(),
            observer: Arc::new(reporter),
        }
    }

    /// When the reply is due, for a step that starts now.
    pub(super) fn reply_due(&self) -> Instant {
        (self.started + self.patience.wait).max(Instant::now() + LEAST_WAIT)
    }

    /// Waits for something that changes nothing, and so can be dropped. `None` when `until` comes first.
    pub(super) async fn wait_for<T>(
        &mut self,
        work: impl Future<Output = T>,
        until: Instant,
    ) -> Result<Option<T>> {
        let reason = tokio::select! {
            biased;
            value = work => return Ok(Some(value)),
            () = sleep_until(until.into()) => return Ok(None),
            () = left(&mut self.caller) => cancelled_error(),
            reason = ended(&self.registry, &self.context, &self.cancel, &self.halt) => reason,
        };
        self.cancel.cancel();
        Err(reason)
    }

    /// Plans the call, and checks what its effects need.
    pub(super) async fn plan(&mut self, subject: &Subject) -> Result<Plan<Run>> {
        self.decided_by("plan");
        let planning = subject
            .tool
            .tool
            .plan(self.call(), Arc::clone(&subject.arguments));
        let plan = self
            .wait_for(planning, self.reply_due())
            .await?
            .unwrap_or_else(|| {
                self.cancel.cancel();
                Err(ErrorCode::Timeout.with(
                    "The call could not be prepared in time, and nothing was done. Send it again.",
                ))
            });
        let mut plan = plan.map_err(|error| {
            if let Err(refusal) = self.count_repeat(&subject.tool, subject.key, Err(&error)) {
                self.decided_by("loop_guard");
                return refusal;
            }
            match error.code {
                ErrorCode::AccessDenied => self.decided_by("sandbox"),
                ErrorCode::CommandNotAllowed => self.decided_by("command_list"),
                _ => {}
            }
            error
        })?;
        if plan.intent.preview.summary.is_empty() {
            plan.intent.preview.summary = format!("Call {}", self.record.tool);
        }
        let leaks = sends_out(&subject.tool, &plan.intent)
            && self.registry.secrets.are_in(&subject.arguments);
        if leaks {
            plan =
                plan.warning("The arguments hold what looks like a key or a password, and this call can send it out.");
        }
        plan.intent.always_asks = leaks || subject.tool.approval == Approval::Always;
        self.note_intent(&plan.intent);
        self.decided_by("scope");
        for effect in plan
            .intent
            .effects
            .iter()
            .filter(|_| !subject.tool.spec().internal)
        {
            self.registry.scope.check_permissions(
                &self.context,
                &subject.tool.spec().name,
                effect.permissions(),
            )?;
        }
        if acts(&subject.tool, &plan.intent) && !subject.tool.spec().polls {
            self.decided_by("loop_guard");
            self.registry
                .loops
                .check(&loop_key(subject, &plan.intent))?;
        }
        Ok(plan)
    }

    fn note_intent(&mut self, intent: &Intent) {
        let secrets = &self.registry.secrets;
        let effects = intent.effects.iter().take(MAX_RECORDED_EFFECTS);
        self.record.effects = Some(
            effects
                .map(|effect| effect.with_texts(|text| masked_text(text, 4096, secrets)))
                .collect(),
        );
        self.record.diff = intent
            .preview
            .diff
            .as_deref()
            .map(|diff| masked_text(diff, MAX_RECORDED_DIFF, secrets));
    }

    fn count_repeat(
        &self,
        tool: &Registered,
        key: Hash,
        result: Result<&Value, &ToolError>,
    ) -> Result<()> {
        if tool.spec().polls {
            Ok(())
        } else {
            self.registry.loops.observe(key, result)
        }
    }

    async fn record_intent(&mut self) -> Result<()> {
        if !self.has_intent {
            self.hold_key().await?;
            self.registry
                .store
                .audit
                .append(&Record::Intent(&self.record))
                .await?;
            self.has_intent = true;
        }
        Ok(())
    }

    async fn run(&mut self, tool: &Registered, plan: Plan<Run>, acts: bool) -> Result<Value> {
        if self.halt.is_cancelled() {
            return Err(self.registry.halt_error());
        }
        if self.cancel.is_cancelled() || self.caller.as_ref().is_none_or(oneshot::Sender::is_closed)
        {
            return Err(cancelled_error());
        }
        if acts {
            let effects = &plan.intent.effects;
            self.record.changed =
                effects.is_empty() || effects.iter().any(Effect::changes_something);
            self.record_intent()
                .await
                .inspect_err(|_| self.record.changed = false)?;
        }
        self.has_run = true;
        self.publish(EventKind::ToolCallStarted);
        let (time_limit, due) = (tool.spec().timeout, self.reply_due());
        let mut work = std::pin::pin!(tokio::time::timeout(
            time_limit,
            (plan.prepared)(self.call())
        ));
        let (mut is_overdue, mut is_told) = (false, false);
        let result = loop {
            let reason = tokio::select! {
                biased;
                result = &mut work => break result.unwrap_or_else(|_| {
                    self.cancel.cancel();
                    Err(ErrorCode::Timeout.with(format!("The tool did not finish within {time_limit:?}, and was stopped. Ask it for less.")))
                }),
                () = sleep_until(due.into()), if !is_overdue => {
                    is_overdue = true;
                    if !acts && !self.may_resume() {
                        self.cancel.cancel();
                        break Err(ErrorCode::Timeout.with(
                            "The call outlasted its wait, and was stopped, since this token has no \
                             resume_call to collect a late result. Ask for less, or wait longer.",
                        ));
                    }
                    if self.record_intent().await.is_ok() {
                        self.answer_that_it_goes_on();
                    }
                    continue;
                }
                () = left(&mut self.caller), if !acts => cancelled_error(),
                reason = ended(&self.registry, &self.context, &self.cancel, &self.halt), if !is_told => reason,
            };
            // A tool that acts is told, and decides for itself where it is safe to stop.
            self.cancel.cancel();
            is_told = true;
            if !acts {
                break Err(reason);
            }
        };
        result.map(|mut output| {
            self.registry.secrets.hide_own(&mut output);
            if !tool.spec().internal {
                bounds::fit_reply(&mut output, self.registry.reply_cap);
            }
            output
        })
    }

    fn count(&self, outcome: &str) {
        // A made-up name must not become a label, or an agent could grow the metrics without end.
        let tool = if self.registry.tools.holds(&self.record.tool) {
            &self.record.tool
        } else {
            "unknown"
        };
        self.registry
            .metrics
            .count(tool, outcome, self.has_run.then(|| self.started.elapsed()));
    }

    fn publish(&self, kind: EventKind) {
        self.registry.events.publish(kind, &self.context.token, || {
            json!(CallRecord {
                output: None,
                diff: None,
                ..self.record.clone()
            })
        });
    }

    pub(super) fn reply(&self, result: Result<Value>) -> Reply {
        let duration_ms = self.started.elapsed().as_millis() as u64;
        Reply {
            call_id: self.record.call_id,
            tool: self.record.tool.clone(),
            duration_ms,
            result,
        }
    }

    pub(super) fn answer(&mut self, result: Result<Value>) {
        if let Some(caller) = self.caller.take() {
            drop(caller.send(self.reply(result)));
        }
    }

    async fn repeat(&mut self, reply: Reply) -> Reply {
        let replay = Record::Replay {
            call_id: reply.call_id,
            token: self.context.token_name(),
        };
        match self.registry.store.audit.append(&replay).await {
            Ok(()) => reply,
            Err(error) => self.reply(Err(error.into())),
        }
    }

    async fn finish(&mut self, result: Result<Value>) -> Reply {
        let mut reply = self.reply(result.map_err(|mut error| {
            self.registry.secrets.hide_own_in(&mut error.detail);
            ToolError {
                detail: text::shortened(&error.detail, MAX_DETAIL).into(),
                ..error
            }
        }));
        let (registry, record) = (Arc::clone(&self.registry), &mut self.record);
        record.duration_ms = reply.duration_ms;
        match &reply.result {
            Ok(output) => {
                record.outcome = CallRecord::OK.to_owned();
                record.output = Some(for_record(output, bounds::OUTPUT, &registry.secrets));
            }
            Err(error) => {
                record.outcome = error.code.to_string();
                record.error = Some(masked_text(&error.detail, 1024, &registry.secrets));
            }
        }
        let recorded = registry.store.audit.append(&Record::Call(record)).await;
        tracing::debug!(call = %record.call_id, token = record.token, tool = ?record.tool, outcome = record.outcome, ms = record.duration_ms);
        self.count(&self.record.outcome);
        self.settle_key(self.has_run.then_some(&reply)).await;
        match recorded {
            Ok(()) => self.publish(if reply.result.is_ok() {
                EventKind::ToolCallFinished
            } else {
                EventKind::ToolCallError
            }),
            Err(cause) => {
                let mut error = ToolError::from(cause);
                if self.has_intent {
                    error.detail += " The call itself was carried out, so look at what it did before you repeat it.";
                    let record = self.record.clone();
                    registry.record_eventually(move |registry| {
                        registry
                            .store
                            .audit
                            .append(&Record::Call(&record))
                            .map(|done| done.is_ok())
                    });
                }
                reply.result = Err(error);
            }
        }
        reply
    }
}

/// Whether the call must be on record before it runs, and must not be dropped halfway.
fn acts(tool: &Registered, intent: &Intent) -> bool {
    intent
        .effects
        .iter()
        .any(|effect| effect.changes_something() || matches!(effect, Effect::Command(_)))
        || (tool.spec().may_change() && intent.exemption.is_none())
}

fn sends_out(tool: &Registered, intent: &Intent) -> bool {
    intent
        .effects
        .iter()
        .flat_map(Effect::permissions)
        .any(|needed| *needed == Permission::Network)
        || (tool.spec().permissions.contains(&Permission::Network) && intent.exemption.is_none())
}

/// The same call on a changed file is not a repeat.
fn loop_key(subject: &Subject, intent: &Intent) -> Hash {
    if intent.basis.is_empty() {
        subject.key
    } else {
        json::hash(&(subject.key.to_hex().as_str(), &intent.basis))
    }
}

fn cancelled_error() -> ToolError {
    ErrorCode::Cancelled.with("The caller left or cancelled before the call was done.")
}

async fn left(caller: &mut Option<oneshot::Sender<Reply>>) {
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
        () = context.token.ended() => ErrorCode::Unauthenticated.with("This token was revoked or expired during the call."),
    }
}
