//! `/oauth/...` and `/.well-known/oauth-*`, which anyone may call.

use std::num::NonZeroU32;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, RawQuery, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::contract::{ErrorCode, text};
use crate::oauth::{
    self, AuthorizationRequest, ClientCredentials, ClientMetadata, IssuedTokens, Issuer,
    OAuthError, OAuthErrorCode, RegisteredClient, RevocationRequest, TokenRequest,
};
use crate::server::extract::{parse_json, read_body};
use crate::server::{App, Problem, auth};

/// Of a body or a query.
const MAX_REQUEST_BYTES: usize = 16 << 10;
const REQUESTS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(120).expect("it is not zero");

type Result<T> = std::result::Result<T, OAuthError>;

/// The server, with a limit for each open route. Strangers have no name, so all of them share it.
pub(crate) struct OAuth {
    pub(in crate::server) issuer: Arc<Issuer>,
    registrations: Limit,
    authorizations: Limit,
    /// Only refusals count, so that a flood cannot keep a connected client from refreshing.
    refused_exchanges: Limit,
    revocations: Limit,
}

struct Limit(DefaultDirectRateLimiter);

impl Limit {
    fn new() -> Self {
        Self(RateLimiter::direct(Quota::per_minute(REQUESTS_PER_MINUTE)))
    }

    fn admit(&self) -> Result<()> {
        self.0.check().map_err(|_| {
            OAuthErrorCode::SlowDown.with(format!(
                "This route takes {REQUESTS_PER_MINUTE} such requests a minute. Try again in a \
                 moment."
            ))
        })
    }
}

impl OAuth {
    pub(in crate::server) fn new(issuer: Issuer) -> Self {
        Self {
            issuer: Arc::new(issuer),
            registrations: Limit::new(),
            authorizations: Limit::new(),
            refused_exchanges: Limit::new(),
            revocations: Limit::new(),
        }
    }
}

/// Refuses the request unless `oauth.enabled` is set.
pub(crate) struct Enabled(pub Arc<OAuth>);

impl FromRequestParts<App> for Enabled {
    type Rejection = Problem;

    async fn from_request_parts(_: &mut Parts, app: &App) -> std::result::Result<Self, Problem> {
        let off = || ErrorCode::NotFound.with("OAuth is off. The operator can set oauth.enabled.");
        Ok(Self(app.oauth.clone().ok_or_else(off)?))
    }
}

impl IntoResponse for OAuthError {
    fn into_response(self) -> Response {
        let body = Json(&self);
        match self.error {
            OAuthErrorCode::InvalidClient => (StatusCode::UNAUTHORIZED, body).into_response(),
            OAuthErrorCode::SlowDown => {
                let pause = [(header::RETRY_AFTER, "1")];
                (StatusCode::TOO_MANY_REQUESTS, pause, body).into_response()
            }
            OAuthErrorCode::TemporarilyUnavailable => {
                (StatusCode::SERVICE_UNAVAILABLE, body).into_response()
            }
            _ => (StatusCode::BAD_REQUEST, body).into_response(),
        }
    }
}

/// Tells a client that `/mcp` has refused where to sign in.
pub(in crate::server) fn with_challenge(
    app: &App,
    query: Option<&str>,
    refusal: Problem,
) -> Response {
    let mut response = refusal.into_response();
    if let Some(oauth) = &app.oauth
        && response.status() == StatusCode::UNAUTHORIZED
        && let Ok(challenge) = HeaderValue::try_from(oauth.issuer.challenge(query))
    {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}

fn parse_form<T: DeserializeOwned>(form: &[u8]) -> Result<T> {
    if form.len() > MAX_REQUEST_BYTES {
        let limit = MAX_REQUEST_BYTES >> 10;
        return Err(OAuthErrorCode::InvalidRequest.with(format!("The request is over {limit} KB.")));
    }
    serde_urlencoded::from_bytes(form).map_err(|error| {
        let cause = error.to_string();
        let cause = text::shortened(&cause, 200);
        OAuthErrorCode::InvalidRequest.with(format!("The form or the query is wrong: {cause}."))
    })
}

async fn read_request(body: Body) -> Result<Vec<u8>> {
    let bytes = read_body(body, MAX_REQUEST_BYTES).await;
    bytes.map_err(|error| OAuthErrorCode::InvalidRequest.with(error.detail))
}

/// Ids and secrets have no character that would be escaped here.
fn basic_credentials(headers: &HeaderMap) -> Option<ClientCredentials> {
    let encoded = auth::credentials(headers, "basic")?;
    let login = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (id, secret) = login.split_once(':')?;
    Some(ClientCredentials {
        client_id: Some(id.to_owned()),
        client_secret: Some(secret.to_owned()),
    })
}

/// Name the authorization server of `/mcp`
///
/// RFC 9728. It is also served with `/mcp` after it. All OAuth routes need `oauth.enabled`.
#[utoipa::path(get, path = "/.well-known/oauth-protected-resource", tag = "oauth", security(()),
    responses((status = OK, description = "The metadata", body = Object)))]
