//! Dynamic client registration (RFC 7591).
//!
//! A client's id spells out its registration, so nothing is stored: strangers cannot fill a table,
//! and no client is ever forgotten. The id needs no signature, since anyone may register anything.
//! Only the operator's consent gives a right.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::error::{OAuthErrorCode, Result};
use super::{GRANT_TYPES, new_code};
use crate::config::is_secure;
use crate::contract::{random_id, text};

const MAX_NAME_BYTES: usize = 100;
const MAX_REDIRECT_URIS: usize = 10;
/// The id goes in a URL.
const MAX_ID_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AuthMethod {
    #[default]
    None,
    ClientSecretPost,
    ClientSecretBasic,
}

/// What a client says of itself. Other fields are ignored.
#[derive(Deserialize, ToSchema)]
pub(crate) struct ClientMetadata {
    /// Each is `https`, or `http` on loopback.
    redirect_uris: Vec<String>,
    client_name: Option<String>,
    token_endpoint_auth_method: Option<AuthMethod>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct RegisteredClient {
    client_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    client_secret: Option<String>,
    /// With a secret, always 0: it does not expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    client_secret_expires_at: Option<u8>,
    client_name: String,
    redirect_uris: Vec<String>,
    token_endpoint_auth_method: AuthMethod,
    grant_types: Vec<&'static str>,
    response_types: Vec<&'static str>,
}

/// Clients keep their ids for good, so this form must stay readable.
#[derive(Serialize, Deserialize)]
pub(super) struct Client {
    #[serde(rename = "n")]
    pub name: String,
    #[serde(rename = "r")]
    redirect_uris: Vec<String>,
    /// Keeps two registrations of one program apart.
    #[serde(rename = "u")]
    nonce: String,
    #[serde(rename = "s", default, skip_serializing_if = "Option::is_none")]
    secret_hash: Option<String>,
}

fn hash_of(secret: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(blake3::hash(secret.as_bytes()).as_bytes())
}

pub(crate) fn register(metadata: ClientMetadata) -> Result<RegisteredClient> {
    let method = metadata.token_endpoint_auth_method.unwrap_or_default();
    let secret = (method != AuthMethod::None).then(new_code);
    let name = metadata.client_name.unwrap_or_default();
    let client = Client {
        name: text::prefix(name.trim(), MAX_NAME_BYTES).to_owned(),
        redirect_uris: metadata.redirect_uris,
        nonce: random_id("c"),
        secret_hash: secret.as_deref().map(hash_of),
    };
    client.check()?;
    let client_id = BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(client).to_string());
    if client_id.len() > MAX_ID_BYTES {
        return Err(OAuthErrorCode::InvalidClientMetadata
            .with("The redirect_uris are too long. Together they may have about 2,800 bytes."));
    }
    Ok(RegisteredClient {
        client_id,
        client_secret_expires_at: secret.is_some().then_some(0),
        client_secret: secret,
        client_name: client.name,
        redirect_uris: client.redirect_uris,
        token_endpoint_auth_method: method,
        grant_types: GRANT_TYPES.to_vec(),
        response_types: vec!["code"],
    })
}

fn parse_redirect(uri: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        url.fragment().is_none() && url.username().is_empty() && url.password().is_none()
    };
    if let Ok(url) = Url::parse(uri)
        && is_secure(&url)
        && is_plain(&url)
    {
        return Ok(url);
    }
    Err(OAuthErrorCode::InvalidRedirectUri.with(format!(
        "The redirect_uri {} must be https, or http on loopback, with no login and no fragment.",
        text::quoted(uri)
    )))
}

/// A program on the person's machine takes whichever port is free (RFC 8252, 7.3).
fn differ_in_loopback_port(registered: &str, asked: &Url) -> bool {
    if asked.scheme() != "http" {
        return false;
    }
    let Ok(registered) = Url::parse(registered) else {
        return false;
    };
    let mut moved = asked.clone();
    if moved.set_port(registered.port()).is_err() {
        return false;
    }
    moved == registered
}

impl Client {
    pub(super) fn of_id(id: &str) -> Result<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(id).unwrap_or_default();
        if id.len() <= MAX_ID_BYTES
            && let Ok(client) = serde_json::from_slice::<Self>(&bytes)
            && client.check().is_ok()
        {
            return Ok(client);
        }
        Err(OAuthErrorCode::InvalidClient
            .with("The client_id is not one that /oauth/register gave. Register again."))
    }

    fn check(&self) -> Result<()> {
        if !(1..=MAX_REDIRECT_URIS).contains(&self.redirect_uris.len()) {
            return Err(OAuthErrorCode::InvalidRedirectUri
                .with(format!("Give 1 to {MAX_REDIRECT_URIS} redirect_uris.")));
        }
        if self.name.len() > MAX_NAME_BYTES {
            return Err(OAuthErrorCode::InvalidClientMetadata.with("The client_name is too long."));
        }
        for uri in &self.redirect_uris {
            parse_redirect(uri)?;
        }
        Ok(())
    }

    pub(super) fn authenticate(&self, secret: Option<&str>) -> Result<()> {
        match &self.secret_hash {
            Some(hash) if *hash != hash_of(secret.unwrap_or_default()) => {
                Err(OAuthErrorCode::InvalidClient.with("The client_secret is missing or wrong."))
            }
            _ => Ok(()),
        }
    }

    /// A client with one address need not name it.
    pub(super) fn redirect(&self, asked: Option<&str>) -> Result<Url> {
        let asked = match (asked, self.redirect_uris.as_slice()) {
            (Some(asked), _) => asked,
            (None, [only]) => only,
            (None, _) => return Err(OAuthErrorCode::InvalidRequest.with("Give a redirect_uri.")),
        };
        let url = parse_redirect(asked)?;
        let mut registered = self.redirect_uris.iter();
        if !registered.any(|uri| uri == asked || differ_in_loopback_port(uri, &url)) {
            return Err(OAuthErrorCode::InvalidRedirectUri.with(format!(
                "The redirect_uri {} is not one that this client registered.",
                text::quoted(asked)
            )));
        }
        Ok(url)
    }
}
