//! Holds the tools, and is the one way to call them, whatever door a call comes through.
//!
//! - A call: `attempt/` has its steps, and `reporter/` what its running tool reports and asks.
//! - The tools: `catalogue`, `arguments`, and the declaration in `resume`.
//! - What outlasts a call: `approvals`, `prospects`, `overdue` and `floods`.
//! - What is told of a call: `reply`, `events` and `metrics`, and for its record `bounds`,
//!   `decided_by`, `named_paths` and `command_reports`.
//! - The operator's actions: `operator`, `grants`, `tokens`, `auto_mode` and `pairing`.

mod approvals;
mod arguments;
mod attempt;
mod auto_mode;
mod bounds;
mod catalogue;
mod command_reports;
mod decided_by;
mod events;
mod floods;
mod grants;
mod metrics;
mod named_paths;
mod operator;
mod overdue;
mod pairing;
mod prospects;
mod reply;
mod reporter;
mod resume;
mod run_to_end;
mod tokens;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use approvals::PendingApproval;
pub(crate) use catalogue::{Catalogue, Registered};
pub(crate) use events::{EventBus, EventKind};
use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
pub(crate) use operator::{Operator, Verdict};
use parking_lot::Mutex;
pub(crate) use reply::Reply;
pub(crate) use resume::NAME as RESUME_CALL;
use serde_json::{Map, Value};
pub(crate) use tokens::TokenSpec;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::decided_by::DecidedBy;
use self::run_to_end::RunToEnd;
use crate::config::{Settings, SettingsError};
use crate::contract::{
    CallId, ErrorCode, Permission, Permit, Progress, Result, ToolContext, ToolError, ToolForm,
};
use crate::policy::{
    Approvals, Grants, LoopGuard, Policy, RateGuard, Scope, Secrets, paused_error,
};
use crate::store::{Record, Store};

/// A call, as a door hands it in.
pub(crate) struct CallRequest {
    pub context: Arc<ToolContext>,
    pub tool: String,
    /// Awaited only once the rate guard has admitted the call. A failure is recorded like any
    /// other.
    pub arguments: BoxFuture<'static, Result<Value>>,
    pub form: Form,
    pub via: &'static str,
    pub patience: Patience,
    pub idempotency_key: Option<String>,
    /// Cancelling stops even a command. A caller that merely leaves stops only what changes
    /// nothing.
    pub cancel: CancellationToken,
    /// Reports are dropped when the channel is full.
    pub progress: Option<mpsc::Sender<Progress>>,
}

/// How a call's data travels.
pub(crate) enum Form {
    /// In its arguments and its output.
    Json,
    /// The door sends the file that the output names.
    Download,
    /// The future reads the body, and gives the arguments that describe it.
    Upload(BoxFuture<'static, Result<Map<String, Value>>>),
    /// As JSON, to one of the forms that serve Open WebUI's page.
    Page(ToolForm),
}

impl Form {
    fn of_tool(&self) -> ToolForm {
        match self {
            Self::Json => ToolForm::Plain,
            Self::Download | Self::Upload(_) => ToolForm::Raw,
            Self::Page(form) => *form,
        }
    }
}

/// How long a call may go unanswered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub wait: Duration,
    /// The caller asked to wait, so the call is held for approval even when no operator is
    /// watching.
    pub is_explicit: bool,
}

pub(crate) struct Registry {
    pub tools: Catalogue,
    pub store: Store,
    pub events: EventBus,
    /// Cancelled when the daemon begins to stop.
    pub stopping: CancellationToken,
    /// A child of `stopping`, which a pause cancels and replaces.
    halt: Mutex<CancellationToken>,
    metrics: metrics::Metrics,
    pairings: pairing::Pairings,
    scope: Scope,
    rate: RateGuard,
    loops: LoopGuard,
    approvals: Approvals,
    grants: Grants,
    pub secrets: Secrets,
    keys_in_use: attempt::KeysInUse,
    overdue: overdue::Overdue,
    floods: floods::Floods,
    /// Keeps the check and the change of an operator's action together.
    administration: tokio::sync::Mutex<()>,
    tasks: TaskTracker,
    /// The workspace's real path.
    workspace: PathBuf,
    /// How long a call may go unanswered, unless its caller asks for another wait.
    hold: Duration,
    reply_cap: usize,
}

impl Registry {
    pub(crate) fn new(
        settings: &Settings,
        tools: Catalogue,
        store: Store,
        secrets: Secrets,
        policy: Policy,
        workspace: &Path,
        public_url: &str,
    ) -> Result<Self, SettingsError> {
        let stopping = CancellationToken::new();
        let registry = Self {
            tools,
            store,
            events: EventBus::default(),
            halt: stopping.child_token().into(),
            stopping,
            metrics: metrics::Metrics::default(),
            pairings: pairing::Pairings::default(),
            scope: Scope::new(policy),
            rate: RateGuard::new(&settings.limits),
            loops: LoopGuard::new(settings.limits.repeat_limit.get()),
            approvals: Approvals::new(&settings.approvals, public_url),
            grants: Grants::default(),
            secrets,
            keys_in_use: attempt::KeysInUse::default(),
            overdue: overdue::Overdue::default(),
            floods: floods::Floods::default(),
            administration: tokio::sync::Mutex::default(),
            tasks: TaskTracker::new(),
            workspace: workspace.to_owned(),
            hold: Duration::from_secs(settings.server.hold_secs.into()),
            reply_cap: settings.limits.max_output_kb.get() as usize * 1024,
        };
        registry.add_grants_of_settings(&settings.grants)?;
        Ok(registry)
    }

