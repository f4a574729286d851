//! The request that `http_fetch` sends: checking its parts, and naming its effects.

use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::contract::{Effect, ErrorCode, Plan, Result, text};
use crate::upstream::web::{Request, host_of};

const MAX_HEADERS: usize = 100;

/// These steer the connection itself, which is the daemon's business.
const OWN_HEADERS: [&str; 6] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "accept-encoding",
];

/// Many servers take the method from one of these, in place of the request's own.
const METHOD_OVERRIDES: [&str; 3] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
];

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Verb {
    #[default]
    Get,
    Head,
    Post,
    Put,
    Patch,
    Delete,
    Options,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Header {
    name: String,
    value: String,
}

impl From<Verb> for Method {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::Get => Self::GET,
            Verb::Head => Self::HEAD,
            Verb::Post => Self::POST,
            Verb::Put => Self::PUT,
            Verb::Patch => Self::PATCH,
            Verb::Delete => Self::DELETE,
            Verb::Options => Self::OPTIONS,
        }
    }
}

pub(super) fn build(
    url: &str,
    verb: Verb,
    headers: Vec<Header>,
    body: Option<String>,
) -> Result<Request> {
    let url = parse_url(url)?;
    let mut headers = parse_headers(headers)?;
    let body = body.filter(|body| !body.is_empty());
    if body.as_deref().is_some_and(is_json) {
        headers
            .entry(CONTENT_TYPE)
            .or_insert(HeaderValue::from_static("application/json"));
    }
    Ok(Request {
        method: verb.into(),
        url,
        headers,
        body,
        jobs: Vec::new(),
    })
}

fn parse_url(url: &str) -> Result<Url> {
    match Url::parse(url) {
        Ok(parsed) if matches!(parsed.scheme(), "http" | "https") => Ok(parsed),
        _ => Err(ErrorCode::InvalidArguments.with(format!(
            "url must start with http:// or https://, and {} does not.",
            text::quoted(url)
        ))),
    }
}

fn parse_headers(given: Vec<Header>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for Header { name, value } in given {
        let refuse = |cause: &str| {
            ErrorCode::InvalidArguments.with(format!("The header {} {cause}.", text::quoted(&name)))
        };
        let malformed =
            || refuse("holds a line break or another character that no header may. Remove it");
        let key = HeaderName::try_from(name.trim()).map_err(|_| malformed())?;
        let value = HeaderValue::try_from(value).map_err(|_| malformed())?;
        if OWN_HEADERS.contains(&key.as_str()) || headers.len() >= MAX_HEADERS {
            return Err(refuse(
                "is set by the daemon, or is past the limit of 100. Leave it out",
            ));
        }
        headers.append(key, value);
    }
    Ok(headers)
}

fn is_json(body: &str) -> bool {
    body.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(body).is_ok()
}

/// Has an effect for the request's own method, and for each that a header may put in its place.
pub(super) fn plan(request: &Request) -> Plan<()> {
    let mut methods = vec![request.method.to_string()];
    for name in METHOD_OVERRIDES {
        for value in request.headers.get_all(name) {
            let method = String::from_utf8_lossy(value.as_bytes());
            methods.push(method.trim().to_uppercase());
        }
    }
    let mut plan = Plan::new(());
    for method in methods {
        let is_safe = method.parse().is_ok_and(|method: Method| method.is_safe());
        let action = format!("Send a {method} request");
        plan = plan.effect(Effect::Network {
            host: host_of(&request.url),
            method: Some(method),
        });
        if !is_safe {
            plan = plan.acts(action).open_ended();
        }
    }
    plan
}
