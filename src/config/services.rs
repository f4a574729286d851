//! The settings that name other programs and services.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderValue, InvalidHeaderValue};
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::EnvSetting;
use super::values::{HttpUrl, positive};
use crate::contract::{Approval, Permission};

/// A program of the operator's, which runs outside the sandbox.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "a shell line, or a list of a program and its arguments"
)]
pub(crate) enum HostCommand {
    Line(String),
    Argv(Vec<String>),
}

impl HostCommand {
    /// The program, and its arguments.
    pub(crate) fn parts(&self) -> (&str, Vec<&str>) {
        match self {
            Self::Line(line) => ("/bin/sh", vec!["-c", line]),
            Self::Argv(argv) => (
                argv.first().map_or("", String::as_str),
                argv.iter().skip(1).map(String::as_str).collect(),
            ),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DesktopSettings {
    pub open: bool,
    pub screen: bool,
    pub camera: bool,
    pub screen_command: Option<HostCommand>,
    pub camera_command: Option<HostCommand>,
    pub output_dir: String,
}

impl Default for DesktopSettings {
    fn default() -> Self {
        Self {
            open: false,
            screen: false,
            camera: false,
            screen_command: None,
            camera_command: None,
            output_dir: "captures".to_owned(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ComfyuiSettings {
    pub url: Option<HttpUrl>,
    pub authorization_env: Option<String>,
    pub api_key_env: Option<String>,
    pub user: Option<HeaderText>,
    pub workflows_dir: Option<PathBuf>,
    pub output_dir: String,
}

impl Default for ComfyuiSettings {
    fn default() -> Self {
        Self {
            url: None,
            authorization_env: None,
            api_key_env: None,
            user: None,
            workflows_dir: None,
            output_dir: "generated".to_owned(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ModelSettings {
    pub url: Option<HttpUrl>,
    pub name: String,
    pub api_key_env: Option<String>,
    pub vision_name: Option<String>,
    pub max_tokens: Option<NonZeroU32>,
    pub extra_body: ExtraBody,
    pub timeout_secs: NonZeroU32,
}

impl Default for ModelSettings {
    fn default() -> Self {
        Self {
            url: None,
            name: String::new(),
            api_key_env: None,
            vision_name: None,
            max_tokens: None,
            extra_body: ExtraBody::default(),
            timeout_secs: positive(900),
        }
    }
}

/// Fields that are added to each request to the model.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(crate) struct ExtraBody(pub Map<String, Value>);

impl TryFrom<Map<String, Value>> for ExtraBody {
    type Error = String;

    fn try_from(fields: Map<String, Value>) -> Result<Self, String> {
        for own in ["model", "messages", "tools", "stream"] {
            if fields.contains_key(own) {
                return Err(format!(
                    "extra_body cannot have {own}, which toolbooth sets"
                ));
            }
        }
        Ok(Self(fields))
    }
}

/// What `approvals.notify_url` leads to.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NotifyService {
    /// A program that reads toolbooth's own notice.
    #[default]
    Json,
    Slack,
    Discord,
    Mattermost,
    Gotify,
    Ntfy,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GraphchanSettings {
    pub url: Option<HttpUrl>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct McpServerSettings {
    pub name: String,
    pub command: Option<HostCommand>,
    #[serde(default)]
    pub args: Vec<String>,
    pub env: Option<EnvSetting>,
    pub url: Option<HttpUrl>,
    pub authorization_env: Option<String>,
    pub permissions: Option<Vec<Permission>>,
    pub approval: Option<Approval>,
    pub timeout_secs: Option<NonZeroU32>,
}

/// A setting that is sent in an HTTP header.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct HeaderText(pub HeaderValue);

impl TryFrom<String> for HeaderText {
    type Error = InvalidHeaderValue;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.try_into().map(Self)
    }
}

/// A host and a port, as a URL spells them.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct HostPort(pub url::Host, pub u16);

impl TryFrom<String> for HostPort {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = text
            .rsplit_once(':')
            .and_then(|(host, port)| Some(Self(url::Host::parse(host).ok()?, port.parse().ok()?)));
        parsed.ok_or_else(|| {
            format!("{text:?} is not a host with a port, such as \"localhost:3000\"")
        })
    }
}

/// An HTTP proxy, perhaps with a user and a password.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ProxyUrl(Url);

impl TryFrom<String> for ProxyUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if let Ok(url) = Url::parse(&text)
            && url.scheme() == "http"
            && url.path() == "/"
            && url.query().is_none()
            && url.fragment().is_none()
        {
            return Ok(Self(url));
        }
        Err("a proxy is written as \"http://proxy.example.com:3128\", \
             with any login percent-encoded. https://, SOCKS and PAC files do not work")
    }
}

impl fmt::Debug for ProxyUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

impl ProxyUrl {
    pub(crate) fn url(&self) -> &Url {
        &self.0
    }

    /// The value for `Proxy-Authorization`, if there is a login.
    pub(crate) fn authorization(&self) -> Option<String> {
        let user = self.0.username();
        if user.is_empty() {
            return None;
        }
        let login = format!("{user}:{}", self.0.password().unwrap_or_default());
        let login = Vec::from_iter(percent_decode_str(&login));
        Some(format!("Basic {}", BASE64_STANDARD.encode(login)))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WebSettings {
    pub proxy: Option<ProxyUrl>,
    pub allow_private_hosts: Vec<HostPort>,
    pub max_body_mb: NonZeroU32,
    pub timeout_secs: NonZeroU32,
}

impl Default for WebSettings {
    fn default() -> Self {
        Self {
            proxy: None,
            allow_private_hosts: Vec::new(),
            max_body_mb: positive(10),
            timeout_secs: positive(45),
        }
    }
}
