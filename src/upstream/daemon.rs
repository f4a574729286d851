//! A running toolbooth, as its own command line reaches it.

use eventsource_stream::Eventsource;
use futures_util::stream::{BoxStream, StreamExt};
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::{client_for, pinned, root_cause};
use crate::contract::{ErrorCode, Result, ToolError};

#[derive(Clone)]
pub(crate) struct DaemonClient {
    http: reqwest::Client,
    url: Url,
    pub secret: String,
}

/// A server-sent event.
pub(crate) struct Event {
    pub name: String,
    pub data: Value,
}

/// The stream ends when the connection does.
pub(crate) type Events = BoxStream<'static, Event>;

/// An event whose data is not JSON is left out.
pub(crate) fn events_of(response: Response) -> Events {
    let events = response
        .bytes_stream()
        .eventsource()
        .take_while(|event| std::future::ready(event.is_ok()));
    events
        .filter_map(async |event| {
            let event = event.ok()?;
            Some(Event {
                name: event.event,
                data: serde_json::from_str(&event.data).ok()?,
            })
        })
        .boxed()
}

impl DaemonClient {
    /// With `certificate`, the daemon must have the one with that fingerprint.
    pub(crate) fn new(url: Url, secret: String, certificate: Option<String>) -> Result<Self> {
        let mut builder = client_for(&url);
        if let Some(fingerprint) = certificate {
            builder = builder.tls_backend_preconfigured(pinned::trusting_only(fingerprint));
        }
        let http = builder
            .build()
            .map_err(|error| ErrorCode::Unavailable.with(root_cause(&error)))?;
        Ok(Self { http, url, secret })
    }

    /// With no `/` at its end.
    pub(crate) fn url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    pub(crate) fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        self.http.request(method, url).bearer_auth(&self.secret)
    }

    pub(crate) fn unreachable(&self, error: &reqwest::Error) -> ToolError {
        ErrorCode::Unavailable.with(format!(
            "The daemon at {} cannot be reached: {}.",
            self.url(),
            root_cause(error)
        ))
    }

    /// A problem reply becomes the error that it tells of.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request
            .send()
            .await
            .map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let not_toolbooth = |_| {
            ErrorCode::UpstreamError.with(format!(
                "{} answered {status}. Is that toolbooth's address?",
                self.url()
            ))
        };
        Err(response.json().await.unwrap_or_else(not_toolbooth))
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let response = self.send(request).await?;
        response
            .json()
            .await
            .map_err(|error| self.unreachable(&error))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<T> {
        self.json(self.request(Method::GET, segments)).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        self.json(self.request(Method::POST, segments).json(body))
            .await
    }

    pub(crate) async fn events(&self) -> Result<Events> {
        self.send(self.request(Method::GET, &["v1", "events"]))
            .await
            .map(events_of)
    }
}
