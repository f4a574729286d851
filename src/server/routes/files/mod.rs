//! `/v1/files`

mod body;
mod download;
mod upload;

use axum::http::{HeaderMap, HeaderName, header};

pub(crate) use self::download::*;
pub(crate) use self::upload::*;
use crate::contract::{ErrorCode, Result};

/// As the router needs it. The OpenAPI document has no `*`.
pub(in crate::server) const ROUTE: &str = "/v1/files/{*path}";

fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// What `If-Match` asks for: the version in one `ETag`, or `*` for any.
fn required_version(headers: &HeaderMap) -> Result<Option<&str>> {
    let Some(value) = headers.get(header::IF_MATCH) else {
        return Ok(None);
    };
    let tag = value.to_str().unwrap_or_default();
    let version = tag.trim_start_matches("W/").trim_matches('"');
    if version.is_empty() || version.contains(',') {
        return Err(ErrorCode::InvalidRequest.with("If-Match must be one ETag, or *."));
    }
    Ok(Some(version))
}
