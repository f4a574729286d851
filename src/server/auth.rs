//! Who is asking. The token sets the context, and headers can only narrow it.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};

use super::problem::Result;
use super::{App, Problem};
use crate::contract::{ErrorCode, Token, ToolContext, ToolError};
pub(super) use crate::registry::Operator;
use crate::registry::Patience;

const MAX_LABEL_BYTES: usize = 256;
const MAX_WAIT_SECS: u64 = 3600;

/// The holder of any live token.
pub(crate) struct Bearer(pub Arc<Token>);

/// The holder of any live token, with what its headers say about a call.
#[derive(Clone)]
pub(crate) struct Caller {
    pub context: Arc<ToolContext>,
    pub patience: Patience,
    pub idempotency_key: Option<String>,
}

impl FromRequestParts<App> for Bearer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let refuse = |detail| Problem::from(ErrorCode::Unauthenticated.with(detail));
        let credentials = parts
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, secret) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(|| {
            refuse("Send the header \"Authorization: Bearer TOKEN\". The token is in agent.token, in the daemon's data directory.")
        })?;
        match app.registry.store.tokens.find(secret.trim()) {
            Some(token) if token.is_live() => Ok(Self(token)),
            Some(_) => Err(refuse(
                "This token was revoked or has expired. Ask the operator for a new one.",
            )),
            None => Err(refuse("This token is not known. Ask the operator for one.")),
        }
    }
}

impl FromRequestParts<App> for Operator {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Ok(Self::of(
            &app.registry,
            Bearer::from_request_parts(parts, app).await?.0,
        )?)
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let mut context = ToolContext::of(Bearer::from_request_parts(parts, app).await?.0);
        let headers = &parts.headers;
        context.session =
            label(headers, "x-session-id")?.or(label(headers, "x-openwebui-chat-id")?);
        let open_webui_user = text(headers, "x-openwebui-user-name")?;
        let open_webui_user = open_webui_user
            .map(|name| percent_encoding::percent_decode_str(name).decode_utf8_lossy());
        let open_webui_user = open_webui_user
            .map(|name| crate::contract::text::prefix(&name, MAX_LABEL_BYTES).to_owned());
        context.username = label(headers, "toolbooth-username")?
            .or(open_webui_user)
            .or(context.username);
        context.working_directory =
            text(headers, "toolbooth-working-directory")?.map(str::to_owned);
        context.unattended = match text(headers, "toolbooth-autonomous")?
            .map(str::to_ascii_lowercase)
            .as_deref()
        {
            Some("true" | "1") => true,
            None | Some("false" | "0") => false,
            Some(_) => {
                return Err(Problem::invalid(
                    "Toolbooth-Autonomous must be true or false.",
                ));
            }
        };
        context.allowed_tools = list(headers, "toolbooth-allowed-tools");
        context.disallowed_tools = list(headers, "toolbooth-disallowed-tools").unwrap_or_default();
        // RFC 7240 has a server ignore a preference that it cannot read.
        let wait = list(headers, "prefer")
            .into_iter()
            .flatten()
            .find_map(|preference| {
                let (name, secs) = preference.split(';').next()?.split_once('=')?;
                secs.trim()
                    .trim_matches('"')
                    .parse::<u64>()
                    .ok()
                    .filter(|_| name.trim().eq_ignore_ascii_case("wait"))
            });
        Ok(Self {
            context: Arc::new(context),
            patience: app
                .registry
                .patience(wait.map(|secs| Duration::from_secs(secs.min(MAX_WAIT_SECS)))),
            idempotency_key: label(headers, "idempotency-key")?,
        })
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &'static str) -> Result<Option<&'a str>, ToolError> {
    let value = headers
        .get(name)
        .map(|value| str::from_utf8(value.as_bytes()))
        .transpose();
    Ok(value
        .map_err(|_| ErrorCode::InvalidRequest.with(format!("The header {name} must be UTF-8.")))?
        .filter(|value| !value.is_empty()))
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
    let lines = headers
        .get_all(name)
        .iter()
        .map(|line| String::from_utf8_lossy(line.as_bytes()));
    let items = lines.flat_map(|line| {
        line.split(',')
            .map(|item| item.trim().to_owned())
            .collect::<Vec<_>>()
    });
    headers
        .contains_key(name)
        .then(|| items.filter(|item| !item.is_empty()).collect())
}
