//! `/v1/consents`: the operator's side of OAuth.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::oauth::Enabled;
use super::tokens::NewToken;
use crate::contract::ToolError;
use crate::oauth::{AuthorizationRequest, ConsentPrompt};
use crate::server::App;
use crate::server::auth::Operator;
use crate::server::extract::{JsonBody, Query};
use crate::server::problem::Result;

/// Show who asks for a token
///
/// For the operator. It takes the query that the client sent to `/oauth/authorize`.
#[utoipa::path(get, path = "/v1/consents/prompt", tag = "oauth", params(AuthorizationRequest),
    responses((status = OK, description = "What to decide on", body = ConsentPrompt)))]
pub(crate) async fn get_consent_prompt(
    _: Operator,
    Enabled(oauth): Enabled,
    Query(request): Query<AuthorizationRequest>,
) -> Result<Json<ConsentPrompt>> {
    let prompt = oauth.issuer.check_request(&request);
    Ok(Json(prompt.map_err(ToolError::from)?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConsentDecision {
    request: AuthorizationRequest,
    /// The agent token that the client gets. Without it, the client is declined.
    token: Option<NewToken>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ConsentAnswer {
    /// Where to send the browser. Its code works once, within five minutes.
    redirect_to: String,
}

/// Let an OAuth client have a token, or decline
///
/// For the operator.
#[utoipa::path(post, path = "/v1/consents", tag = "oauth", request_body = ConsentDecision,
    responses((status = OK, description = "Decided", body = ConsentAnswer)))]
pub(crate) async fn decide_consent(
    State(app): State<App>,
    operator: Operator,
    Enabled(oauth): Enabled,
    JsonBody(decision): JsonBody<ConsentDecision>,
) -> Result<Json<ConsentAnswer>> {
    let token = match decision.token {
        Some(new) => Some(new.into_spec(&app, &operator).await?),
        None => None,
    };
    let answer = oauth
        .issuer
        .decide(operator, decision.request, token)
        .await?;
    Ok(Json(ConsentAnswer {
        redirect_to: answer.into(),
    }))
}
