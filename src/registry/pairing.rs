//! Signing a browser in. A link holds a code that works once, so no token is ever part of a URL.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use secrecy::SecretString;
use serde_json::json;

use super::{Operator, Registry};
use crate::contract::{ErrorCode, Result, Role, Time, Token, TokenScope, random_bytes, random_id};
use crate::store::BuiltIn;

const CODE_LASTS: Duration = Duration::from_secs(300);
const TOKEN_LASTS: Duration = Duration::from_secs(30 * 86_400);

/// By the hash of each code.
#[derive(Default)]
pub(super) struct Pairings(Mutex<HashMap<blake3::Hash, Pairing>>);

struct Pairing {
    maker: Arc<Token>,
    expires: Time,
}

impl Pairings {
    fn add(&self, code: &str, pairing: Pairing) {
        let mut codes = self.0.lock();
        codes.retain(|_, earlier| earlier.expires > Time::now());
        codes.insert(blake3::hash(code.as_bytes()), pairing);
    }

    /// Uses the code up, and gives its maker if the code was still good.
    fn redeem(&self, code: &str) -> Option<Arc<Token>> {
        let Pairing { maker, expires } = self.0.lock().remove(&blake3::hash(code.as_bytes()))?;
        let is_good = maker.is_live() && expires > Time::now();
        is_good.then_some(maker)
    }
}

impl Operator {
    /// A paired browser cannot pair another, which would outlast its revocation.
    pub(crate) fn new_pairing_code(&self) -> Result<(String, Time)> {
        if self.token.name != BuiltIn::Operator.name() {
            return Err(ErrorCode::Forbidden.with("Pairing needs the token in operator.token."));
        }
        let code = BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<16>());
        let expires = Time::now().plus(CODE_LASTS);
        let maker = Arc::clone(&self.token);
        self.registry
            .pairings
            .add(&code, Pairing { maker, expires });
        Ok((code, expires))
    }
}

impl Registry {
    /// Gives a token of its own, so that a lost phone can be revoked.
    pub(crate) async fn redeem_pairing_code(
        self: &Arc<Self>,
        code: &str,
    ) -> Result<(Arc<Token>, SecretString)> {
        let Some(maker) = self.pairings.redeem(code) else {
            return Err(ErrorCode::Unauthenticated.with(
                "This link was already used or has expired. \
                 Run \"toolbooth console\" for a new one.",
            ));
        };
        let name = random_id("console");
        let operator = Operator::of(self, maker)?;
        operator.record("pair", json!({"name": name})).await?;
        let scope = TokenScope {
            interactive: true,
            ..TokenScope::default()
        };
        let tokens = &self.store.tokens;
        let created = tokens
            .create(name, Role::Operator, scope, None, Some(TOKEN_LASTS))
            .await?;
        operator.announce_access();
        Ok(created)
    }
}
