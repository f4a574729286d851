//! What the operator does. What widens rights is recorded before it takes effect, and what narrows
//! them after, so a failing log never leaves more open than it shows.

use std::sync::Arc;

use serde_json::{Value, json};

use super::bounds::{self, for_record};
use super::prospects::OUTDATED;
use super::{EventKind, PendingApproval, Registry};
use crate::contract::{ErrorCode, Result, Token, text};
use crate::policy::{Decision, Policy, PolicyChange, Ticket};
use crate::store::Record;

/// Proof that the caller has the operator's role.
pub(crate) struct Operator {
    pub(super) registry: Arc<Registry>,
    pub token: Arc<Token>,
}

/// A request that the operator has just decided.
pub(crate) struct Verdict {
    pub ticket: Arc<Ticket>,
    /// What follows from the decision.
    pub note: &'static str,
}

impl Operator {
    pub(crate) fn of(registry: &Arc<Registry>, token: Arc<Token>) -> Result<Self> {
        if !token.is_operator() {
            return Err(ErrorCode::Forbidden.with(
                "Only the operator may do this, and this is an agent's token. Ask the operator.",
            ));
        }
        Ok(Self {
            registry: Arc::clone(registry),
            token,
        })
    }

    pub(crate) async fn change_policy(&self, change: PolicyChange) -> Result<Policy> {
        let registry = &self.registry;
        for tool in change.disabled.iter().flatten() {
            registry
                .tools
                .known(tool)
                .map_err(|error| ErrorCode::InvalidRequest.with(error.detail))?;
        }
        let _turn = registry.administration.lock().await;
        let old = registry.policy();
        let new = old.changed(change);
        registry.scope.set(old.narrowed_by(&new));
        let starts_pause = new.paused && !old.paused;
        let is_withdrawn = |given| !new.permissions.contains(given);
        if starts_pause || old.permissions.iter().any(is_withdrawn) {
            registry.halt_work();
        }
        // A pause must outlast a restart even if it cannot be recorded.
        if new.paused {
            registry.store.set_paused(true).await?;
        }
        let details = json!({
            "permissions": new.permissions,
            "disabled": new.disabled,
            "paused": new.paused,
            "mode": new.mode,
        });
        self.record("change_policy", details).await?;
        if old.paused && !new.paused {
            registry.store.set_paused(false).await?;
        }
        registry.scope.set(new.clone());
        registry.release_calls_to_auto_mode();
        let events = &registry.events;
        events.publish(EventKind::PolicyChanged, &self.token, || json!(new));
        Ok(new)
    }

    /// Tells operators who listen that the grants or the tokens have changed.
    pub(super) fn announce_access(&self) {
        let events = &self.registry.events;
        events.publish(EventKind::AccessChanged, &self.token, || json!({}));
    }

    pub(crate) async fn record(&self, action: &str, details: Value) -> Result<()> {
        let details = for_record(&details, bounds::ARGUMENTS, &self.registry.secrets);
        let record = Record::Operator {
            by: &self.token.name,
            action,
            details,
        };
        let appended = self.registry.store.audit.append(&record);
        Ok(appended.await?)
    }

    /// Oldest first.
    pub(crate) fn pending_approvals(&self) -> Vec<PendingApproval> {
        self.registry.lapse_approvals();
        self.registry
            .approvals
            .pending()
            .iter()
            .map(|ticket| PendingApproval::of(ticket))
            .collect()
    }

    pub(crate) async fn approve(&self, id: &str) -> Result<Verdict> {
        let mut note = None;
        if let Some(ticket) = self.registry.approvals.get(id)
            && self.registry.is_outdated(&ticket).await
        {
            note = Some(OUTDATED);
        }
        self.decide(id, Decision::Approved, note).await
    }

    pub(crate) async fn deny(&self, id: &str, reason: Option<String>) -> Result<Verdict> {
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        self.decide(id, Decision::Denied(reason), None).await
    }

    /// `note` takes the place of the usual words on what follows.
    async fn decide(
        &self,
        id: &str,
        decision: Decision,
        note: Option<&'static str>,
    ) -> Result<Verdict> {
        let _turn = self.registry.administration.lock().await;
        self.registry.lapse_approvals();
        let ticket = self.registry.approvals.get(id).ok_or_else(|| {
            ErrorCode::NotFound.with(format!(
                "No call waits under {}. GET /v1/approvals lists those that do.",
                text::quoted(id)
            ))
        })?;
        let decided = || {
            ErrorCode::Conflict.with(format!(
                "{id} is no longer pending. GET /v1/approvals lists those that are."
            ))
        };
        if ticket.decision() != Decision::Pending {
            return Err(decided());
        }
        let (action, reason) = match &decision {
            Decision::Denied(reason) => ("deny", reason.as_deref()),
            _ => ("approve", None),
        };
        let request = &ticket.request;
        let details = json!({
            "approval_id": id,
            "tool": request.tool,
            "token": request.context.token.name,
            "summary": request.intent.preview.summary,
            "reason": reason,
        });
        self.record(action, details).await?;
        let note = note.unwrap_or_else(|| self.registry.prospect(&ticket, &decision));
        let was_pending = self.registry.resolve_with_note(&ticket, decision, note);
        if !was_pending {
            return Err(decided());
        }
        Ok(Verdict { ticket, note })
    }
}
