//! What the operator does. What widens rights is recorded before it takes effect, and what narrows them after,
//! so a failing log never leaves more open than it shows.

use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use serde_json::{Value, json};

use super::bounds::{self, for_record};
use super::prospects::OUTDATED;
use super::{EventKind, PendingApproval, Registry};
use crate::contract::{ErrorCode, Mode, Result, Role, Token, TokenScope, text};
use crate::policy::{Decision, Policy, PolicyChange, Ticket};
use crate::store::{BuiltIn, Record};

/// Proof that the caller has the operator's role.
pub(crate) struct Operator {
    pub(super) registry: Arc<Registry>,
    pub token: Arc<Token>,
}

/// A request that the operator has just decided.
pub(crate) struct Verdict {
    pub ticket: Arc<Ticket>,
    /// What follows from that.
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
        if (new.paused && !old.paused)
            || old
                .permissions
                .iter()
                .any(|given| !new.permissions.contains(given))
        {
            std::mem::replace(&mut *registry.halt.lock(), registry.stopping.child_token()).cancel();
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
        Ok(self
            .registry
            .store
            .audit
            .append(&Record::Operator {
                by: &self.token.name,
                action,
                details,
            })
            .await?)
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
        if !self.registry.resolve_with_note(&ticket, decision, note) {
            return Err(decided());
        }
        Ok(Verdict { ticket, note })
    }

    pub(super) fn live_token(&self, name: &str) -> Result<Arc<Token>> {
        self.registry
            .store
            .tokens
            .named(name)
            .filter(|token| token.is_live())
            .ok_or_else(|| {
                ErrorCode::NotFound.with(format!(
                    "There is no token named {}. GET /v1/tokens lists them.",
                    text::quoted(name)
                ))
            })
    }

    pub(crate) async fn create_token(
        &self,
        name: String,
        scope: TokenScope,
        mode: Option<Mode>,
        ttl: Option<Duration>,
    ) -> Result<(Arc<Token>, SecretString)> {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c));
        if !is_plain || name.len() > 64 {
            return Err(ErrorCode::InvalidRequest
                .with("name must be 1 to 64 letters, digits and . _ - @, starting with a letter or digit."));
        }
        for tool in scope
            .allowed_tools
            .iter()
            .flatten()
            .chain(&scope.disallowed_tools)
        {
            self.registry
                .tools
                .known(tool)
                .map_err(|error| ErrorCode::InvalidRequest.with(error.detail))?;
        }
        let _turn = self.registry.administration.lock().await;
        if self.live_token(&name).is_ok()
            || BuiltIn::ALL.iter().any(|built_in| built_in.name() == name)
        {
            return Err(
                ErrorCode::Conflict.with(format!("The name {name} is taken. Choose another."))
            );
        }
        self.record(
            "create_token",
            json!({"name": name, "scope": scope, "mode": mode, "ttl_secs": ttl.map(|ttl| ttl.as_secs())}),
        )
        .await?;
        // An expired token's grants must not pass to the next of its name.
        self.forget_token(&name);
        let tokens = &self.registry.store.tokens;
        let created = tokens.create(name, Role::Agent, scope, mode, ttl).await?;
        self.announce_access();
        Ok(created)
    }

    /// Its calls, streams, jobs, grants and waiting approvals end with it.
    pub(crate) async fn revoke_token(&self, name: &str) -> Result<()> {
        let _turn = self.registry.administration.lock().await;
        let token = self.live_token(name)?;
        if name == BuiltIn::Operator.name() {
            let advice = "To replace it, delete operator.token in the data directory and restart.";
            return Err(ErrorCode::Conflict
                .with(format!("The operator's token cannot be revoked. {advice}")));
        }
        let stored = self.registry.store.tokens.revoke(&token).await;
        self.forget_token(name);
        self.announce_access();
        stored?;
        self.record("revoke_token", json!({"name": name})).await
    }

    /// Its lasting grants leave the store at the next start, which finds their owner gone.
    fn forget_token(&self, name: &str) {
        let is_its = |granted: &str| Token::name_covers(name, granted);
        self.registry.grants.revoke(|grant| {
            !grant.is_from_settings && grant.rule.token.as_deref().is_some_and(is_its)
        });
        self.registry.rate.forget(name);
        self.registry.lapse_approvals();
    }
}
