//! An HTTP service that the operator named in the settings.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use super::{client_for, read_up_to, root_cause};
use crate::config::HttpUrl;
use crate::contract::{ErrorCode, Result, ToolError, blocking, text};

const TIMEOUT: Duration = Duration::from_secs(30);
/// The node schemas of a ComfyUI with many extensions take some tens of megabytes.
const MAX_JSON_BYTES: usize = 128 << 20;

/// So many of a credential's first bytes tell it from other words.
const CREDENTIAL_PREFIX_BYTES: usize = 8;

pub(crate) struct Service {
    /// As messages call it.
    name: &'static str,
    /// The setting that holds its URL.
    pub setting: &'static str,
    base: Option<Url>,
    /// Sent with each request.
    pub(super) headers: HeaderMap,
    /// Made on first use, so that a service never slows or fails the start.
    client: OnceLock<reqwest::Result<reqwest::Client>>,
}

impl Service {
    pub(crate) fn new(
        name: &'static str,
        setting: &'static str,
        url: Option<&HttpUrl>,
        authorization: Option<HeaderValue>,
    ) -> Self {
        Self {
            name,
            setting,
            base: url.map(|url| url.0.clone()),
            headers: authorization
                .map(|value| (AUTHORIZATION, value))
                .into_iter()
                .collect(),
            client: OnceLock::new(),
        }
    }

    pub(crate) fn is_set(&self) -> bool {
        self.base.is_some()
    }

    /// Its `host:port`.
    pub(crate) fn host(&self) -> String {
        self.base
            .as_ref()
            .map(super::web::host_of)
            .unwrap_or_default()
    }

    pub(crate) fn error(&self, what: impl std::fmt::Display) -> ToolError {
        ErrorCode::UpstreamError.with(format!("{} at {} {what}", self.name, self.host()))
    }

    /// A service's own words may quote the credential, whole or with stars for its middle.
    pub(super) fn without_credential(&self, words: &str) -> String {
        let header = self
            .headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        let credential = header.and_then(|header| header.split_whitespace().last());
        let start = credential.and_then(|credential| credential.get(..CREDENTIAL_PREFIX_BYTES));
        let is_credential =
            |word: &str| start.is_some_and(|start| word.contains(start) || word.contains("***"));
        let words = words.split(' ').map(|word| {
            if is_credential(word) {
                text::MASK
            } else {
                word
            }
        });
        words.collect::<Vec<_>>().join(" ")
    }

    /// Each segment is escaped, and goes after the path that the base has.
    pub(crate) fn url(&self, segments: &[&str]) -> Result<Url> {
        let unset = || {
            ErrorCode::Unavailable.with(format!(
                "{} is not set up. The operator can set {}.",
                self.name, self.setting
            ))
        };
        let mut url = self.base.clone().ok_or_else(unset)?;
        if !segments.is_empty() {
            url.path_segments_mut()
                .map_err(|()| unset())?
                .pop_if_empty()
                .extend(segments);
        }
        Ok(url)
    }

    pub(crate) fn request(&self, method: Method, segments: &[&str]) -> Result<RequestBuilder> {
        let url = self.url(segments)?;
        let client = self.client.get_or_init(|| client_for(&url).build());
        let client = client.as_ref().map_err(|error| self.unreachable(error))?;
        let request = client.request(method, url).timeout(TIMEOUT);
        Ok(request.headers(self.headers.clone()))
    }

    pub(crate) fn unreachable(&self, error: &reqwest::Error) -> ToolError {
        let cause = root_cause(error);
        self.error(format_args!(
            "is unreachable: {cause}. Ask the operator to start it, or to check {}.",
            self.setting
        ))
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        request
            .send()
            .await
            .map_err(|error| self.unreachable(&error))
    }

    /// The body is left out, since a server's error page may hold its paths.
    pub(crate) fn refusal(&self, status: StatusCode) -> ToolError {
        let advice = match status.as_u16() {
            401 | 403 => "Ask the operator to check its credentials in the settings.".to_owned(),
            300..=499 => format!("Ask the operator to check {}.", self.setting),
            _ => "Try again later, or ask the operator to look at its log.".to_owned(),
        };
        self.error(format_args!("answered {status}. {advice}"))
    }

    pub(crate) async fn body(&self, response: Response, limit: usize) -> Result<Vec<u8>> {
        let body = read_up_to(response, limit)
            .await
            .map_err(|error| self.unreachable(&error))?;
        if !body.is_whole {
            return Err(ErrorCode::TooLarge.with(format!(
                "{} sent more than {} MB. Ask it for less.",
                self.name,
                limit >> 20
            )));
        }
        Ok(body.bytes)
    }

    /// Parses the body, whatever the status.
    pub(crate) async fn parse<T: DeserializeOwned + Send + 'static>(
        &self,
        response: Response,
    ) -> Result<T> {
        let status = response.status();
        let body = self.body(response, MAX_JSON_BYTES).await?;
        let parse = move || {
            let (text, ..) = encoding_rs::UTF_8.decode(&body);
            serde_json::from_str(&text)
        };
        match blocking(parse).await {
            Ok(parsed) => Ok(parsed),
            Err(_) if status.is_success() => Err(self.error(format_args!(
                "sent an answer that is not what its API gives. Ask the operator to check {}.",
                self.setting
            ))),
            Err(_) => Err(self.refusal(status)),
        }
    }

    /// `None` for a 404.
    pub(crate) async fn find<T: DeserializeOwned + Send + 'static>(
        &self,
        request: RequestBuilder,
    ) -> Result<Option<T>> {
        let response = self.send(request).await?;
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_success() => self.parse(response).await.map(Some),
            status => Err(self.refusal(status)),
        }
    }

    pub(crate) async fn json<T: DeserializeOwned + Send + 'static>(
        &self,
        request: RequestBuilder,
    ) -> Result<T> {
        self.find(request)
            .await?
            .ok_or_else(|| self.refusal(StatusCode::NOT_FOUND))
    }
}
