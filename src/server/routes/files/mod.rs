//! `/v1/files`

mod download;
mod upload;

pub(crate) use self::download::*;
pub(crate) use self::upload::*;
use axum::http::{HeaderMap, HeaderName};

/// As the router needs it. The OpenAPI document has no `*`.
pub(in crate::server) const ROUTE: &str = "/v1/files/{*path}";

fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
