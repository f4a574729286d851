//! What the person changes in the sidebar.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, header};
use futures_util::{StreamExt, TryStreamExt, stream};
use mime_guess::mime;
use multer::{Field, Multipart};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::browse::{Directory, OnePath};
use super::callers::{Page, is_from_browser};
use super::long_lists;
use super::paths::absolute;
use super::sidebars::Move;
use crate::contract::{ErrorCode, ToolError, ToolForm};
use crate::sandbox::files::{Kind, LastLink, View};
use crate::server::extract::{JsonBody, Query, StreamedBody};
use crate::server::problem::Result;
use crate::server::routes::files::Upload;

/// The page sends each rename twice, within this time.
const REPEAT_TIME: Duration = Duration::from_secs(5);
/// The form's parser holds all that comes before the file in memory.
const MAX_BYTES_BEFORE_FILE: usize = 16 << 20;

pub(super) async fn upload(
    page: Page,
    Query(asked): Query<Directory>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let mut file = file_of_form(&headers, body).await?;
    // As RFC 7578 has it, folders in the name are ignored.
    let name = file
        .file_name()
        .and_then(|name| Path::new(name).file_name());
    let name =
        name.ok_or_else(|| ErrorCode::InvalidRequest.with("The form's file has no name."))?;
    let path = path_of_upload(&page, &asked.directory, &name.to_string_lossy()).await;
    if is_from_browser(&headers) {
        long_lists::check_upload(&page, &path).await?;
    }
    let first = first_bytes(&mut file).await?;
    let mut arguments = json!({"path": path});
    // New File sends an empty binary file, without looking whether the name is taken. The editor's
    // saves are text.
    if first.is_none() && file.content_type() == Some(&mime::APPLICATION_OCTET_STREAM) {
        arguments["only_new"] = true.into();
    }
    let upload = Upload {
        arguments,
        path,
        declared_size: 0,
        chunks: stream::iter(first.map(Ok))
            .chain(file.map_err(bad_form))
            .boxed(),
    };
    let output = upload.write(&page.app, page.caller.clone()).await?.output;
    let path = absolute(&page.app, &page.caller.context, &output["path"]);
    Ok(Json(json!({"path": path, "size": output["size"]})))
}

/// A browser sends a quotation mark in a name as `%22`, and `%22` as it is.
async fn path_of_upload(page: &Page, folder: &str, name: &str) -> String {
    let path_of = |name: &str| Path::new(folder).join(name).display().to_string();
    if name.contains("%22") && kind_of(page, &path_of(name)).await.is_none() {
        return path_of(&name.replace("%22", "\""));
    }
    path_of(name)
}

/// `None` for an empty file.
async fn first_bytes(file: &mut Field<'_>) -> Result<Option<Bytes>, ToolError> {
    while let Some(chunk) = file.chunk().await.map_err(bad_form)? {
        if !chunk.is_empty() {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}

async fn file_of_form(headers: &HeaderMap, body: Body) -> Result<Field<'static>, ToolError> {
    let body = StreamedBody::new(body, headers).into_stream();
    let content_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    let boundary = multer::parse_boundary(content_type.unwrap_or_default()).map_err(bad_form)?;
    let has_begun = Arc::new(AtomicBool::new(false));
    let mut bytes_read = 0;
    let is_in_file = Arc::clone(&has_begun);
    let body = body.map(move |chunk| {
        bytes_read += chunk.as_ref().map_or(0, |chunk| chunk.len());
        if bytes_read > MAX_BYTES_BEFORE_FILE && !is_in_file.load(Ordering::Relaxed) {
            return Err(ErrorCode::TooLarge.with("No file begins in the first 16 MB of the form."));
        }
        chunk
    });
    let mut form = Multipart::new(body, boundary);
    while let Some(field) = form.next_field().await.map_err(bad_form)? {
        if field.name() == Some("file") {
            has_begun.store(true, Ordering::Relaxed);
            return Ok(field);
        }
    }
    Err(ErrorCode::InvalidRequest.with("The form has no field named file."))
}

fn bad_form(error: multer::Error) -> ToolError {
    if let multer::Error::StreamReadFailed(cause) = &error
        && let Some(cause) = cause.downcast_ref::<ToolError>()
    {
        return cause.clone();
    }
    ErrorCode::InvalidRequest.with(format!(
        "The body is no whole multipart form, and nothing was written: {error}."
    ))
}

pub(super) async fn make_folder(
    page: Page,
    JsonBody(asked): JsonBody<OnePath>,
) -> Result<Json<Value>> {
    let arguments = json!({"path": asked.path});
    page.call("write_file", ToolForm::MakeFolder, arguments)
        .await
        .map(Json)
}

pub(super) async fn delete_entry(page: Page, Query(asked): Query<OnePath>) -> Result<Json<Value>> {
    let is_folder = kind_of(&page, &asked.path).await == Some(Kind::Directory);
    let arguments = json!({"path": asked.path, "recursive": is_folder});
    let output = page.call("delete_file", ToolForm::Plain, arguments).await?;
    let kind = if is_folder { "directory" } else { "file" };
    let path = absolute(&page.app, &page.caller.context, &output["path"]);
    Ok(Json(json!({"path": path, "type": kind})))
}

#[derive(Serialize, Deserialize)]
pub(super) struct MoveRequest {
    source: String,
    destination: String,
}

pub(super) async fn move_entry(
    page: Page,
    JsonBody(asked): JsonBody<MoveRequest>,
) -> Result<Json<MoveRequest>> {
    let sidebar = page.app.sidebars.of(&page.caller.context);
    let mut last_move = sidebar.last_move.lock().await;
    let is_repeat = last_move.take().is_some_and(|last| {
        last.source == asked.source
            && last.destination == asked.destination
            && last.at.elapsed() < REPEAT_TIME
    });
    if is_repeat && kind_of(&page, &asked.source).await.is_none() {
        return Ok(Json(asked));
    }
    page.call("move_file", ToolForm::Plain, json!(asked))
        .await?;
    *last_move = Some(Move {
        source: asked.source.clone(),
        destination: asked.destination.clone(),
        at: Instant::now(),
    });
    Ok(Json(asked))
}

/// `None` also for a path that the caller may not use. The call then says why.
async fn kind_of(page: &Page, path: &str) -> Option<Kind> {
    let path = path.to_owned();
    let resolve = move |view: View| view.resolve(&path, LastLink::Keep);
    page.with_view(resolve).await.ok()?.kind
}
