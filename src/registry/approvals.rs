//! Showing requests for approval to the operator, and announcing what becomes of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::bounds::{self, for_record, masked_text};
use super::{EventKind, Registry};
use crate::config::GrantRule;
use crate::contract::{Effect, Preview, Time};
use crate::policy::{
    ApprovalRequest, Decision, Ticket, in_words, suggested_grant, suggested_lasting_grant,
};

const MAX_EVENT_TEXT: usize = 4096;
const MAX_EVENT_EFFECTS: usize = 100;

/// Why auto mode asks, for the person who is asked and for the agent.
pub(super) const NO_ROOM: &str = "Auto mode asks, because this token's journal is full of recent \
    changes (undo.max_size_mb, undo.protect_hours). If this call runs, the oldest of them may \
    leave the journal.";

/// A call that waits for the operator, or a host that a running command wants to reach.
///
/// For a host, `arguments` has `host`, `command`, and the start of the command's `input` if it has any.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct PendingApproval {
    pub id: String,
    pub tool: String,
    /// Whole and unmasked, since this is what will run.
    #[schema(value_type = Object)]
    pub arguments: Arc<Value>,
    pub effects: Vec<Effect>,
    pub preview: Preview,
    pub token: String,
    pub session: Option<String>,
    pub username: Option<String>,
    pub requested: Time,
    pub expires: Time,
    /// A rule for `POST /v1/grants` that covers this call and others that can do no more harm, where
    /// there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggested_grant: Option<GrantRule>,
    /// What that rule covers, in plain words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggested_grant_covers: Option<String>,
    /// For a command's host, a rule that allows it to this token in every conversation, across restarts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lasting_grant: Option<GrantRule>,
    /// What that rule covers, in plain words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lasting_grant_covers: Option<String>,
}

impl PendingApproval {
    pub(super) fn of(ticket: &Ticket) -> Self {
        let ApprovalRequest {
            context,
            tool,
            arguments,
            intent,
            ..
        } = &ticket.request;
        let suggested_grant = suggested_grant(context, tool, intent);
        let lasting_grant = suggested_lasting_grant(context, tool, intent);
        let mut preview = intent.preview.clone();
        if ticket.request.lacks_room {
            preview.warnings.push(NO_ROOM.to_owned());
        }
        Self {
            id: ticket.id.clone(),
            tool: tool.clone(),
            arguments: Arc::clone(arguments),
            effects: intent.effects.clone(),
            preview,
            token: context.token.name.clone(),
            session: context.session.clone(),
            username: context.username.clone(),
            requested: ticket.requested,
            expires: ticket.expires,
            suggested_grant_covers: suggested_grant.as_ref().map(in_words),
            suggested_grant,
            lasting_grant_covers: lasting_grant.as_ref().map(in_words),
            lasting_grant,
        }
    }
}

impl Registry {
    pub(super) fn announce_request(&self, ticket: &Ticket) {
        let ApprovalRequest {
            context,
            tool,
            intent,
            ..
        } = &ticket.request;
        tracing::info!(
            id = ticket.id,
            token = context.token.name,
            tool,
            summary = ?masked_text(&intent.preview.summary, MAX_EVENT_TEXT, &self.secrets),
            "a call waits for approval"
        );
        let event = || self.request_event(ticket);
        self.events
            .publish(EventKind::ApprovalRequested, &context.token, event);
    }

    /// The request as listeners get it: masked, bounded, and with no suggested grants.
    fn request_event(&self, ticket: &Ticket) -> Value {
        let mask = |text: &str| masked_text(text, MAX_EVENT_TEXT, &self.secrets);
        let approval = PendingApproval::of(ticket);
        // The token sees its own events, and a diff shows what the file holds.
        let diff = match &approval.preview.diff {
            Some(diff) if self.may_read(&ticket.request.context) => Some(mask(diff)),
            _ => None,
        };
        let preview = Preview {
            summary: mask(&approval.preview.summary),
            diff,
            warnings: approval.preview.warnings.clone(),
        };
        let arguments = for_record(&approval.arguments, bounds::ARGUMENTS, &self.secrets);
        let effects = approval.effects.iter().take(MAX_EVENT_EFFECTS);
        let effects = effects.map(|effect| effect.with_texts(mask)).collect();
        let mut event = json!(PendingApproval {
            arguments: Arc::new(arguments),
            effects,
            preview,
            suggested_grant: None,
            suggested_grant_covers: None,
            lasting_grant: None,
            lasting_grant_covers: None,
            ..approval
        });
        event["approval_id"] = ticket.id.as_str().into();
        event["approval_url"] = ticket.url.as_str().into();
        event
    }

    fn announce_decision(&self, ticket: &Ticket, decision: &Decision, note: &str) {
        let word = match decision {
            Decision::Approved => "approved",
            Decision::Granted => "granted",
            Decision::Denied(_) => "denied",
            Decision::Pending | Decision::Used(_) | Decision::Lapsed => "lapsed",
        };
        let reason = match decision {
            Decision::Denied(Some(reason)) => Some(masked_text(reason, 1024, &self.secrets)),
            _ => None,
        };
        let ApprovalRequest { context, tool, .. } = &ticket.request;
        let event = || {
            json!({
                "id": ticket.id,
                "approval_id": ticket.id,
                "tool": tool,
                "token": context.token.name,
                "decision": word,
                "reason": reason,
                "note": note,
            })
        };
        self.events
            .publish(EventKind::ApprovalResolved, &context.token, event);
    }

    /// Says whether the ticket was still pending.
    pub(super) fn resolve(&self, ticket: &Ticket, decision: Decision) -> bool {
        let note = self.prospect(ticket, &decision);
        self.resolve_with_note(ticket, decision, note)
    }

    pub(super) fn resolve_with_note(
        &self,
        ticket: &Ticket,
        decision: Decision,
        note: &str,
    ) -> bool {
        let was_pending = ticket.decide(decision.clone());
        if was_pending {
            self.announce_decision(ticket, &decision, note);
        }
        was_pending
    }

    pub(super) fn withdraw(&self, ticket: &Ticket) {
        self.approvals.close(ticket);
        self.resolve(ticket, Decision::Lapsed);
    }

    pub(crate) fn is_open(&self, approval_id: &str) -> bool {
        self.lapse_approvals();
        self.approvals.is_open(approval_id)
    }

    pub(super) fn lapse_approvals(&self) {
        for ticket in self.approvals.sweep() {
            let note = self.prospect(&ticket, &Decision::Lapsed);
            self.announce_decision(&ticket, &Decision::Lapsed, note);
        }
    }
}
