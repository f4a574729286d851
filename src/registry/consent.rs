//! Deciding whether a call needs a person, and waiting for that person.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::attempt::{Attempt, Subject};
use super::auto_mode::NO_ROOM;
use super::bounds::{self, for_record, masked_text};
use super::prospects::shows_outdated_preview;
use super::{EventKind, Registry};
use crate::config::GrantRule;
use crate::contract::{
    CallId, Effect, ErrorCode, Intent, Origin, Plan, Preview, Result, Run, Time, ToolError,
};
use crate::policy::{
    ApprovalRequest, Decision, Ticket, Unasked, in_words, suggested_grant, suggested_lasting_grant,
};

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

impl Attempt {
    /// Gives a plan that may run. No plan, and so no file lock, is held while a person thinks.
    pub(super) async fn plan_with_consent(
        &mut self,
        subject: &Subject,
        mut ticket: Option<Arc<Ticket>>,
    ) -> Result<Plan<Run>> {
        loop {
            if let Some(ticket) = ticket.take() {
                let is_approved =
                    Box::pin(self.await_decision(&ticket)).await? == Decision::Approved;
                self.decided_by("scope");
                self.registry
                    .scope
                    .check_tool(&self.context, subject.tool.spec())?;
                if is_approved {
                    return Box::pin(self.plan_as_approved(subject, &ticket)).await;
                }
                self.spend(&ticket)?;
            }
            let plan = self.plan(subject).await?;
            let Some(rule) = self.standing_rule(subject, &plan.intent) else {
                ticket = Some(self.ask(subject, plan.intent, false)?);
                continue;
            };
            if matches!(rule, Unasked::AutoMode) && !self.enter_auto_mode(&plan.intent).await? {
                ticket = Some(self.ask(subject, plan.intent, true)?);
                continue;
            }
            // An approval of this very call must not be left over for a second run.
            if let Some(open) = self.registry.approvals.open_for(&subject.key) {
                open.spend(self.record.call_id);
                self.registry.withdraw(&open);
            }
            self.decided_by(rule.to_string());
            if let Unasked::Grant(grant) = rule {
                self.grant = Some(grant);
            }
            return Ok(plan);
        }
    }

    /// The rule by which the call needs no person, if there is one.
    fn standing_rule(&self, subject: &Subject, intent: &Intent) -> Option<Unasked> {
        let tool = &subject.tool;
        let grants = &self.registry.grants;
        Unasked::find(
            grants,
            &self.context,
            tool.spec(),
            tool.approval,
            self.registry.mode_of(&self.context.token),
            intent,
        )
    }

    fn ask(&mut self, subject: &Subject, intent: Intent, lacks_room: bool) -> Result<Arc<Ticket>> {
        self.decided_by("approval_limit");
        let (registry, tool) = (Arc::clone(&self.registry), subject.tool.spec().name.clone());
        let is_stale = |open: &Arc<Ticket>| {
            open.decision() == Decision::Pending
                && (open.request.intent.fingerprint() != intent.fingerprint()
                    || open.request.lacks_room != lacks_room)
        };
        if let Some(stale) = registry.approvals.open_for(&subject.key).filter(is_stale) {
            registry.withdraw(&stale);
        }
        let (context, arguments) = (Arc::clone(&self.context), Arc::clone(&subject.arguments));
        let (ticket, is_new) = registry.approvals.request(ApprovalRequest {
            context,
            tool,
            form: subject.form,
            arguments,
            call_key: subject.key,
            renewed_keys: Vec::new(),
            intent,
            lacks_room,
        })?;
        if is_new {
            registry.announce_request(&ticket);
        }
        // A grant or a switch that came since the call was judged has missed this ticket.
        let is_covered = match self.standing_rule(subject, &ticket.request.intent) {
            Some(Unasked::AutoMode) => !lacks_room,
            rule => rule.is_some(),
        };
        if is_covered {
            registry.resolve(&ticket, Decision::Granted);
        }
        Ok(ticket)
    }

    /// Succeeds only with `Approved` or `Granted`.
    async fn await_decision(&mut self, ticket: &Ticket) -> Result<Decision> {
        let id = &ticket.id;
        self.record.approval_id = Some(id.clone());
        self.decided_by(format!("approval:{id}"));
        if self.patience.is_explicit || self.registry.events.is_watched() {
            self.wait_for(ticket.decided(), self.started + self.patience.wait)
                .await?;
        }
        let refusal = match ticket.decision() {
            decision @ (Decision::Approved | Decision::Granted) => return Ok(decision),
            Decision::Pending => self.approval_required(ticket),
            Decision::Denied(reason) => {
                let reason = reason
                    .map(|reason| format!(" The reason given: {reason}"))
                    .unwrap_or_default();
                ErrorCode::ApprovalDenied.with(format!(
                    "The operator denied this call, so do not repeat it as it is.{reason}"
                ))
            }
            Decision::Used(call) => already_used(call),
            Decision::Lapsed => ErrorCode::Conflict
                .with("That request for approval has lapsed. Send the call again to ask anew."),
        };
        if refusal.code != ErrorCode::ApprovalRequired {
            self.registry.approvals.close(ticket);
        }
        Err(ToolError {
            approval_id: Some(id.clone()),
            ..refusal
        })
    }

