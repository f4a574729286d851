//! A file's contents for the sidebar: as text, as bytes, or in a zip.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::browse::OnePath;
use super::callers::Page;
use super::long_lists;
use super::paths::home;
use crate::contract::{ErrorCode, Token, ToolError, ToolForm};
use crate::server::disposition;
use crate::server::extract::{Query, parse_json, read_calls};
use crate::server::problem::Result;
use crate::server::routes::files::Download;
use crate::tools::Archive;

const INSTRUCTIONS: &str = "AGENTS.md";
/// Each zip holds a thread until its client has read it, long after its call has ended.
pub(in crate::server) const ZIPS_OF_A_TOKEN: usize = 4;
const MAX_READ_PAUSE: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 256 * 1024;

pub(super) async fn read(
    page: Page,
    Query(asked): Query<OnePath>,
    headers: HeaderMap,
) -> Result<Response> {
    let path = asked.path;
    // Open WebUI asks on every turn, and each miss would be a failed call in the log.
    let instructions = home(&page.app, &page.caller.context).join(INSTRUCTIONS);
    if Path::new(&path) == instructions && page.lacks_all(&[INSTRUCTIONS]).await? {
        return Err(ErrorCode::NotFound.with("There is no AGENTS.md.").into());
    }
    let kind = mime_guess::from_path(&path).first_or_octet_stream();
    if kind.type_() == "image" && kind.subtype() != "svg" {
        return send(page, &path, &headers).await;
    }
    let text = page
        .call("read_file", ToolForm::WholeText, json!({"path": path}))
        .await;
    if let Err(problem) = &text
        && problem.code == ErrorCode::NotFound
        && let Some(notice) = long_lists::notice_at(&path)
    {
        return Ok(Json(json!({"content": notice})).into_response());
    }
    let text = text?;
    page.app.sidebars.note_opened(&page.caller.context, &path);
    Ok(Json(text).into_response())
}

#[derive(Deserialize)]
pub(super) struct ViewQuery {
    path: String,
    #[serde(default)]
    preview: bool,
}

pub(super) async fn view(
    page: Page,
    Query(asked): Query<ViewQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    if asked.preview {
        let detail = "toolbooth makes no PDF previews. Ask for the file itself.";
        return Err(ErrorCode::NotFound.with(detail).into());
    }
    send(page, &asked.path, &headers).await
}

async fn send(page: Page, path: &str, headers: &HeaderMap) -> Result<Response> {
    let download = Download::begin(&page.app, page.caller.clone(), path, headers).await?;
    page.app.sidebars.note_opened(&page.caller.context, path);
    Ok(download.respond(headers)?)
}

#[derive(Deserialize)]
struct Chosen {
    paths: Vec<String>,
}

pub(super) async fn archive(page: Page, body: Body) -> Result<Response> {
    let halt = page.app.registry.halt();
    let permit = page.app.zips.take_if_free(&page.caller.context);
    let permit = permit.ok_or_else(|| {
        ErrorCode::RateLimited.with(format!(
            "{ZIPS_OF_A_TOKEN} zips are being downloaded, which is the limit. Wait for one of them."
        ))
    })?;
    // The body may name thousands of paths, so it gets the size limit of a call.
    let body = read_calls(&page.app, &page.caller.context, body).await?;
    let arguments: Value = parse_json(body).await?;
    let chosen = page.call("read_file", ToolForm::Archive, arguments).await?;
    let Chosen { paths } = serde_json::from_value(chosen).map_err(ToolError::internal)?;
    let name = zip_name(&paths);
    let cancel = halt.child_token();
    // This handler is dropped when its client leaves.
    let _cancel_on_drop = cancel.clone().drop_guard();
    let archive = page
        .with_view(move |view| Archive::gather(&view, &paths, &cancel))
        .await?;

    let (chunks, mut received) = mpsc::channel(2);
    let sink = Sink {
        chunks: chunks.clone(),
        token: Arc::clone(&page.caller.context.token),
        halt,
        has_failed: false,
    };
    tokio::task::spawn_blocking(move || {
        // An error breaks the connection, so no client takes the zip for whole.
        if let Err(error) = archive.write_to(BufWriter::with_capacity(CHUNK_BYTES, sink)) {
            tokio::spawn(async move { chunks.send(Err(error)).await });
        }
        drop(permit);
    });
    let headers = [
        (
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/zip"),
        ),
        (
            header::CONTENT_DISPOSITION,
            disposition::named("attachment", &name),
        ),
    ];
    let body = Body::from_stream(stream::poll_fn(move |waker| received.poll_recv(waker)));
    Ok((headers, body).into_response())
}

fn zip_name(paths: &[String]) -> String {
    match paths {
        [only] => format!("{}.zip", only.rsplit('/').next().unwrap_or_default()),
        _ => "download.zip".to_owned(),
    }
}

/// Hands a blocking thread's bytes to the response, for as long as the caller may have them.
struct Sink {
    chunks: mpsc::Sender<io::Result<Vec<u8>>>,
    token: Arc<Token>,
    halt: CancellationToken,
    has_failed: bool,
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The zip writer ends its file when it is dropped, and prints any error that it meets then.
        if self.has_failed {
            return Ok(bytes.len());
        }
        let may_send = self.token.is_live() && !self.halt.is_cancelled();
        let sent = if may_send {
            self.send(bytes)
        } else {
            Err(io::ErrorKind::ConnectionAborted.into())
        };
        self.has_failed = sent.is_err();
        sent
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink {
    /// A client that stops reading must not hold the thread for good.
    fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        let sending = self.chunks.send_timeout(Ok(bytes.to_vec()), MAX_READ_PAUSE);
        let sending = self.halt.run_until_cancelled(sending);
        match tokio::runtime::Handle::current().block_on(sending) {
            Some(Ok(())) => Ok(bytes.len()),
            _ => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}
