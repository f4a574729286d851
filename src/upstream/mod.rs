//! The only code that dials out.

pub(crate) mod comfyui;
pub(crate) mod daemon;
pub(crate) mod graphchan;
pub(crate) mod mcp;
pub(crate) mod model;
mod pinned;
mod retry;
mod service;
pub(crate) mod web;
pub(crate) mod webhook;

use std::error::Error;
use std::sync::Arc;

use futures_util::StreamExt;
pub(crate) use service::Service;
use url::Url;

use crate::config::is_loopback;

const AGENT_NAME: &str = concat!("toolbooth/", env!("CARGO_PKG_VERSION"));

/// The services that the settings can name. One that is not set up refuses each request.
pub(crate) struct Services {
    pub web: Arc<web::Web>,
    pub comfyui: Arc<comfyui::ComfyUi>,
    pub model: Arc<model::Model>,
    pub graphchan: Arc<graphchan::Graphchan>,
    pub mcp_servers: Vec<Arc<mcp::McpServer>>,
}

/// Chooses the cryptography for TLS, in both directions. A program that embeds the daemon may have
/// chosen already.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds in seconds with only a C compiler"
)]
pub(crate) fn install_crypto() {
    drop(rustls::crypto::ring::default_provider().install_default());
}

fn client_builder() -> reqwest::ClientBuilder {
    install_crypto();
    reqwest::Client::builder()
        .user_agent(AGENT_NAME)
        .connect_timeout(std::time::Duration::from_secs(10))
        .redirect(reqwest::redirect::Policy::none())
}

/// A client for one address that the operator named.
pub(crate) fn client_for(url: &Url) -> reqwest::ClientBuilder {
    let mut builder = client_builder();
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    // Loading the system's certificates is slow, and fails where there are none.
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    builder
}

/// The innermost cause, which says what happened without repeating the URL.
pub(crate) fn root_cause(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer in time".to_owned();
    }
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    match causes.last() {
        Some(cause) => cause.to_string(),
        None => "the request failed".to_owned(),
    }
}

#[derive(Default)]
struct LimitedBody {
    bytes: Vec<u8>,
    /// False if the body went on beyond the limit.
    is_whole: bool,
}

async fn read_up_to(response: reqwest::Response, limit: usize) -> reqwest::Result<LimitedBody> {
    let mut chunks = response.bytes_stream();
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk?;
        let room = limit - bytes.len();
        bytes.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok(LimitedBody {
                bytes,
                is_whole: false,
            });
        }
    }
    Ok(LimitedBody {
        bytes,
        is_whole: true,
    })
}
