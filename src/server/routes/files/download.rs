//! `GET /v1/files/{path}`

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, StreamExt};
use http_range_header::{EndPosition, StartPosition, parse_range_header};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{body, header_text, required_version};
use crate::contract::{CallId, ErrorCode, Token, ToolError, blocking};
use crate::registry::Form;
use crate::sandbox::files::{OpenFile, explain};
use crate::server::auth::Caller;
use crate::server::extract::Segment;
use crate::server::problem::Result;
use crate::server::routes::tools::call;
use crate::server::{App, CALL_ID_HEADER, Problem, disposition};
use crate::tools::Downloaded;

/// Download a file
///
/// Its raw bytes, of any size, or one range of them. It is a call of `read_file`, with that tool's scope, and
/// `Toolbooth-Call-Id` names its record. It is always an attachment, which a browser does not run. The `ETag` is the
/// file's `version`.
#[utoipa::path(
    get,
    path = "/v1/files/{*path}",
    tag = "tools",
    params(
        ("path" = String, Path, description = "From the working directory. It may hold slashes."),
        (
            "Range" = Option<String>,
            Header,
            description = "Such as `bytes=0-1023`. `If-Range` and `If-Match` take the `ETag`.",
        ),
    ),
    responses(
        (status = OK, description = "The file", content_type = "*/*"),
        (status = PARTIAL_CONTENT, description = "A range of it", content_type = "*/*"),
    ),
)]
pub(crate) async fn download_file(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment,
    headers: HeaderMap,
) -> Result<Response> {
    let download = Download::begin(&app, caller, &path, &headers).await?;
    Ok(download.respond(&headers)?)
}

/// A file that a call of `read_file` has allowed, and that is yet to be sent.
pub(in crate::server) struct Download {
    pub open: OpenFile,
    pub name: String,
    call_id: CallId,
    token: Arc<Token>,
    halt: CancellationToken,
}

impl Download {
    pub(in crate::server) async fn begin(
        app: &App,
        mut caller: Caller,
        asked: &str,
        headers: &HeaderMap,
    ) -> Result<Self> {
        let required = required_version(headers)?;
        let mut arguments = json!({"path": asked, "download": true});
        if let Some(range) = header_text(headers, header::RANGE) {
            arguments["range"] = range.into();
        }
        // A reply that is replayed would send the file as it is now, with no decision.
        caller.idempotency_key = None;
        let token = Arc::clone(&caller.context.token);
        let halt = app.registry.halt();
        let arguments = std::future::ready(Ok(arguments)).boxed();
        let tool = "read_file".to_owned();
        let reply = call(app, caller, tool, arguments, Form::Download).await?;
        let Downloaded { path, .. } =
            serde_json::from_value(reply.output).map_err(ToolError::internal)?;

        let root = Arc::clone(&app.root);
        let name = path.rsplit('/').next().unwrap_or_default().to_owned();
        let open = blocking(move || root.open_file(Path::new(&path))).await;
        let open = open.map_err(|errno| explain(&asked, errno))?;
        if required.is_some_and(|required| required != "*" && required != open.stamp.version()) {
            let error =
                ErrorCode::Conflict.with("The file has changed since that ETag. Download it anew.");
            return Err(Problem::of_call(error, reply.call_id));
        }
        Ok(Self {
            open,
            name,
            call_id: reply.call_id,
            token,
            halt,
        })
    }

    /// Sends the file as an attachment, which a browser does not run.
    pub(in crate::server) fn respond(self, headers: &HeaderMap) -> Result<Response, ToolError> {
        let Self {
            open,
            name,
            call_id,
            token,
            halt,
        } = self;
        let size = open.stamp.size();
        let tag = format!("\"{}\"", open.stamp.version());
        let range = wanted_range(headers, &tag, size);
        if range.as_ref().is_some_and(Range::is_empty) {
            let detail = format!("The file has {size} bytes, and the range lies beyond them.");
            let problem = Problem::of_call(ErrorCode::InvalidRequest.with(detail), call_id);
            let whole = [(header::CONTENT_RANGE, format!("bytes */{size}"))];
            return Ok((whole, problem.with_status(416)).into_response());
        }
        let Range { start, end } = range.clone().unwrap_or(0..size);

        // A body that ends short of its length breaks the connection, so no client takes it for
        // whole.
        let stopped = async move {
            tokio::select! {
                () = halt.cancelled() => {}
                () = token.ended() => {}
            }
        };
        let body = body::chunks(open, start..end).take_until(stopped);
        let mut response = Response::builder()
            .header(header::CONTENT_TYPE, harmless_type(&name))
            .header(header::CONTENT_LENGTH, end - start)
            .header(
                header::CONTENT_DISPOSITION,
                disposition::named("attachment", &name),
            )
            .header(
                header::CONTENT_SECURITY_POLICY,
                "sandbox; default-src 'none'",
            )
            .header(header::ACCEPT_RANGES, "bytes")
            .header(header::ETAG, tag)
            .header(CALL_ID_HEADER, call_id.to_string());
        if range.is_some() {
            let sent = format!("bytes {start}-{}/{size}", end - 1);
            response = response
                .status(StatusCode::PARTIAL_CONTENT)
                .header(header::CONTENT_RANGE, sent);
        }
        response
            .body(Body::from_stream(body))
            .map_err(ToolError::internal)
    }
}

/// `None` for the whole file, as RFC 9110 allows for several ranges, and demands for a file that
/// has changed or a header that does not parse. A range beyond the end is empty.
fn wanted_range(headers: &HeaderMap, tag: &str, size: u64) -> Option<Range<u64>> {
    if header_text(headers, header::IF_RANGE).is_some_and(|wanted| wanted != tag) {
        return None;
    }
    let parsed = parse_range_header(header_text(headers, header::RANGE)?).ok()?;
    let [range] = parsed.ranges[..] else {
        return None;
    };
    let start = match range.start {
        StartPosition::Index(first) => first,
        StartPosition::FromLast(count) => size.saturating_sub(count),
    };
    match range.end {
        EndPosition::Index(last) if last < start => None,
        EndPosition::Index(last) => Some(start..size.min(last.saturating_add(1))),
        EndPosition::LastByte => Some(start..size),
    }
}

/// A page could make a blob of the bytes and open that, so no type is given that a browser would
/// run.
fn harmless_type(name: &str) -> HeaderValue {
    let can_run = |kind: &&str| {
        ["html", "xml", "script"]
            .iter()
            .any(|end| kind.ends_with(end))
    };
    let kind = mime_guess::from_path(name)
        .first_raw()
        .filter(|kind| !can_run(kind));
    HeaderValue::from_static(kind.unwrap_or("application/octet-stream"))
}
