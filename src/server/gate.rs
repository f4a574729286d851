//! The Host and Origin checks, and CORS. They keep other web pages from using a browser to reach
//! the daemon.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, header};
use axum::response::{IntoResponse, Response};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use url::Url;

use super::{CALL_ID_HEADER, Problem};
use crate::config::ServerSettings;
use crate::contract::{ErrorCode, Result, text};

pub(super) struct Gate {
    /// `None` accepts any.
    hosts: Option<Vec<String>>,
    origins: Vec<String>,
}

impl Gate {
    pub(super) fn new(settings: &ServerSettings) -> Self {
        let public_host = settings
            .public_url
            .iter()
            .filter_map(|url| url.0.host_str());
        let hosts = settings
            .allowed_hosts
            .iter()
            .map(String::as_str)
            .chain(public_host)
            .map(str::to_ascii_lowercase);
        let is_checked = settings.listen.ip().is_loopback() || !settings.allowed_hosts.is_empty();
        let origins = settings
            .allowed_origins
            .iter()
            .chain(&settings.public_url)
            .map(|url| url.0.origin().ascii_serialization());
        Self {
            hosts: is_checked.then(|| hosts.collect()),
            origins: origins.collect(),
        }
    }

    fn lists_origin(&self, origin: &HeaderValue) -> bool {
        self.origins.iter().any(|listed| origin == listed)
    }

    pub(super) fn cors(self: &Arc<Self>) -> CorsLayer {
        let gate = Arc::clone(self);
        CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(move |origin, _| {
                gate.lists_origin(origin)
            }))
            .allow_methods([
                Method::GET,
                Method::POST,
                Method::PUT,
                Method::PATCH,
                Method::DELETE,
            ])
            .allow_headers(AllowHeaders::mirror_request())
            .allow_private_network(true)
            .expose_headers([
                header::RETRY_AFTER,
                header::WWW_AUTHENTICATE,
                header::CONTENT_DISPOSITION,
                header::CONTENT_RANGE,
                header::ETAG,
                CALL_ID_HEADER,
            ])
            .max_age(Duration::from_secs(600))
    }

    /// The reply to a request that may not come in.
    pub(super) fn refusal(&self, request: &Request) -> Option<Response> {
        let refusal = self.check(request).err()?;
        // A browser hides this reply from the page, so the log is the only place that says why.
        tracing::info!(reason = refusal.detail, "refused a request");
        let mut response = Problem::from(refusal).into_response();
        if let Some(origin) = request.headers().get(header::ORIGIN)
            && self.lists_origin(origin)
        {
            response
                .headers_mut()
                .insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        }
        Some(response)
    }

    fn check(&self, request: &Request) -> Result<()> {
        let host = host_of(request);
        self.check_host(&host)?;
        // A link is its own credential, and Open WebUI's Download button fetches it from the page.
        if is_media_link(request) {
            return Ok(());
        }
        match request.headers().get(header::ORIGIN) {
            Some(origin) => self.check_origin(origin, &host),
            None => Ok(()),
        }
    }

    fn check_host(&self, host: &str) -> Result<()> {
        let Some(listed) = &self.hosts else {
            return Ok(());
        };
        let authority = host.parse::<Authority>();
        let name = match &authority {
            Ok(authority) if !host.contains('@') => authority.host(),
            _ => "",
        };
        if is_loopback(name) || listed.iter().any(|listed| listed == name || listed == host) {
            return Ok(());
        }
        let host = text::quoted(host);
        Err(ErrorCode::Forbidden.with(format!(
            "The Host {host} is not accepted. The operator can add it to server.allowed_hosts."
        )))
    }

    /// An origin passes if the settings list it, or if it is a page of `host` itself.
    fn check_origin(&self, origin: &HeaderValue, host: &str) -> Result<()> {
        if self.lists_origin(origin) {
            return Ok(());
        }
        let origin = String::from_utf8_lossy(origin.as_bytes());
        if let Ok(url) = Url::parse(&origin)
            && matches!(url.scheme(), "http" | "https")
            && url.authority() == host
        {
            return Ok(());
        }
        let origin = text::quoted(&origin);
        Err(ErrorCode::Forbidden.with(format!(
            "The Origin {origin} is not accepted. \
             The operator can add it to server.allowed_origins."
        )))
    }
}

/// In lower case, with its port. Empty if the request names none.
fn host_of(request: &Request) -> String {
    let header = request.headers().get(header::HOST);
    let in_header = header.and_then(|host| host.to_str().ok());
    // HTTP/2 carries the host in the URI.
    let in_uri = request.uri().authority().map(Authority::as_str);
    let host = in_header.or(in_uri).unwrap_or_default();
    host.to_ascii_lowercase()
}

fn is_loopback(name: &str) -> bool {
    let address = name.trim_matches(['[', ']']);
    name == "localhost" || address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn is_media_link(request: &Request) -> bool {
    request.method().is_safe() && request.uri().path().starts_with("/v1/media/")
}
