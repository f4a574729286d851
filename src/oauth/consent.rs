//! From a client's request, through the operator's decision, to a code that works once.
//!
//! The request travels in the console's address, so nothing is kept until the operator has
//! consented.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;
use utoipa::{IntoParams, ToSchema};

use super::client::Client;
use super::error::{OAuthErrorCode, Result};
use super::{Issuer, new_code};
use crate::contract::{self, Permission, Time, Token};
use crate::registry::{Operator, TokenSpec};

const CODE_LIFETIME: Duration = Duration::from_secs(300);
/// A SHA-256 in base64.
const CHALLENGE_BYTES: usize = 43;
/// RFC 7636's range.
const VERIFIER_BYTES: std::ops::RangeInclusive<usize> = 43..=128;

/// What a client sends the person's browser to `/oauth/authorize` with.
#[derive(Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub(crate) struct AuthorizationRequest {
    /// Always `code`.
    response_type: String,
    client_id: String,
    redirect_uri: Option<String>,
    code_challenge: String,
    /// Always `S256`.
    code_challenge_method: String,
    /// The daemon's `/mcp`.
    resource: Option<String>,
    /// The permissions that the client would like. The operator chooses.
    scope: Option<String>,
    state: Option<String>,
}

/// What the operator is shown.
#[derive(Serialize, ToSchema)]
pub(crate) struct ConsentPrompt {
    /// As the client calls itself. Nothing proves it.
    client_name: String,
    /// Whoever is at this address gets the token.
    #[schema(value_type = String)]
    redirect_uri: Url,
    /// Those that the client asked for, or all if it named none.
    permissions: Vec<Permission>,
}

/// What a code stands for.
pub(super) struct Consent {
    pub client_id: String,
    redirect_uri: Url,
    challenge: String,
    pub expires: Time,
    pub state: CodeState,
}

pub(super) enum CodeState {
    Unused(Box<PendingToken>),
    Traded(Arc<Token>),
}

/// The token is made only when the code is traded, so a client that never comes back leaves none.
pub(super) struct PendingToken {
    pub operator: Operator,
    pub spec: TokenSpec,
}

impl Consent {
    /// Whether the one who brings the code is the one who asked for it.
    pub(super) fn check_proof(
        &self,
        client_id: &str,
        redirect_uri: Option<&str>,
        verifier: &str,
    ) -> Result<()> {
        let refuse = |cause| Err(OAuthErrorCode::InvalidGrant.with(cause));
        if client_id != self.client_id {
            return refuse("The code was given to another client.");
        }
        if redirect_uri.is_some_and(|uri| Url::parse(uri).as_ref() != Ok(&self.redirect_uri)) {
            return refuse("The redirect_uri is not the one that the code was sent to.");
        }
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier));
        if !VERIFIER_BYTES.contains(&verifier.len()) || challenge != self.challenge {
            return refuse("The code_verifier does not match the code_challenge.");
        }
        Ok(())
    }
}

impl Issuer {
    pub(crate) fn check_request(&self, request: &AuthorizationRequest) -> Result<ConsentPrompt> {
        let client = Client::of_id(&request.client_id)?;
        let redirect_uri = client.redirect(request.redirect_uri.as_deref())?;
        if request.response_type != "code" {
            return Err(OAuthErrorCode::UnsupportedResponseType.with("response_type must be code."));
        }
        if request.code_challenge_method != "S256"
            || request.code_challenge.len() != CHALLENGE_BYTES
        {
            return Err(OAuthErrorCode::InvalidRequest
                .with("Give a code_challenge with the code_challenge_method S256."));
        }
        self.check_resource(request.resource.as_deref())?;
        let scope = request.scope.as_deref().unwrap_or_default();
        let mut permissions = Permission::ALL.to_vec();
        permissions.retain(|known| scope.split(' ').any(|word| word == known.to_string()));
        if permissions.is_empty() {
            permissions = Permission::ALL.to_vec();
        }
        Ok(ConsentPrompt {
            client_name: client.name,
            redirect_uri,
            permissions,
        })
    }

    /// With no `token`, the operator declines. Gives the address that takes the answer to the
    /// client.
    pub(crate) async fn decide(
        &self,
        operator: Operator,
        request: AuthorizationRequest,
        token: Option<TokenSpec>,
    ) -> contract::Result<Url> {
        let prompt = self.check_request(&request)?;
        let mut details =
            json!({"client": prompt.client_name, "redirect_uri": prompt.redirect_uri});
        let mut answer = prompt.redirect_uri.clone();
        if let Some(token) = token {
            operator.check_new_token(&token)?;
            details["name"] = token.name.as_str().into();
            operator.record("oauth_consent", details).await?;
            let consent = Consent {
                client_id: request.client_id,
                redirect_uri: prompt.redirect_uri,
                challenge: request.code_challenge,
                expires: Time::now().plus(CODE_LIFETIME),
                state: CodeState::Unused(Box::new(PendingToken {
                    operator,
                    spec: token,
                })),
            };
            let code = self.issue_code(consent).await;
            answer.query_pairs_mut().append_pair("code", &code);
        } else {
            operator.record("oauth_decline", details).await?;
            answer
                .query_pairs_mut()
                .append_pair("error", "access_denied");
        }
        answer
            .query_pairs_mut()
            .extend_pairs(request.state.map(|state| ("state", state)))
            .append_pair("iss", &self.url);
        Ok(answer)
    }

    /// Keeps the consent under a new code, and gives that code.
    async fn issue_code(&self, consent: Consent) -> String {
        let code = new_code();
        let mut consents = self.consents.lock().await;
        consents.retain(|_, other| other.expires > Time::now());
        consents.insert(blake3::hash(code.as_bytes()), consent);
        code
    }
}
