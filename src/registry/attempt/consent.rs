//! Deciding whether a call needs a person, and waiting for that person.

use std::sync::Arc;

use super::{Attempt, Subject};
use crate::contract::{CallId, ErrorCode, Intent, Origin, Plan, Result, Run, ToolError, blocking};
use crate::policy::{ApprovalRequest, Decision, Filed, Ticket, Unasked};
use crate::registry::DecidedBy;
use crate::registry::approvals::NO_ROOM;
use crate::registry::prospects::shows_outdated_preview;
use crate::store::Reservation;

impl Attempt {
    /// Gives a plan that may run. No plan, and so no file lock, is held while a person thinks.
    pub(super) async fn plan_with_consent(
        &mut self,
        subject: &Subject,
        mut ticket: Option<Arc<Ticket>>,
    ) -> Result<Plan<Run>> {
        loop {
            if let Some(ticket) = ticket.take() {
                let decision = Box::pin(self.await_decision(&ticket)).await?;
                self.decided_by(DecidedBy::Scope);
                self.registry
                    .scope
                    .check_tool(&self.context, subject.tool.spec())?;
                if decision == Decision::Approved {
                    return Box::pin(self.plan_as_approved(subject, &ticket)).await;
                }
                self.spend(&ticket)?;
            }
            let plan = self.plan(subject).await?;
            let Some(rule) = self.standing_rule(subject, &plan.intent) else {
                ticket = Some(self.ask(subject, plan.intent, false)?);
                continue;
            };
            if matches!(rule, Unasked::AutoMode) {
                let has_room = self.reserve_journal_room(&plan.intent).await?;
                if !has_room {
                    ticket = Some(self.ask(subject, plan.intent, true)?);
                    continue;
                }
            }
            // An approval of this very call must not be left over for a second run.
            if let Some(open) = self.registry.approvals.open_for(&subject.key) {
                open.spend(self.record.call_id);
                self.registry.withdraw(&open);
            }
            self.decided_by(DecidedBy::Rule(&rule));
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

    /// Says whether the journal has the room that auto mode needs. The call holds it until it ends.
    async fn reserve_journal_room(&mut self, intent: &Intent) -> Result<bool> {
        let bytes = intent.journal_bytes;
        let mut room = Reservation::empty(&self.registry.store.journal, self.context.token_name());
        if bytes > 0 {
            let reserve = move || room.grow(bytes).map(|has_room| has_room.then_some(room));
            let Some(reserved) = blocking(reserve).await? else {
                return Ok(false);
            };
            room = reserved;
        }
        self.auto_mode_room = Some(room);
        Ok(true)
    }

    fn ask(&mut self, subject: &Subject, intent: Intent, lacks_room: bool) -> Result<Arc<Ticket>> {
        self.decided_by(DecidedBy::ApprovalLimit);
        let registry = &self.registry;
        let is_stale = |open: &Arc<Ticket>| {
            open.decision() == Decision::Pending
                && (open.request.intent.fingerprint() != intent.fingerprint()
                    || open.request.lacks_room != lacks_room)
        };
        if let Some(stale) = registry.approvals.open_for(&subject.key).filter(is_stale) {
            registry.withdraw(&stale);
        }
        let Filed { ticket, is_new } = registry.approvals.request(ApprovalRequest {
            context: Arc::clone(&self.context),
            tool: subject.tool.spec().name.clone(),
            form: subject.form,
            arguments: Arc::clone(&subject.arguments),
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
        self.decided_by(DecidedBy::Approval(id));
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
        self.decided_by(DecidedBy::Approval(&ticket.id));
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
        if let Some(plan) = plan
            && plan.intent.fingerprint() == ticket.request.intent.fingerprint()
        {
            return Ok(plan);
        }
        Err(ErrorCode::Conflict.with(
            "What this call touches changed after it was previewed, so it was not run. \
             Look again, then send it anew.",
        ))
    }
}

fn already_used(call: CallId) -> ToolError {
    ErrorCode::Conflict.with(format!(
        "That approval was already used, by call {call}. \
         Do not repeat the call unless it should happen twice."
    ))
}
