//! Making, loading and revoking grants. What a grant covers is decided in `policy`.

use std::sync::Arc;

use serde_json::json;

use super::{Operator, Registry};
use crate::config::{GrantRule, SettingsError};
use crate::contract::{Approval, ErrorCode, GrantLimit, Result, Token, ToolError, text};
use crate::policy::{Decision, Grant, GrantedTool, unbound_limit};
use crate::store::StoredGrant;

impl Registry {
    /// Fails if one of the rule's tools cannot be granted.
    fn granted_tools<'a>(&self, rule: &'a GrantRule) -> Result<Vec<GrantedTool<'a>>> {
        let tools = &rule.tools;
        if tools.is_empty() {
            return Err(ErrorCode::InvalidRequest.with("tools must name at least one tool."));
        }
        let mut granted = Vec::new();
        for name in tools {
            let Some(tool) = self.tools.known(name)? else {
                // The tool's MCP server has not answered yet.
                let limits = &[GrantLimit::Hosts];
                granted.push(GrantedTool { name, limits });
                continue;
            };
            let limits = tool.spec().grant_limits;
            let is_for_hosts = rule.covers_connections() && limits.contains(&GrantLimit::Command);
            if tool.approval == Approval::Always && !is_for_hosts {
                return Err(ErrorCode::Conflict.with(format!(
                    "{name} asks for each call, so it cannot be granted. \
                     Approve its calls one by one, or change its level in tools.approval."
                )));
            }
            granted.push(GrantedTool { name, limits });
        }
        Ok(granted)
    }

    /// A limit that cannot bind gets only a warning here, so that the daemon still starts.
    pub(super) fn add_grants_of_settings(&self, rules: &[GrantRule]) -> Result<(), SettingsError> {
        let invalid = |error: ToolError| SettingsError(format!("[[grants]]: {}", error.detail));
        for (index, rule) in rules.iter().enumerate() {
            let tools = self.granted_tools(rule).map_err(invalid)?;
            let grant = Grant::new(rule.clone()).map_err(invalid)?;
            if let Some(fault) = unbound_limit(rule, &tools) {
                tracing::warn!("[[grants]] number {} of the settings: {fault}", index + 1);
            }
            self.grants.add(Arc::new(grant.with_origin_in_settings()));
        }
        Ok(())
    }

    pub(crate) async fn load_lasting_grants(&self) -> Result<()> {
        let owners = self.store.owners();
        for stored in self.store.grants.all().await? {
            if stored.owner.is_none_or(|owner| owners.contains(&owner)) {
                let grant = Grant::made_at(stored.id, stored.rule, stored.created)?;
                self.grants.add(Arc::new(grant));
            } else {
                self.store.grants.remove(&stored.id).await?;
            }
        }
        let count = self.store.grants.count_elsewhere().await?;
        if count > 0 {
            tracing::info!(count, "lasting grants of other workspaces do not hold here");
        }
        Ok(())
    }
}

impl Operator {
    pub(crate) fn grants(&self) -> Vec<Arc<Grant>> {
        self.registry.grants.list()
    }

    /// For `TOKEN/USER`, the token that the user acts through.
    fn token_behind(&self, name: &str) -> Result<Arc<Token>> {
        if let Some((token, _user)) = name.split_once(Token::USER_MARK) {
            let token = self.live_token(token)?;
            if token.scope.per_user {
                return Ok(token);
            }
        }
        self.live_token(name)
    }

    /// Calls that were waiting, and that the grant covers, go on.
    pub(crate) async fn grant(&self, rule: GrantRule) -> Result<Arc<Grant>> {
        let registry = &self.registry;
        let _turn = registry.administration.lock().await;
        let tools = registry.granted_tools(&rule)?;
        let token = rule
            .token
            .as_deref()
            .map(|name| self.token_behind(name))
            .transpose()?;
        let grant = Arc::new(Grant::new(rule.clone())?);
        if let Some(fault) = unbound_limit(&rule, &tools) {
            return Err(ErrorCode::InvalidRequest.with(fault));
        }
        self.record("grant", json!({"grant_id": grant.id, "rule": grant.rule}))
            .await?;
        if grant.is_stored() {
            let stored = StoredGrant {
                id: grant.id.clone(),
                rule: grant.rule.clone(),
                created: grant.created,
                owner: token.map(|token| token.identity()),
            };
            registry.store.grants.add(&stored, grant.expires()).await?;
        }
        registry.grants.add(Arc::clone(&grant));
        self.announce_access();
        for ticket in registry.approvals.pending() {
            let request = &ticket.request;
            if grant.covers(&request.context, &request.tool, &request.intent) {
                registry.resolve(&ticket, Decision::Granted);
            }
        }
        Ok(grant)
    }

    pub(crate) async fn revoke_grant(&self, id: &str) -> Result<()> {
        let _turn = self.registry.administration.lock().await;
        let revoked = self.registry.grants.revoke(|grant| grant.id == id);
        self.announce_access();
        // The grant may be only in the store, where an earlier try failed to remove it.
        let is_in_store = revoked.first().is_none_or(|grant| grant.is_stored());
        let was_stored = if is_in_store {
            self.registry.store.grants.remove(id).await?
        } else {
            false
        };
        if revoked.is_empty() && !was_stored {
            let id = text::quoted(id);
            return Err(ErrorCode::NotFound.with(format!(
                "There is no grant {id}. GET /v1/grants lists them."
            )));
        }
        self.record("revoke_grant", json!({"grant_ids": [id]}))
            .await
    }

    /// Gives the ids of the grants that named the tool.
    pub(crate) async fn revoke_tool_grants(&self, tool: &str) -> Result<Vec<String>> {
        let registry = &self.registry;
        let _turn = registry.administration.lock().await;
        registry.tools.known(tool)?;
        let touched = registry.grants.revoke_tool(tool);
        self.announce_access();
        for mut stored in registry.store.grants.all().await? {
            if !stored.rule.tools.iter().any(|name| name == tool) {
                continue;
            }
            stored.rule.tools.retain(|name| name != tool);
            if stored.rule.tools.is_empty() {
                registry.store.grants.remove(&stored.id).await?;
            } else {
                registry
                    .store
                    .grants
                    .set_rule(&stored.id, &stored.rule)
                    .await?;
            }
        }
        let ids: Vec<_> = touched.iter().map(|grant| grant.id.clone()).collect();
        self.record("revoke_grant", json!({"tool": tool, "grant_ids": ids}))
            .await?;
        Ok(ids)
    }
}