    /// The tools that this caller may call.
    pub(crate) fn listed(&self, context: &ToolContext) -> Vec<Arc<Registered>> {
        self.tools
            .offered()
            .into_iter()
            .filter(|tool| self.scope.check_tool(context, tool.spec()).is_ok())
            .collect()
    }

    pub(crate) fn find(&self, context: &ToolContext, name: &str) -> Result<Arc<Registered>> {
        let tool = self.tools.get(name)?;
        self.scope.check_tool(context, tool.spec())?;
        Ok(tool)
    }

    pub(crate) fn policy(&self) -> Policy {
        self.scope.policy()
    }

    /// The token that the next pause cancels. A call takes it before its scope is checked, so that
    /// no pause can slip between the check and the work.
    pub(crate) fn halt(&self) -> CancellationToken {
        self.halt.lock().clone()
    }

    /// Stops the work that is under way. Later calls get a new token.
    fn halt_work(&self) {
        let mut halt = self.halt.lock();
        let earlier = std::mem::replace(&mut *halt, self.stopping.child_token());
        earlier.cancel();
    }

    pub(crate) fn halt_error(&self) -> ToolError {
        if self.stopping.is_cancelled() {
            return ErrorCode::Unavailable.with(
                "The daemon is stopping, and the call was not run. \
                 Send it again when the daemon is back.",
            );
        }
        if self.policy().paused {
            return paused_error();
        }
        ErrorCode::ToolNotAllowed
            .with("The operator changed the policy, which stopped this call. Send it again.")
    }

    pub(crate) fn may_read(&self, context: &ToolContext) -> bool {
        self.scope.permissions(context).contains(&Permission::Read)
    }

    /// The most bytes that a reply to this caller has, media aside.
    pub(crate) fn reply_cap(&self, context: &ToolContext) -> usize {
        self.reply_cap.min(context.max_reply_bytes)
    }

    /// How many calls of one batch may run at once without meeting the token's own limit.
    pub(crate) fn batch_width(&self) -> usize {
        self.rate.max_concurrent_calls().min(8)
    }

    /// `wait` is what the caller asked for, if it did.
    pub(crate) fn patience(&self, wait: Option<Duration>) -> Patience {
        Patience {
            wait: wait.unwrap_or(self.hold),
            is_explicit: wait.is_some(),
        }
    }

    /// The call runs in a task of its own, so a caller that leaves cuts short neither a change nor
    /// its record.
    pub(crate) async fn call(self: &Arc<Self>, request: CallRequest) -> Reply {
        let (work, reply) = self.begin(request);
        // Dropping a `RunToEnd` spawns it.
        drop(work);
        reply.await
    }

    /// Like [`Registry::call`], but the call gets a task only if it outlasts its reply or its
    /// caller. That saves two hops. The caller must keep polling, since the call may hold locks.
    pub(crate) async fn call_in_place(self: &Arc<Self>, request: CallRequest) -> Reply {
        let (work, reply) = self.begin(request);
        let mut reply = std::pin::pin!(reply);
        tokio::select! {
            biased;
            () = work => reply.await,
            early = &mut reply => early,
        }
    }

    fn begin(
        self: &Arc<Self>,
        request: CallRequest,
    ) -> (RunToEnd, impl Future<Output = Reply> + use<>) {
        let id = CallId::generate();
        let (caller, reply) = oneshot::channel();
        let work = attempt::serve(Arc::clone(self), id, request, caller);
        let lost = move |_| Reply {
            call_id: id,
            tool: String::new(),
            duration_ms: 0,
            result: Err(ToolError::internal("a call ended with no reply")),
        };
        (
            RunToEnd::new(self.tasks.track_future(work)),
            reply.unwrap_or_else(lost),
        )
    }

    /// Asks the rate guard before a large request is read. A refusal is counted in the log.
    pub(crate) fn admit_large_body(&self, token: &str) -> Result<Permit> {
        self.rate.admit_large_body(token).inspect_err(|refusal| {
            self.metrics
                .count("unknown", &refusal.code.to_string(), None);
            self.floods.count_unrecorded(token);
        })
    }

    /// The work that no request prompts. Called every few seconds.
    pub(crate) async fn tick(&self) {
        self.loops.sweep();
        self.overdue.sweep();
        self.lapse_approvals();
        self.retry_failed_log().await;
        self.record_floods().await;
    }

    async fn retry_failed_log(&self) {
        let audit = &self.store.audit;
        if audit.failure().is_none() {
            return;
        }
        if audit.append(&Record::Recovered).await.is_ok() {
            tracing::info!("the audit log can be written again");
        }
    }

    async fn record_floods(&self) {
        for (token, flood) in self.floods.take_all() {
            let refused = flood.unrecorded;
            if refused == 0 {
                continue;
            }
            let record = Record::Flood {
                token: &token,
                time: flood.since,
                refused,
            };
            if let Err(error) = self.store.audit.append(&record).await {
                tracing::error!(
                    %error,
                    token,
                    refused,
                    "a count of refused calls could not be recorded"
                );
            }
        }
    }

    /// Keeps trying to record something that has already happened.
    fn record_eventually<F: Future<Output = bool> + Send>(
        self: &Arc<Self>,
        append: impl Fn(&Self) -> F + Send + 'static,
    ) {
        let registry = Arc::clone(self);
        self.tasks.spawn(async move {
            while !append(&registry).await && !registry.stopping.is_cancelled() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
    }

    /// Work that a stop waits for.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(work);
    }

    /// Waits for the calls under way, after `stopping` was cancelled.
    pub(crate) async fn drain(&self, patience: Duration) {
        self.tasks.close();
        let drained = tokio::time::timeout(patience, self.tasks.wait()).await;
        if drained.is_err() {
            tracing::warn!(
                calls = self.tasks.len(),
                "stopping with calls under way; the log will show them as interrupted"
            );
        }
    }
}
