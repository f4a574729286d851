//! Making and revoking tokens.

use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use serde_json::json;

use super::{EventKind, Operator, Registry};
use crate::contract::{ErrorCode, Mode, Result, Role, Token, TokenScope, text};
use crate::store::{BuiltIn, Record};

/// An agent token that is yet to be made.
pub(crate) struct TokenSpec {
    pub name: String,
    pub scope: TokenScope,
    pub mode: Option<Mode>,
    pub ttl: Option<Duration>,
}

impl Operator {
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

    pub(crate) fn check_new_token(&self, TokenSpec { name, scope, .. }: &TokenSpec) -> Result<()> {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c));
        if !is_plain || name.len() > 64 {
            return Err(ErrorCode::InvalidRequest.with(
                "name must be 1 to 64 letters, digits and . _ - @, \
                 starting with a letter or digit.",
            ));
        }
        let allowed = scope.allowed_tools.iter().flatten();
        for tool in allowed.chain(&scope.disallowed_tools) {
            self.registry
                .tools
                .known(tool)
                .map_err(|error| ErrorCode::InvalidRequest.with(error.detail))?;
        }
        if self.live_token(name).is_ok()
            || BuiltIn::ALL.iter().any(|built_in| built_in.name() == name)
        {
            return Err(
                ErrorCode::Conflict.with(format!("The name {name} is taken. Choose another."))
            );
        }
        Ok(())
    }

    pub(crate) async fn create_token(&self, spec: TokenSpec) -> Result<(Arc<Token>, SecretString)> {
        let _turn = self.registry.administration.lock().await;
        self.check_new_token(&spec)?;
        let TokenSpec {
            name,
            scope,
            mode,
            ttl,
        } = spec;
        let details = json!({
            "name": name,
            "scope": scope,
            "mode": mode,
            "ttl_secs": ttl.map(|ttl| ttl.as_secs()),
        });
        self.record("create_token", details).await?;
        // An expired token's grants must not pass to the next of its name.
        self.registry.forget_token(&name);
        let tokens = &self.registry.store.tokens;
        let created = tokens.create(name, Role::Agent, scope, mode, ttl).await?;
        self.announce_access();
        Ok(created)
    }

    /// The token's calls, streams, jobs, grants and waiting approvals end with it.
    pub(crate) async fn revoke_token(&self, name: &str) -> Result<()> {
        let _turn = self.registry.administration.lock().await;
        let token = self.live_token(name)?;
        if name == BuiltIn::Operator.name() {
            let advice = "To replace it, delete operator.token in the data directory and restart.";
            return Err(ErrorCode::Conflict
                .with(format!("The operator's token cannot be revoked. {advice}")));
        }
        self.registry.end_token(&token).await?;
        self.record("revoke_token", json!({"name": name})).await
    }
}

impl Registry {
    /// For a token whose own holder has given cause, with no operator at hand.
    pub(crate) async fn revoke_for_cause(&self, token: &Arc<Token>, reason: &str) -> Result<()> {
        let _turn = self.administration.lock().await;
        // The token's name may be another token's by now.
        if !token.is_live() {
            return Ok(());
        }
        self.end_token(token).await?;
        let name = &token.name;
        Ok(self
            .store
            .audit
            .append(&Record::TokenRevoked { name, reason })
            .await?)
    }

    async fn end_token(&self, token: &Arc<Token>) -> Result<()> {
        let stored = self.store.tokens.revoke(token).await;
        self.forget_token(&token.name);
        if let Some(operator) = self.store.tokens.named(BuiltIn::Operator.name()) {
            self.events
                .publish(EventKind::AccessChanged, &operator, || json!({}));
        }
        Ok(stored?)
    }

    /// The token's lasting grants leave the store at the next start, which finds their owner gone.
    fn forget_token(&self, name: &str) {
        let is_its = |granted: &str| Token::name_covers(name, granted);
        self.grants.revoke(|grant| {
            !grant.is_from_settings && grant.rule.token.as_deref().is_some_and(is_its)
        });
        self.rate.forget(name);
        self.lapse_approvals();
    }
}
