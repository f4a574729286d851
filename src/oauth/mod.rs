//! MCP's authorization, for clients that take no pasted token. It ends in an ordinary agent token.
//!
//! ```text
//! client.rs     the client registers, and gets an id
//! consent.rs    the operator sees its request in the console, and the client gets a code
//! exchange.rs   the client trades the code for an access token and a refresh token
//! ```

mod client;
mod consent;
mod error;
mod exchange;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use blake3::Hash;
pub(crate) use client::{ClientMetadata, RegisteredClient, register};
pub(crate) use consent::{AuthorizationRequest, ConsentPrompt};
pub(crate) use error::{OAuthError, OAuthErrorCode};
pub(crate) use exchange::{ClientCredentials, IssuedTokens, RevocationRequest, TokenRequest};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use self::client::AuthMethod;
use crate::config::OAuthSettings;
use crate::contract::{Permission, random_bytes, text};
use crate::registry::Registry;

const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];

/// The authorization server.
pub(crate) struct Issuer {
    registry: Arc<Registry>,
    /// `server.public_url`, with no `/` at its end.
    url: String,
    access_lifetime: Duration,
    /// By the hash of their code.
    consents: tokio::sync::Mutex<HashMap<Hash, consent::Consent>>,
    /// The refreshes under way, by the hash of their client and their refresh token.
    refreshes: parking_lot::Mutex<HashMap<Hash, exchange::Refresh>>,
}

fn new_code() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>())
}

/// The query with its `?`, escaped anew so that it is safe in a header.
pub(crate) fn escaped_query(query: Option<&str>) -> String {
    let pairs = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    let escaped = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs)
        .finish();
    if escaped.is_empty() {
        return escaped;
    }
    format!("?{escaped}")
}

impl Issuer {
    pub(crate) fn new(settings: &OAuthSettings, registry: Arc<Registry>, url: &str) -> Self {
        Self {
            registry,
            url: url.to_owned(),
            access_lifetime: Duration::from_secs(settings.access_token_secs.get().into()),
            consents: tokio::sync::Mutex::default(),
            refreshes: parking_lot::Mutex::default(),
        }
    }

    /// The `WWW-Authenticate` of a 401 from `/mcp`, which starts a client's sign-in.
    pub(crate) fn challenge(&self, query: Option<&str>) -> String {
        let url = &self.url;
        let query = escaped_query(query);
        format!(
            "Bearer resource_metadata=\"{url}/.well-known/oauth-protected-resource/mcp{query}\""
        )
    }

    /// RFC 9728. A client checks that `resource` is the very URL that it was given, query and all.
    pub(crate) fn resource_metadata(&self, query: Option<&str>) -> Value {
        json!({
            "resource": format!("{}/mcp{}", self.url, escaped_query(query)),
            "resource_name": "toolbooth",
            "authorization_servers": [self.url],
            "scopes_supported": Permission::ALL,
            "bearer_methods_supported": ["header"],
        })
    }

    /// RFC 8414.
    pub(crate) fn server_metadata(&self) -> Value {
        let url = &self.url;
        let methods = [
            AuthMethod::None,
            AuthMethod::ClientSecretPost,
            AuthMethod::ClientSecretBasic,
        ];
        json!({
            "issuer": url,
            "authorization_endpoint": format!("{url}/oauth/authorize"),
            "token_endpoint": format!("{url}/oauth/token"),
            "registration_endpoint": format!("{url}/oauth/register"),
            "revocation_endpoint": format!("{url}/oauth/revoke"),
            "scopes_supported": Permission::ALL,
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": GRANT_TYPES,
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": methods,
            "revocation_endpoint_auth_methods_supported": methods,
            "authorization_response_iss_parameter_supported": true,
        })
    }

    /// The daemon is the only resource, so a request that names none means it.
    fn check_resource(&self, resource: Option<&str>) -> error::Result<()> {
        let Some(resource) = resource else {
            return Ok(());
        };
        let is_own = Url::parse(resource).is_ok_and(|mut url| {
            url.set_query(None);
            let below = url.as_str().strip_prefix(&self.url);
            matches!(below, Some("" | "/" | "/mcp" | "/mcp/"))
        });
        if !is_own {
            return Err(OAuthErrorCode::InvalidTarget.with(format!(
                "The resource {} is not this server's, which is {}/mcp.",
                text::quoted(resource),
                self.url
            )));
        }
        Ok(())
    }
}
