//! Who is asking. The token sets the context, and headers can only narrow it.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, header};

use super::problem::Result;
use super::{App, Problem};
use crate::contract::text::prefix;
use crate::contract::{ErrorCode, Token, ToolContext, ToolError, UserName};
pub(super) use crate::registry::Operator;
use crate::registry::Patience;

const MAX_LABEL_BYTES: usize = 256;
const MAX_WAIT_SECS: u64 = 3600;

/// As Open WebUI's terminal connection and its tool servers send it.
const USER_ID_HEADERS: [&str; 2] = ["x-user-id", "x-openwebui-user-id"];

/// The holder of any live token. With `per_user`, it is the token of the request's user.
pub(crate) struct Bearer(pub Arc<Token>);

/// For what describes the tools, and holds nothing of any user. Open WebUI asks for it with no user
/// id.
pub(crate) struct AnyUser(pub ToolContext);

/// The holder of any live token, with what its headers say about a call.
#[derive(Clone)]
pub(crate) struct Caller {
    pub context: Arc<ToolContext>,
    pub patience: Patience,
    pub idempotency_key: Option<String>,
}

/// The live token that has this secret.
pub(super) fn token_with(app: &App, secret: &str) -> Result<Arc<Token>, ToolError> {
    let detail = match app.registry.store.tokens.find(secret.trim()) {
        Some(token) if token.is_live() => return Ok(token),
        Some(_) => "This token was revoked or has expired. Ask the operator for a new one.",
        None => "This token is not known. Ask the operator for one.",
    };
    Err(ErrorCode::Unauthenticated.with(detail))
}

/// What the `Authorization` header holds, if it has this scheme.
pub(super) fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let value = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (named, credentials) = value.split_once(' ')?;
    named.eq_ignore_ascii_case(scheme).then_some(credentials)
}

fn presented_token(app: &App, headers: &HeaderMap) -> Result<Arc<Token>, ToolError> {
    match credentials(headers, "bearer") {
        Some(secret) => token_with(app, secret),
        None => Err(ErrorCode::Unauthenticated.with(
            "Send the header \"Authorization: Bearer TOKEN\". \
             The token is in agent.token, in the daemon's data directory.",
        )),
    }
}

/// `None` unless the headers name exactly one user.
fn named_user(headers: &HeaderMap) -> Option<UserName> {
    let values = USER_ID_HEADERS
        .iter()
        .flat_map(|name| headers.get_all(*name));
    let mut ids = values.filter(|id| !id.is_empty());
    let first = ids.next()?;
    ids.all(|other| other == first)
        .then(|| UserName::of_id(first.as_bytes()))
}

/// The token that the request acts by: `token` itself or, with `per_user`, that of its user.
pub(super) fn acting_token(
    token: Arc<Token>,
    headers: &HeaderMap,
) -> Result<Arc<Token>, ToolError> {
    if !token.scope.per_user {
        return Ok(token);
    }
    let user = named_user(headers).ok_or_else(|| {
        ErrorCode::InvalidRequest.with(
            "This token is per_user, so each request needs one user id, in X-User-Id or \
             X-OpenWebUI-User-Id. In Open WebUI, the admin must add the connection, and a plain \
             tool server needs ENABLE_FORWARD_USER_INFO_HEADERS=true.",
        )
    })?;
    token.for_user(user)
}

impl FromRequestParts<App> for Bearer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let token = presented_token(app, &parts.headers)?;
        Ok(Self(acting_token(token, &parts.headers)?))
    }
}

impl FromRequestParts<App> for Operator {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let token = presented_token(app, &parts.headers)?;
        Ok(Self::of(&app.registry, token)?)
    }
}

impl FromRequestParts<App> for AnyUser {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let token = presented_token(app, &parts.headers)?;
        let caller = Caller::with_headers(app, token, &parts.headers)?;
        Ok(Self(Arc::unwrap_or_clone(caller.context)))
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Bearer(token) = Bearer::from_request_parts(parts, app).await?;
        Ok(Self::with_headers(app, token, &parts.headers)?)
    }
}

