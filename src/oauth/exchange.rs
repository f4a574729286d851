//! Trading a code or a refresh token for tokens, and giving them up.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use utoipa::ToSchema;

use super::Issuer;
use super::client::Client;
use super::consent::{CodeState, PendingToken};
use super::error::{OAuthError, OAuthErrorCode, Result, unavailable};
use crate::contract::{Time, Token, ToolError};

/// A client with several calls under way sends one refresh token for each of them. So a refresh is
/// answered this late, and all that ask meanwhile share the answer. Any later use is a reuse.
const REFRESH_WINDOW: Duration = Duration::from_secs(1);

pub(super) type Refresh = Shared<BoxFuture<'static, Result<IssuedTokens>>>;

/// They come in the form, or in HTTP's Basic scheme.
#[derive(Deserialize, ToSchema)]
pub(crate) struct ClientCredentials {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct TokenRequest {
    /// `authorization_code` or `refresh_token`.
    grant_type: String,
    code: Option<String>,
    code_verifier: Option<String>,
    redirect_uri: Option<String>,
    refresh_token: Option<String>,
    resource: Option<String>,
    #[serde(flatten)]
    pub client: ClientCredentials,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct RevocationRequest {
    /// An access token or a refresh token. Either ends the token that it stands for.
    token: String,
}

#[derive(Clone, Serialize, ToSchema)]
pub(crate) struct IssuedTokens {
    access_token: String,
    token_type: &'static str,
    expires_in: u64,
    /// It works once.
    refresh_token: String,
    /// The token's permissions.
    scope: String,
}

fn required<'a>(value: &'a Option<String>, name: &str) -> Result<&'a str> {
    let value = value.as_deref().filter(|value| !value.is_empty());
    value.ok_or_else(|| OAuthErrorCode::InvalidRequest.with(format!("Give {name}.")))
}

fn invalid_grant(cause: &str) -> OAuthError {
    OAuthErrorCode::InvalidGrant.with(format!("{cause} Connect again."))
}

impl Issuer {
    pub(crate) async fn exchange(self: &Arc<Self>, request: TokenRequest) -> Result<IssuedTokens> {
        let client_id = required(&request.client.client_id, "client_id")?.to_owned();
        Client::of_id(&client_id)?.authenticate(request.client.client_secret.as_deref())?;
        self.check_resource(request.resource.as_deref())?;
        match request.grant_type.as_str() {
            "authorization_code" => {
                let issuer = Arc::clone(self);
                self.run_detached(async move { issuer.trade_code(&client_id, &request).await })
                    .await
            }
            "refresh_token" => {
                let secret = required(&request.refresh_token, "refresh_token")?;
                self.join_refresh(client_id, secret.to_owned()).await
            }
            _ => Err(OAuthErrorCode::UnsupportedGrantType
                .with("grant_type must be authorization_code or refresh_token.")),
        }
    }

