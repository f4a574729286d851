//! `resume_call`: taking up a call that waited for approval, or one whose work outlasted its reply.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Attempt, Subject};
use crate::contract::{
    ApprovalStatus, CallId, ErrorCode, HostApproval, Origin, Result, ToolContext, ToolError,
    denied_host_note, text,
};
use crate::policy::{Ticket, Unasked};
use crate::registry::{DecidedBy, Reply, resume};

/// What the id given to `resume_call` stands for.
pub(super) enum Resumed {
    /// A call that asked for approval.
    Waiting(Subject, Arc<Ticket>),
    /// A call whose work outlasted its reply, and has now ended.
    Finished(Reply),
    /// A running command's request for a host.
    Host(Arc<Ticket>),
}

impl Attempt {
    pub(super) fn may_resume(&self) -> bool {
        self.context.origin != Origin::OpenWebuiPage
            && self.registry.find(&self.context, resume::NAME).is_ok()
    }

    pub(super) fn answer_that_it_goes_on(&mut self) {
        let id = self.record.call_id;
        let owner = Arc::clone(&self.context.token);
        self.registry.overdue.add(id, owner);
        self.answer(Err(still_running_error(id)));
    }

    pub(super) async fn resume(&mut self, arguments: &Value) -> Result<Resumed> {
        let input = resume::Input::deserialize(arguments).map_err(ToolError::internal)?;
        let id = input.approval_id.trim();
        self.decided_by(DecidedBy::Rule(&Unasked::ToolNeverAsks));
        if let Some(ticket) = self.registry.approvals.get(id)
            && Arc::ptr_eq(&ticket.request.context.token, &self.context.token)
        {
            return self.resume_ticket(ticket);
        }
        self.await_late_reply(id).await.map(Resumed::Finished)
    }

    /// Turns this attempt into the call that asked for approval, unless the ticket is for a host.
    fn resume_ticket(&mut self, ticket: Arc<Ticket>) -> Result<Resumed> {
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
        self.decided_by(DecidedBy::Scope);
        // Both this request and the first one may have narrowed the tools.
        let tool = self.registry.find(&self.context, &request.tool)?;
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
        let subject = Subject {
            tool: tool.in_form(request.form),
            form: request.form,
            arguments: Arc::clone(&request.arguments),
            key: request.call_key,
        };
        Ok(Resumed::Waiting(subject, ticket))
    }

    async fn await_late_reply(&mut self, id: &str) -> Result<Reply> {
        let call: CallId = id.parse().map_err(|_| nothing_waits_error(id))?;
        let Some(late_reply) = self.registry.overdue.late_reply(call, &self.context.token) else {
            return Err(nothing_waits_error(id));
        };
        let until = self.started + self.patience.wait;
        let reply = self.wait_for(late_reply, until).await?;
        reply.flatten().ok_or_else(|| still_running_error(call))
    }

    /// Only waits, since the command may have done part of its work, or may still run.
    pub(super) async fn await_host(&mut self, ticket: &Ticket) -> Result<Value> {
        self.wait_for(ticket.decided(), self.started + self.patience.wait)
            .await?;
        let id = &ticket.id;
        let host = ticket.request.intent.connection().unwrap_or_default();
        let refusal = match ticket.status() {
            ApprovalStatus::Approved => {
                let note = "The operator has allowed this host, and nothing was run by this call. \
                            If the command has failed, send exactly the same command again.";
                return Ok(json!({"host": host, "allowed": true, "note": note}));
            }
            ApprovalStatus::Pending => {
                let detail = format!(
                    "The operator has not decided on {host} yet ({id}). \
                     Give the user this link to decide: {} . Then call resume_call again.",
                    ticket.url
                );
                ToolError {
                    approval_url: Some(ticket.url.clone()),
                    ..ErrorCode::ApprovalRequired.with(detail)
                }
            }
            ApprovalStatus::Denied(reason) => {
                ErrorCode::ApprovalDenied.with(denied_host_note(host, reason.as_deref()))
            }
            ApprovalStatus::Lapsed => ErrorCode::Conflict
                .with("That request for approval has lapsed. Run the command again to ask anew."),
        };
        Err(ToolError {
            approval_id: Some(id.clone()),
            ..refusal
        })
    }
}

fn nothing_waits_error(id: &str) -> ToolError {
    let id = text::quoted(id);
    ErrorCode::NotFound.with(format!(
        "Nothing of this token's waits under {id}; it may have expired. \
         Send the original call again."
    ))
}

fn still_running_error(call: CallId) -> ToolError {
    let detail = format!(
        "The call is still running. Do not send it again: \
         call resume_call with approval_id \"{call}\" for its result."
    );
    ToolError {
        approval_id: Some(call.to_string()),
        ..ErrorCode::Timeout.with(detail)
    }
}
