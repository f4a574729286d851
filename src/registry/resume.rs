//! `resume_call`: taking up a call that waited for approval, or one whose work outlasted its reply.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Reply;
use super::attempt::{Attempt, Subject};
use crate::contract::{
    Approval, Call, CallId, ErrorCode, Origin, Plan, Result, Token, Tool, ToolContext, ToolError,
    ToolSpec, text,
};
use crate::policy::Ticket;

pub(crate) const NAME: &str = "resume_call";

/// How long a late result waits to be fetched.
const KEPT_FOR: Duration = Duration::from_secs(600);

/// Only a declaration: the registry turns a call of it into the call that it resumes.
pub(super) struct ResumeCall;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// The approval_id of an approval_required error, or the call_id of a call that is still running.
    approval_id: String,
}

impl Tool for ResumeCall {
    type Input = Input;
    type Output = Value;
    type Prepared = std::convert::Infallible;

    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            NAME,
            "Wait for the operator's decision on a call that needed approval, then run that call and give its result.",
        )
        .category("approvals")
        .approval(Approval::Never)
        .acts_unasked()
        .polls()
        .example(json!({"approval_id": "apr_1f0c9a7be2d4"}))
        .error(ErrorCode::ApprovalRequired, "The operator has still not decided.")
        .error(ErrorCode::ApprovalDenied, "The operator said no.")
        .error(ErrorCode::NotFound, "The id is another token's, has expired, or is from before a restart.")
        .error(
            ErrorCode::Conflict,
            "The approval was already used, or what the call touches has changed since its preview.",
        )
        .security("It approves nothing. The call runs once, as previewed, and is recorded under its own tool's name. \
             For one of a command's `blocked_hosts` it only waits for the decision, and runs nothing.")
    }

    async fn plan(&self, _: &Call, _: Input) -> Result<Plan<Self::Prepared>> {
        Err(ToolError::internal(
            "resume_call was planned as an ordinary tool",
        ))
    }

    async fn run(&self, _: &Call, never: Self::Prepared) -> Result<Value> {
        match never {}
    }
}

pub(super) enum Resumed {
    Waiting(Subject, Arc<Ticket>),
    Finished(Reply),
    /// It is a command's host, and no call.
    Host(Arc<Ticket>),
}

type Outcome = watch::Sender<Option<(Reply, Instant)>>;

/// Calls whose caller was told that the work goes on.
#[derive(Default)]
pub(super) struct Overdue(Mutex<HashMap<CallId, (Arc<Token>, Outcome)>>);

impl Overdue {
    pub(super) fn finish(&self, reply: Reply) {
        if let Some((_, outcome)) = self.0.lock().get(&reply.call_id) {
            outcome.send_replace(Some((reply, Instant::now())));
        }
    }

    pub(super) fn sweep(&self) {
        self.0.lock().retain(|_, (_, outcome)| {
            outcome
                .borrow()
                .as_ref()
                .is_none_or(|(_, ended)| ended.elapsed() < KEPT_FOR)
        });
    }
}

fn goes_on(call: CallId) -> ToolError {
    let detail = format!(
        "The call is still running. Do not send it again: call resume_call with approval_id \"{call}\" for its result."
    );
    ToolError {
        approval_id: Some(call.to_string()),
        ..ErrorCode::Timeout.with(detail)
    }
}

impl Attempt {
    pub(super) fn may_resume(&self) -> bool {
        self.context.origin != Origin::OpenWebuiPage
            && self.registry.find(&self.context, NAME).is_ok()
    }

    pub(super) fn answer_that_it_goes_on(&mut self) {
        let id = self.record.call_id;
        self.registry
            .overdue
            .0
            .lock()
            .insert(id, (Arc::clone(&self.context.token), Outcome::default()));
        self.answer(Err(goes_on(id)));
    }

    pub(super) async fn resume(&mut self, arguments: &Value) -> Result<Resumed> {
        let Input { approval_id } = Input::deserialize(arguments).map_err(ToolError::internal)?;
        let (id, registry, token) = (
            approval_id.trim(),
            Arc::clone(&self.registry),
            Arc::clone(&self.context.token),
        );
        self.decided_by("level:never");
        if let Some(ticket) = registry
            .approvals
            .get(id)
            .filter(|ticket| Arc::ptr_eq(&ticket.request.context.token, &token))
        {
            let request = &ticket.request;
            if request.intent.is_connection {
                return Ok(Resumed::Host(ticket));
            }
            if request.context.origin == Origin::OpenWebuiPage {
                return Err(ErrorCode::InvalidArguments
                    .with("That approval is for the user's own action, which they must repeat."));
            }
            if request.is_download() {
                return Err(ErrorCode::InvalidArguments
                    .with("That approval is for a download. Send its request again."));
            }
            self.decided_by("scope");
            // Both this request and the first one may have narrowed the tools.
            let tool = registry.find(&self.context, &request.tool)?;
            self.context = Arc::new(ToolContext {
                inline_media: self.context.inline_media,
                replies: self.context.replies,
                max_reply_bytes: self.context.max_reply_bytes,
                ..(*request.context).clone()
            });
            self.record.tool.clone_from(&request.tool);
            self.note_caller();
            self.note_arguments(&request.arguments);
            self.patience.is_explicit = true;
            return Ok(Resumed::Waiting(
                Subject {
                    tool: tool.in_form(request.form),
                    form: request.form,
                    arguments: Arc::clone(&request.arguments),
                    key: request.call_key,
                },
                ticket,
            ));
        }
        let overdue = id.parse().ok().and_then(|call: CallId| {
            let calls = registry.overdue.0.lock();
            calls
                .get(&call)
                .filter(|(owner, _)| Arc::ptr_eq(owner, &token))
                .map(|(_, outcome)| (call, outcome.subscribe()))
        });
        let (call, mut outcome) = overdue.ok_or_else(|| {
            let id = text::quoted(id);
            ErrorCode::NotFound.with(format!(
                "Nothing of this token's waits under {id}; it may have expired. Send the original call again."
            ))
        })?;
        let finished = async move { outcome.wait_for(Option::is_some).await.ok()?.clone() };
        match self
            .wait_for(finished, self.started + self.patience.wait)
            .await?
            .flatten()
        {
            Some((reply, _)) => Ok(Resumed::Finished(reply)),
            None => Err(goes_on(call)),
        }
    }
}