pub(crate) async fn describe_resource(
    Enabled(oauth): Enabled,
    RawQuery(query): RawQuery,
) -> Json<Value> {
    Json(oauth.issuer.resource_metadata(query.as_deref()))
}

/// Describe the authorization server
///
/// RFC 8414.
#[utoipa::path(get, path = "/.well-known/oauth-authorization-server", tag = "oauth", security(()),
    responses((status = OK, description = "The metadata", body = Object)))]
pub(crate) async fn describe_authorization_server(Enabled(oauth): Enabled) -> Json<Value> {
    Json(oauth.issuer.server_metadata())
}

/// Register an OAuth client
///
/// RFC 7591. It gives no right, and nothing is stored.
#[utoipa::path(
    post,
    path = "/oauth/register",
    tag = "oauth",
    security(()),
    request_body = ClientMetadata,
    responses(
        (status = CREATED, description = "Registered", body = RegisteredClient),
        (status = BAD_REQUEST, description = "Refused", body = OAuthError),
    ),
)]
pub(crate) async fn register_client(
    Enabled(oauth): Enabled,
    body: Body,
) -> Result<(StatusCode, Json<RegisteredClient>)> {
    oauth.registrations.admit()?;
    let metadata = parse_json(read_request(body).await?).await;
    let metadata =
        metadata.map_err(|error| OAuthErrorCode::InvalidClientMetadata.with(error.detail))?;
    Ok((StatusCode::CREATED, Json(oauth::register(metadata)?)))
}

/// Ask for the operator's consent
///
/// For the person's browser. A faulty request is never sent back to its `redirect_uri`, which anyone can register.
#[utoipa::path(
    get,
    path = "/oauth/authorize",
    tag = "oauth",
    security(()),
    params(AuthorizationRequest),
    responses(
        (status = SEE_OTHER, description = "To the console, where the operator decides"),
        (status = BAD_REQUEST, description = "Refused", body = OAuthError),
    ),
)]
pub(crate) async fn authorize(
    State(app): State<App>,
    Enabled(oauth): Enabled,
    RawQuery(query): RawQuery,
) -> Result<Redirect> {
    oauth.authorizations.admit()?;
    let query = query.unwrap_or_default();
    oauth.issuer.check_request(&parse_form(query.as_bytes())?)?;
    let query = oauth::escaped_query(Some(&query));
    let consent_page = format!("{}/#authorize{query}", app.public_url);
    Ok(Redirect::to(&consent_page))
}

/// Trade a code or a refresh token
///
/// Each works once, and a second use revokes the token.
#[utoipa::path(
    post,
    path = "/oauth/token",
    tag = "oauth",
    security(()),
    request_body(content = TokenRequest, content_type = "application/x-www-form-urlencoded"),
    responses(
        (status = OK, description = "The tokens", body = IssuedTokens),
        (status = BAD_REQUEST, description = "Refused", body = OAuthError),
    ),
)]
pub(crate) async fn exchange_token(
    Enabled(oauth): Enabled,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<IssuedTokens>> {
    let exchange = async {
        let mut request: TokenRequest = parse_form(&read_request(body).await?)?;
        if let Some(credentials) = basic_credentials(&headers) {
            request.client = credentials;
        }
        oauth.issuer.exchange(request).await
    };
    let issued = exchange.await;
    if issued.is_err() {
        oauth.refused_exchanges.admit()?;
    }
    issued.map(Json)
}

/// Give up a token
///
/// RFC 7009.
#[utoipa::path(
    post,
    path = "/oauth/revoke",
    tag = "oauth",
    security(()),
    request_body(content = RevocationRequest, content_type = "application/x-www-form-urlencoded"),
    responses(
        (status = OK, description = "It is revoked, or was not known"),
        (status = BAD_REQUEST, description = "Refused", body = OAuthError),
    ),
)]
pub(crate) async fn give_up_token(Enabled(oauth): Enabled, body: Body) -> Result<()> {
    oauth.revocations.admit()?;
    let request = parse_form(&read_request(body).await?)?;
    oauth.issuer.revoke(request).await
}