    fn approval_required(&self, ticket: &Ticket) -> ToolError {
        let Ticket {
            id, url, request, ..
        } = ticket;
        let advice = match self.context.origin {
            Origin::OpenWebuiPage => format!("Decide at {url} , and then try again."),
            Origin::Api if self.may_resume() && !request.is_download() => format!(
                "Give the user this link to decide: {url} . \
                 Then call resume_call with approval_id \"{id}\" or send the same call again."
            ),
            // Open WebUI refreshes its sidebar by the tool's name, which resume_call would hide.
            Origin::Api | Origin::OpenWebuiModel => {
                format!("Give the user this link to decide: {url} . Then send the same call again.")
            }
        };
        let mut detail = format!(
            "{} needs the operator's approval ({id}), and nothing has been done yet. {advice}",
            request.tool
        );
        if request.lacks_room {
            detail = format!("{detail} {NO_ROOM}");
        }
        ToolError {
            approval_url: Some(url.clone()),
            ..ErrorCode::ApprovalRequired.with(detail)
        }
    }

    fn spend(&mut self, ticket: &Ticket) -> Result<()> {
        self.decided_by(format!("approval:{}", ticket.id));
        self.registry.approvals.close(ticket);
        ticket.spend(self.record.call_id);
        match ticket.decision() {
            Decision::Used(call) if call != self.record.call_id => Err(already_used(call)),
            _ => Ok(()),
        }
    }

    /// What the person previewed is what runs, once.
    async fn plan_as_approved(&mut self, subject: &Subject, ticket: &Ticket) -> Result<Plan<Run>> {
        let plan = match self.plan(subject).await {
            Ok(plan) => Some(plan),
            Err(error) if shows_outdated_preview(&error) => None,
            Err(error) => return Err(error),
        };
        self.spend(ticket)?;
        plan.filter(|plan| plan.intent.fingerprint() == ticket.request.intent.fingerprint()).ok_or_else(|| {
            ErrorCode::Conflict.with("What this call touches changed after it was previewed, so it was not run. Look again, then send it anew.")
        })
    }
}

fn already_used(call: CallId) -> ToolError {
    ErrorCode::Conflict.with(format!(
        "That approval was already used, by call {call}. Do not repeat the call unless it should happen twice."
    ))
}

impl Registry {
    pub(super) fn announce_request(&self, ticket: &Ticket) {
        let ApprovalRequest {
            context,
            tool,
            intent,
            ..
        } = &ticket.request;
        let mask = |text: &str| masked_text(text, 4096, &self.secrets);
        tracing::info!(id = ticket.id, token = context.token.name, tool, summary = ?mask(&intent.preview.summary), "a call waits for approval");
        self.events
            .publish(EventKind::ApprovalRequested, &context.token, || {
                let approval = PendingApproval::of(ticket);
                let preview = Preview {
                    summary: mask(&approval.preview.summary),
                    // The token sees its own events, and a diff shows what the file holds.
                    diff: approval
                        .preview
                        .diff
                        .as_deref()
                        .filter(|_| self.may_read(context))
                        .map(mask),
                    warnings: approval.preview.warnings.clone(),
                };
                let mut event = json!(PendingApproval {
                    arguments: Arc::new(for_record(
                        &approval.arguments,
                        bounds::ARGUMENTS,
                        &self.secrets
                    )),
                    effects: approval
                        .effects
                        .iter()
                        .take(100)
                        .map(|effect| effect.with_texts(mask))
                        .collect(),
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
            });
    }

    fn announce_decision(&self, ticket: &Ticket, decision: &Decision, note: &str) {
        let (word, reason) = match decision {
            Decision::Approved => ("approved", None),
            Decision::Granted => ("granted", None),
            Decision::Denied(reason) => (
                "denied",
                reason
                    .as_deref()
                    .map(|reason| masked_text(reason, 1024, &self.secrets)),
            ),
            Decision::Pending | Decision::Used(_) | Decision::Lapsed => ("lapsed", None),
        };
        let ApprovalRequest { context, tool, .. } = &ticket.request;
        self.events.publish(EventKind::ApprovalResolved, &context.token, || {
            json!({"id": ticket.id, "approval_id": ticket.id, "tool": tool, "token": context.token.name, "decision": word, "reason": reason, "note": note})
        });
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