impl Caller {
    pub(super) fn with_headers(
        app: &App,
        token: Arc<Token>,
        headers: &HeaderMap,
    ) -> Result<Self, ToolError> {
        let mut context = ToolContext::of(token);
        let mut wait = None;
        let mut idempotency_key = None;
        // Most requests have none of these headers, and one pass over the names shows that.
        if headers.keys().any(describes_call) {
            narrow(&mut context, headers)?;
            wait = preferred_wait(headers);
            idempotency_key = label(headers, "idempotency-key")?;
        }
        Ok(Self {
            context: Arc::new(context),
            patience: app.registry.patience(wait),
            idempotency_key,
        })
    }
}

/// Must be true for each header that [`Caller::with_headers`] reads.
fn describes_call(name: &HeaderName) -> bool {
    let starts = ["x-", "toolbooth-", "prefer", "idempotency-key"];
    starts.iter().any(|start| name.as_str().starts_with(start))
}

fn narrow(context: &mut ToolContext, headers: &HeaderMap) -> Result<(), ToolError> {
    let session = label(headers, "x-session-id")?;
    context.session = session.or(label(headers, "x-openwebui-chat-id")?);
    let open_webui_user = open_webui_username(headers)?;
    let username = label(headers, "toolbooth-username")?;
    if username.is_none() {
        context.user = named_user(headers);
    }
    context.username = username.or(open_webui_user).or(context.username.take());
    context.working_directory = text(headers, "toolbooth-working-directory")?.map(str::to_owned);
    context.unattended = is_unattended(headers)?;
    context.allowed_tools = list(headers, "toolbooth-allowed-tools");
    context.disallowed_tools = list(headers, "toolbooth-disallowed-tools").unwrap_or_default();
    Ok(())
}

fn open_webui_username(headers: &HeaderMap) -> Result<Option<String>, ToolError> {
    let Some(encoded) = text(headers, "x-openwebui-user-name")? else {
        return Ok(None);
    };
    let name = percent_encoding::percent_decode_str(encoded).decode_utf8_lossy();
    Ok(Some(prefix(&name, MAX_LABEL_BYTES).to_owned()))
}

fn is_unattended(headers: &HeaderMap) -> Result<bool, ToolError> {
    let value = text(headers, "toolbooth-autonomous")?.map(str::to_ascii_lowercase);
    match value.as_deref() {
        Some("true" | "1") => Ok(true),
        None | Some("false" | "0") => Ok(false),
        Some(_) => {
            Err(ErrorCode::InvalidRequest.with("Toolbooth-Autonomous must be true or false."))
        }
    }
}

/// RFC 7240 has a server ignore a preference that it cannot read.
fn preferred_wait(headers: &HeaderMap) -> Option<Duration> {
    list(headers, "prefer")?.iter().find_map(|preference| {
        let (name, secs) = preference.split(';').next()?.split_once('=')?;
        if !name.trim().eq_ignore_ascii_case("wait") {
            return None;
        }
        let secs: u64 = secs.trim().trim_matches('"').parse().ok()?;
        Some(Duration::from_secs(secs.min(MAX_WAIT_SECS)))
    })
}

fn text<'a>(headers: &'a HeaderMap, name: &'static str) -> Result<Option<&'a str>, ToolError> {
    let Some(value) = headers.get(name) else {
        return Ok(None);
    };
    match str::from_utf8(value.as_bytes()) {
        Ok("") => Ok(None),
        Ok(value) => Ok(Some(value)),
        Err(_) => Err(ErrorCode::InvalidRequest.with(format!("The header {name} must be UTF-8."))),
    }
}

fn label(headers: &HeaderMap, name: &'static str) -> Result<Option<String>, ToolError> {
    match text(headers, name)? {
        Some(long) if long.len() > MAX_LABEL_BYTES => Err(ErrorCode::InvalidRequest.with(format!(
            "The header {name} may have {MAX_LABEL_BYTES} bytes at most."
        ))),
        label => Ok(label.map(str::to_owned)),
    }
}

/// A comma list, which may be spread over several lines. An empty header is an empty list.
fn list(headers: &HeaderMap, name: &'static str) -> Option<Vec<String>> {
    if !headers.contains_key(name) {
        return None;
    }
    let mut items = Vec::new();
    for line in headers.get_all(name) {
        let line = String::from_utf8_lossy(line.as_bytes());
        let in_line = line.split(',').map(str::trim);
        items.extend(in_line.filter(|item| !item.is_empty()).map(str::to_owned));
    }
    Some(items)
}