    /// The work has a task of its own, so a client that hangs up cannot cut it short.
    fn run_detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let (sender, result) = oneshot::channel();
        self.registry.spawn(async { drop(sender.send(work.await)) });
        let lost = |_| {
            Err(unavailable(ToolError::internal(
                "an OAuth task ended early",
            )))
        };
        result
            .map(move |result| result.unwrap_or_else(lost))
            .boxed()
    }

    async fn trade_code(&self, client_id: &str, request: &TokenRequest) -> Result<IssuedTokens> {
        let code = blake3::hash(required(&request.code, "code")?.as_bytes());
        let verifier = required(&request.code_verifier, "code_verifier")?;
        // The lock is held to the end, so that a code's second use finds the first one's token.
        let mut consents = self.consents.lock().await;
        // Even a wrong proof uses the code up, so a verifier cannot be guessed at.
        let consent = consents.remove(&code);
        let mut consent = consent
            .filter(|consent| consent.expires > Time::now())
            .ok_or_else(|| invalid_grant("The code is unknown, used or expired."))?;
        let redirect_uri = request.redirect_uri.as_deref();
        if let Err(refusal) = consent.check_proof(client_id, redirect_uri, verifier) {
            // One who has only seen the code can neither end its token, nor hide a later replay.
            if matches!(consent.state, CodeState::Traded(_)) {
                consents.insert(code, consent);
            }
            return Err(refusal);
        }
        let PendingToken { operator, spec } = match consent.state {
            CodeState::Unused(pending) => *pending,
            CodeState::Traded(token) => {
                self.revoke_token(&token, "its code was used twice").await?;
                return Err(invalid_grant(
                    "The code was used before, so its token is revoked.",
                ));
            }
        };
        if !operator.token.is_live() {
            return Err(invalid_grant(
                "The browser that gave consent has been signed out.",
            ));
        }
        // The token's own secret goes to nobody.
        let created = operator.create_token(spec).await;
        let (token, _) = created.map_err(|error| invalid_grant(&error.detail))?;
        consent.state = CodeState::Traded(Arc::clone(&token));
        consents.insert(code, consent);
        self.issue(&token, client_id).await
    }

    fn join_refresh(self: &Arc<Self>, client_id: String, secret: String) -> Refresh {
        let key = crate::contract::json::hash(&(&client_id, &secret));
        let issuer = Arc::clone(self);
        let work = async move {
            let issued = issuer.refresh(&client_id, &secret).await;
            if issued.is_ok() {
                tokio::time::sleep(REFRESH_WINDOW).await;
            }
            issuer.refreshes.lock().remove(&key);
            issued
        };
        let mut refreshes = self.refreshes.lock();
        let refresh = refreshes
            .entry(key)
            .or_insert_with(|| self.run_detached(work).shared());
        refresh.clone()
    }

    async fn refresh(&self, client_id: &str, secret: &str) -> Result<IssuedTokens> {
        let tokens = &self.registry.store.tokens;
        let found = tokens.find_refresh_token(secret).await?;
        let found = found.ok_or_else(|| {
            invalid_grant("The refresh token is unknown, or its token was revoked or has expired.")
        })?;
        if found.is_spent {
            self.revoke_token(&found.token, "a refresh token was used twice")
                .await?;
            return Err(invalid_grant(
                "The refresh token was used before, so its token is revoked.",
            ));
        }
        if !found.belongs_to(client_id) {
            return Err(invalid_grant(
                "The refresh token was given to another client.",
            ));
        }
        self.issue(&found.token, client_id).await
    }

    async fn issue(&self, token: &Arc<Token>, client_id: &str) -> Result<IssuedTokens> {
        let left = token.expires.map_or(Duration::MAX, Time::remaining);
        let lifetime = self.access_lifetime.min(left);
        let tokens = &self.registry.store.tokens;
        let pair = tokens.issue_pair(token, client_id, lifetime).await?;
        let scope = token.scope.permissions.iter().map(ToString::to_string);
        Ok(IssuedTokens {
            access_token: pair.access,
            token_type: "Bearer",
            expires_in: lifetime.as_secs(),
            refresh_token: pair.refresh,
            scope: scope.collect::<Vec<_>>().join(" "),
        })
    }

    /// RFC 7009. Holding the secret is proof enough, and an unknown one is no error.
    pub(crate) async fn revoke(self: &Arc<Self>, request: RevocationRequest) -> Result<()> {
        let tokens = &self.registry.store.tokens;
        let by_refresh = tokens.find_refresh_token(&request.token).await?;
        let found = by_refresh.map(|found| found.token);
        let Some(token) = found.or_else(|| tokens.find_by_access_token(&request.token)) else {
            return Ok(());
        };
        let issuer = Arc::clone(self);
        self.run_detached(async move { issuer.revoke_token(&token, "its client gave it up").await })
            .await
    }

    async fn revoke_token(&self, token: &Arc<Token>, reason: &str) -> Result<()> {
        tracing::warn!(token = token.name, "revoked, since {reason}");
        let ending = self.registry.revoke_for_cause(token, reason);
        ending.await.map_err(unavailable)
    }
}
