//! `PUT /v1/files/{path}`

use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::State;
use axum::http::{HeaderMap, header};
use futures_util::FutureExt;
use futures_util::stream::BoxStream;
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;

use super::{header_text, required_version};
use crate::contract::{ErrorCode, ToolError};
use crate::registry::Form;
use crate::server::auth::Caller;
use crate::server::extract::{Segment, StreamedBody};
use crate::server::problem::Result;
use crate::server::routes::tools::{CallReply, call};
use crate::server::{App, Problem};

/// Upload a file
///
/// The body is the file's raw bytes, up to `workspace.max_upload_mb`. It is a call of `write_file`, with that tool's
/// scope, approval and grants, and it can be undone. Missing folders are made. The file appears whole or not at all.
/// After an approval, send the request again or call `resume_call`.
#[utoipa::path(
    put,
    path = "/v1/files/{*path}",
    tag = "tools",
    params(
        ("path" = String, Path, description = "From the working directory. It may hold slashes."),
        (
            "If-Match" = Option<String>,
            Header,
            description = "A download's `ETag`. If the file has changed since, the upload is a \
                           `conflict`.",
        ),
        (
            "If-None-Match" = Option<String>,
            Header,
            description = "With `*`, an upload to a file that exists is a `conflict`.",
        ),
    ),
    request_body(content = String, content_type = "application/octet-stream"),
    responses(
        (
            status = OK,
            body = CallReply,
            description = "`output` has the file's `path`, `size`, `version` and `blake3` hash, \
                           and a `call_id` if it changed",
        ),
    ),
)]
pub(crate) async fn upload_file(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<CallReply>> {
    let declared_size = body.size_hint().lower();
    let chunks = StreamedBody::new(body, &headers);
    let arguments = arguments(&path, &headers)?;

    let upload = Upload {
        path,
        arguments,
        declared_size,
        chunks: chunks.into_stream(),
    };
    upload.write(&app, caller).await.map(Json)
}

/// A call of `write_file`, with a body that is read only once the call could be allowed.
pub(in crate::server) struct Upload {
    pub path: String,
    pub arguments: Value,
    /// The file has at least this many bytes.
    pub declared_size: u64,
    pub chunks: BoxStream<'static, Result<Bytes, ToolError>>,
}

impl Upload {
    pub(in crate::server) async fn write(self, app: &App, caller: Caller) -> Result<CallReply> {
        let Self {
            path,
            arguments,
            declared_size,
            chunks,
        } = self;
        let (hand_over, mut received) = oneshot::channel();
        let uploads = Arc::clone(&app.uploads);
        let context = Arc::clone(&caller.context);
        let receive = async move {
            uploads.check_size(declared_size)?;
            let body = uploads.receive(&context, &path, chunks).await?;
            let facts = Map::from_iter([
                ("size".to_owned(), body.size.into()),
                ("blake3".to_owned(), body.hash.to_string().into()),
            ]);
            drop(hand_over.send(body));
            Ok(facts)
        };
        let arguments = std::future::ready(Ok(arguments)).boxed();
        let form = Form::Upload(receive.boxed());
        let reply = call(app, caller, "write_file".to_owned(), arguments, form).await;

        let is_waiting = |problem: &Problem| problem.code == ErrorCode::ApprovalRequired;
        if let Ok(body) = received.try_recv()
            && !reply.as_ref().is_err_and(is_waiting)
        {
            app.uploads.release(body).await;
        }
        reply
    }
}

fn arguments(path: &str, headers: &HeaderMap) -> Result<Value, ToolError> {
    let text = |name| header_text(headers, name);
    // Each of these would have other bytes stored than the file's.
    if text(header::CONTENT_TYPE).is_some_and(|kind| kind.starts_with("multipart/form-data")) {
        return Err(ErrorCode::InvalidRequest.with(
            "The body must be the file's own bytes, and no form. With curl, use -T in place of -F.",
        ));
    }
    let is_packed = text(header::CONTENT_ENCODING).is_some_and(|coding| coding != "identity");
    if is_packed || headers.contains_key(header::CONTENT_RANGE) {
        return Err(ErrorCode::InvalidRequest.with(
            "Send the whole file as it is, with neither Content-Encoding nor Content-Range.",
        ));
    }
    let mut arguments = json!({"path": path});
    match required_version(headers)? {
        Some("*") => arguments["only_existing"] = true.into(),
        Some(version) => arguments["expected_version"] = version.into(),
        None => {}
    }
    match text(header::IF_NONE_MATCH) {
        Some("*") => arguments["only_new"] = true.into(),
        Some(_) => {
            return Err(
                ErrorCode::InvalidRequest.with("In an upload, If-None-Match can only be *.")
            );
        }
        None => {}
    }
    Ok(arguments)
}
