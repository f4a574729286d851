//! `/v1/media`

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use tower_http::services::ServeFile;

use crate::contract::{ErrorCode, Time, Token, ToolError};
use crate::server::extract::Segment;
use crate::server::problem::Result;
use crate::server::{App, disposition};

/// Opened as a page, no published file runs script.
const STRICT_POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:";
/// A browser's own player needs the origin to load what it plays.
const PLAYER_POLICY: &str = "sandbox allow-same-origin; default-src 'none'; \
                             style-src 'unsafe-inline'; img-src 'self'; media-src 'self'";

/// Fetch a published file
///
/// The link is the only credential, so it works in an `<img>` or `<video>` tag. It gives the file as it was when it was
/// published, takes range requests, and ends with its token or after `media.link_ttl_secs`.
#[utoipa::path(
    get,
    path = "/v1/media/{id}/{name}",
    tag = "tools",
    security(()),
    params(
        ("id" = String, Path),
        ("name" = String, Path, description = "The file's name, which a download gets"),
    ),
    responses(
        (status = OK, description = "The file", content_type = "*/*"),
        (status = PARTIAL_CONTENT, description = "A range of it", content_type = "*/*"),
    ),
)]
pub(crate) async fn get_named_media(
    State(app): State<App>,
    Segment((id, name)): Segment<(String, String)>,
    request: Request,
) -> Result<Response> {
    serve(&app, &id, Some(&name), request).await
}

/// Fetch a published file by a link with no name
///
/// For links that an earlier version gave.
#[utoipa::path(
    get,
    path = "/v1/media/{id}",
    tag = "tools",
    security(()),
    params(("id" = String, Path)),
    responses(
        (status = OK, description = "The file", content_type = "*/*"),
        (status = PARTIAL_CONTENT, description = "A range of it", content_type = "*/*"),
    ),
)]
pub(crate) async fn get_media(
    State(app): State<App>,
    Segment(id): Segment,
    request: Request,
) -> Result<Response> {
    serve(&app, &id, None, request).await
}

async fn serve(app: &App, id: &str, name: Option<&str>, request: Request) -> Result<Response> {
    let store = &app.registry.store;
    let gone =
        || ErrorCode::NotFound.with("This link is wrong or has expired. Publish the file again.");
    let live = store.tokens.identities_at(Time::now());
    let (file, _) = store
        .media
        .find(id, name)
        .filter(|(_, owner)| Token::is_among(owner, &live))
        .ok_or_else(gone)?;
    let failed = |error: std::io::Error| {
        if error.kind() == std::io::ErrorKind::NotFound {
            gone()
        } else {
            ToolError::internal(error)
        }
    };
    let mut response = ServeFile::new(file)
        .try_call(request)
        .await
        .map_err(failed)?
        .map(Body::new);
    set_headers(response.headers_mut(), id, name);
    Ok(response)
}

fn set_headers(headers: &mut HeaderMap, id: &str, name: Option<&str>) {
    let policy = if id.ends_with(".svg") || id.ends_with(".bin") {
        STRICT_POLICY
    } else {
        PLAYER_POLICY
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::CACHE_CONTROL, "private, max-age=300"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    let kind = if id.ends_with(".bin") {
        "attachment"
    } else {
        "inline"
    };
    let disposition = match name {
        Some(name) => disposition::named(kind, name),
        None => HeaderValue::from_static(kind),
    };
    headers.insert(header::CONTENT_DISPOSITION, disposition);
}
