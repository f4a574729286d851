//! What the operator does. What widens rights is recorded before it takes effect, and what narrows them after,
//! so a failing log never leaves more open than it shows.

use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use serde_json::{Value, json};

use super::bounds::{self, for_record};
use super::{PendingApproval, Registry};
use crate::config::GrantRule;
use crate::contract::{Approval, ErrorCode, Result, Token, TokenScope, text};
use crate::policy::{Decision, Grant};
use crate::store::{BuiltIn, Record};

impl Registry {
    async fn record_action(&self, action: &str, details: Value) -> Result<()> {
        let details = for_record(&details, bounds::ARGUMENTS, &self.secrets);
        Ok(self.store.audit.append(&Record::Operator { action, details }).await?)
    }

    /// Oldest first.
    pub(crate) fn pending_approvals(&self) -> Vec<PendingApproval> {
        self.lapse_approvals();
        self.approvals.pending().iter().map(|ticket| PendingApproval::of(ticket)).collect()
    }

    pub(crate) async fn approve(&self, id: &str) -> Result<String> {
        self.decide(id, "approve", Decision::Approved, None).await
    }

    pub(crate) async fn deny(&self, id: &str, reason: Option<String>) -> Result<String> {
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        self.decide(id, "deny", Decision::Denied(reason.clone()), reason).await
    }

    /// Gives the name of the tool.
    async fn decide(&self, id: &str, action: &str, decision: Decision, reason: Option<String>) -> Result<String> {
        let _turn = self.administration.lock().await;
        self.lapse_approvals();
        let ticket = self.approvals.get(id).ok_or_else(|| {
            ErrorCode::NotFound
                .with(format!("No call waits under {}. GET /v1/approvals lists those that do.", text::quoted(id)))
        })?;
        let decided =
            || ErrorCode::Conflict.with(format!("{id} is no longer pending. GET /v1/approvals lists those that are."));
        if ticket.decision() != Decision::Pending {
            return Err(decided());
        }
        let request = &ticket.request;
        let details = json!({
            "approval_id": id,
            "tool": request.tool,
            "token": request.context.token.name,
            "summary": request.intent.preview.summary,
            "reason": reason,
        });
        self.record_action(action, details).await?;
        self.resolve(&ticket, decision).then(|| request.tool.clone()).ok_or_else(decided)
    }

    pub(super) fn check_grantable(&self, tools: &[String]) -> Result<()> {
        if tools.is_empty() {
            return Err(ErrorCode::InvalidRequest.with("tools must name at least one tool."));
        }
        tools.iter().try_for_each(|name| match self.tools.known(name)?.approval {
            Approval::Always => Err(ErrorCode::Conflict.with(format!(
                "{name} asks for each call, so it cannot be granted. Approve its calls one by one, or change its level in tools.approval."
            ))),
            _ => Ok(()),
        })
    }

    pub(crate) fn grants(&self) -> Vec<Arc<Grant>> {
        self.grants.list()
    }

    /// Calls that were waiting, and that the grant covers, go on.
    pub(crate) async fn grant(&self, rule: GrantRule) -> Result<Arc<Grant>> {
        let _turn = self.administration.lock().await;
        self.check_grantable(&rule.tools)?;
        if let Some(name) = rule.token.as_deref() {
            self.live_token(name)?;
        }
        let grant = Arc::new(Grant::new(rule, false)?);
        self.record_action("grant", json!({"grant_id": grant.id, "rule": grant.rule})).await?;
        self.grants.add(Arc::clone(&grant));
        for ticket in self.approvals.pending() {
            if grant.covers(&ticket.request.context, &ticket.request.tool, &ticket.request.intent.effects) {
                self.resolve(&ticket, Decision::Granted);
            }
        }
        Ok(grant)
    }

    pub(crate) async fn revoke_grant(&self, id: &str) -> Result<()> {
        if self.grants.revoke(|grant| grant.id == id).is_empty() {
            return Err(
                ErrorCode::NotFound.with(format!("There is no grant {}. GET /v1/grants lists them.", text::quoted(id)))
            );
        }
        self.record_action("revoke_grant", json!({"grant_ids": [id]})).await
    }

    /// Gives the ids of the grants that named the tool.
    pub(crate) async fn revoke_tool_grants(&self, tool: &str) -> Result<Vec<String>> {
        self.tools.known(tool)?;
        let ids = self.grants.revoke_tool(tool);
        self.record_action("revoke_grant", json!({"tool": tool, "grant_ids": ids})).await?;
        Ok(ids)
    }

    fn live_token(&self, name: &str) -> Result<Arc<Token>> {
        self.store.tokens.named(name).filter(|token| token.is_live()).ok_or_else(|| {
            ErrorCode::NotFound
                .with(format!("There is no token named {}. GET /v1/tokens lists them.", text::quoted(name)))
        })
    }

    pub(crate) async fn create_token(
        &self,
        name: String,
        scope: TokenScope,
        ttl: Option<Duration>,
    ) -> Result<(Arc<Token>, SecretString)> {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c));
        if !is_plain || name.len() > 64 {
            return Err(ErrorCode::InvalidRequest
                .with("name must be 1 to 64 letters, digits and . _ - @, starting with a letter or digit."));
        }
        for tool in scope.allowed_tools.iter().flatten().chain(&scope.disallowed_tools) {
            self.tools.known(tool).map_err(|error| ErrorCode::InvalidRequest.with(error.detail))?;
        }
        let _turn = self.administration.lock().await;
        if self.live_token(&name).is_ok() || BuiltIn::ALL.iter().any(|built_in| built_in.name() == name) {
            return Err(ErrorCode::Conflict.with(format!("The name {name} is taken. Choose another.")));
        }
        self.record_action(
            "create_token",
            json!({"name": name, "scope": scope, "ttl_secs": ttl.map(|ttl| ttl.as_secs())}),
        )
        .await?;
        // An expired token's grants must not pass to the next of its name.
        self.forget_token(&name);
        Ok(self.store.tokens.create(name, scope, ttl).await?)
    }

    /// Its calls, streams, jobs, grants and waiting approvals end with it.
    pub(crate) async fn revoke_token(&self, name: &str) -> Result<()> {
        let _turn = self.administration.lock().await;
        let token = self.live_token(name)?;
        if token.is_operator() {
            let advice = "To replace it, delete operator.token in the data directory and restart.";
            return Err(ErrorCode::Conflict.with(format!("The operator's token cannot be revoked. {advice}")));
        }
        let stored = self.store.tokens.revoke(&token).await;
        self.forget_token(name);
        stored?;
        self.record_action("revoke_token", json!({"name": name})).await
    }

    fn forget_token(&self, name: &str) {
        self.grants.revoke(|grant| !grant.lasting && grant.rule.token.as_deref() == Some(name));
        self.rate.forget(name);
        self.lapse_approvals();
    }
}
