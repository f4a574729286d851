//! A token's mode, and what follows from switching it.

use std::sync::Arc;

use serde_json::json;

use super::{Operator, Registry};
use crate::contract::{ErrorCode, Mode, Result, Token};
use crate::policy::{Decision, Unasked};

impl Registry {
    pub(crate) fn mode_of(&self, token: &Token) -> Mode {
        token.mode().unwrap_or_else(|| self.scope.mode())
    }

    /// For after a switch. The waiting calls that auto mode covers are judged again, as if new.
    pub(super) fn release_calls_to_auto_mode(&self) {
        for ticket in self.approvals.pending() {
            let request = &ticket.request;
            let Ok(tool) = self.tools.get(&request.tool) else {
                continue;
            };
            let mode = self.mode_of(&request.context.token);
            if !request.lacks_room && Unasked::is_automatic(mode, tool.spec(), &request.intent) {
                self.resolve(&ticket, Decision::Granted);
            }
        }
    }
}

impl Operator {
    /// `None` makes the token follow the daemon.
    pub(crate) async fn set_token_mode(
        &self,
        name: &str,
        mode: Option<Mode>,
    ) -> Result<Arc<Token>> {
        let registry = &self.registry;
        let _turn = registry.administration.lock().await;
        let token = self.live_token(name)?;
        if token.is_operator() {
            return Err(ErrorCode::InvalidRequest.with(format!(
                "{name} is an operator's token. Only agents' tokens have a mode."
            )));
        }
        if mode.unwrap_or_else(|| registry.scope.mode()) == Mode::Ask {
            token.set_mode(mode);
        }
        self.record("change_token", json!({"name": name, "mode": mode}))
            .await?;
        registry.store.tokens.set_mode(&token, mode).await?;
        registry.release_calls_to_auto_mode();
        self.announce_access();
        Ok(token)
    }
}
