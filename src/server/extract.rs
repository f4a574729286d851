//! Reading a request's body, query and path, with a problem reply when they are wrong.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{App, Problem};
use crate::contract::{ErrorCode, Result, ToolContext, ToolError, blocking, json, text};

/// Of a body that holds no call.
const MAX_SMALL_BODY: usize = 64 * 1024;
const BODY_TIME: Duration = Duration::from_secs(120);
const PAUSE_IN_BODY: Duration = Duration::from_secs(20);

pub(super) async fn read_body(body: Body, limit: usize) -> Result<Vec<u8>> {
    read_admitted(body, limit, || Ok(())).await
}

/// For a body whose calls reach the rate guard only once it is parsed. A large one meets it first.
pub(super) async fn read_calls(app: &App, caller: &ToolContext, body: Body) -> Result<Vec<u8>> {
    let admit = || app.registry.admit_large_body(caller.token_name());
    read_admitted(body, app.max_call_bytes, admit).await
}

/// `admit` is asked as soon as the body is known to be large. What it gives is held while reading.
async fn read_admitted<Permit>(
    body: Body,
    limit: usize,
    admit: impl Fn() -> Result<Permit>,
) -> Result<Vec<u8>> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut chunks = body.into_data_stream();
    let read = async {
        let mut bytes = Vec::new();
        let mut permit = None;
        loop {
            let size = declared.max(bytes.len());
            if size > limit {
                let limit = limit / 1024;
                return Err(ErrorCode::TooLarge.with(format!(
                    "The body is over the limit of {limit} KB. Send less at a time."
                )));
            }
            if size > MAX_SMALL_BODY && permit.is_none() {
                permit = Some(admit()?);
            }
            match timeout(PAUSE_IN_BODY, chunks.next()).await {
                Ok(Some(Ok(chunk))) => bytes.extend_from_slice(&chunk),
                Ok(None) => return Ok(bytes),
                Ok(Some(Err(_))) | Err(_) => return Err(broke_off()),
            }
        }
    };
    let result = timeout(BODY_TIME, read)
        .await
        .unwrap_or_else(|_| Err(broke_off()));
    // A body that broke off has no rest to discard.
    if let Err(error) = &result
        && error.code != ErrorCode::InvalidRequest
    {
        discard(chunks);
    }
    result
}

fn broke_off() -> ToolError {
    ErrorCode::InvalidRequest
        .with("The body broke off, or came too slowly. Send the request again.")
}

/// Most clients read no reply until they have sent all, and would see only a broken connection.
fn discard(mut chunks: BodyDataStream) {
    tokio::spawn(timeout(Duration::from_secs(5), async move {
        while let Some(Ok(_)) = chunks.next().await {}
    }));
}

/// A body of any length. What is left of it when this is dropped is discarded.
pub(super) struct StreamedBody {
    chunks: Option<BodyDataStream>,
    /// The client sends nothing until the body is first read.
    expects_continue: bool,
}

impl StreamedBody {
    pub(super) fn new(body: Body, headers: &HeaderMap) -> Self {
        Self {
            chunks: Some(body.into_data_stream()),
            expects_continue: headers.contains_key(header::EXPECT),
        }
    }

    pub(super) fn into_stream(self) -> BoxStream<'static, Result<Bytes>> {
        let next = async |mut body: Self| {
            body.expects_continue = false;
            match timeout(PAUSE_IN_BODY, body.chunks.as_mut()?.next()).await {
                Ok(Some(Ok(chunk))) => Some((Ok(chunk), body)),
                Ok(None) => None,
                Ok(Some(Err(_))) | Err(_) => Some((Err(broke_off()), body)),
            }
        };
        futures_util::stream::unfold(self, next).boxed()
    }
}

impl Drop for StreamedBody {
    fn drop(&mut self) {
        if let Some(chunks) = self.chunks.take()
            && !self.expects_continue
            && !chunks.is_end_stream()
        {
            discard(chunks);
        }
    }
}

pub(super) async fn read_json<T: DeserializeOwned + Send + 'static>(
    body: Body,
    limit: usize,
) -> Result<T> {
    parse_json(read_body(body, limit).await?).await
}

/// The content type is not looked at, so that a plain `curl -d` works. An empty body is `{}`.
pub(super) async fn parse_json<T: DeserializeOwned + Send + 'static>(bytes: Vec<u8>) -> Result<T> {
    let is_large = bytes.len() > MAX_SMALL_BODY;
    let parse = move || {
        if bytes.trim_ascii().is_empty() {
            return json::parse(b"{}");
        }
        json::parse(&bytes)
    };
    let parsed = if is_large {
        blocking(parse).await
    } else {
        parse()
    };
    parsed.map_err(|cause| {
        ErrorCode::InvalidRequest.with(format!(
            "The body is not the JSON that this route takes: {}.",
            text::shortened(&cause, 600)
        ))
    })
}

pub(crate) struct JsonBody<T>(pub T);

impl<S: Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        Ok(Self(read_json(request.into_body(), MAX_SMALL_BODY).await?))
    }
}

pub(crate) struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| {
            Problem::invalid(format!("{}.", text::shortened(&error.body_text(), 600)))
        })
    }
}

/// The variable part of a route's path, or a tuple of them.
pub(crate) struct Segment<T = String>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Segment<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let segment = axum::extract::Path::from_request_parts(parts, state).await;
        segment
            .map(|segment| Self(segment.0))
            .map_err(|error| Problem::invalid(format!("{}.", error.body_text())))
    }
}
