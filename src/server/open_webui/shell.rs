//! The person's shell: a call starts it, and a WebSocket carries its keys and its output.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::Response;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::callers::Page;
use crate::contract::{ErrorCode, ToolContext, ToolForm, text};
use crate::server::App;
use crate::server::auth::{Caller, acting_token, token_with};
use crate::server::extract::Segment;
use crate::server::problem::Result;
use crate::tools::{Attachment, ShellMessage, UserShell};

const AUTH_TIMEOUT: Duration = Duration::from_secs(10);
/// A paste is one message.
const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// A browser that has vanished is noticed only when something is sent to it.
const PING_EVERY: Duration = Duration::from_secs(60);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// The codes with which the socket is closed.
const ENDED: u16 = 1000;
const BAD_KEY: u16 = 4001;
const UNKNOWN_SHELL: u16 = 4004;
const ALREADY_ATTACHED: u16 = 4009;

/// What the page says in text frames. Keys come in binary ones.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Control {
    Auth {
        token: String,
        chat_id: Option<String>,
    },
    Resize {
        rows: NonZeroU16,
        cols: NonZeroU16,
    },
}

pub(super) async fn open(page: Page) -> Result<Json<Value>> {
    page.call("run_shell_command", ToolForm::OpenShell, json!({}))
        .await
        .map(Json)
}

pub(super) async fn close(page: Page, Segment(id): Segment) -> Result<Json<Value>> {
    let shell = page.app.runner.user_shell(&page.caller.context, &id);
    let shell =
        shell.ok_or_else(|| ErrorCode::NotFound.with("This chat has no such shell open."))?;
    shell.close();
    Ok(Json(json!({"status": "deleted"})))
}

/// A browser can give a WebSocket no header, so the key comes in its first frame. Until then, the
/// reply is the same for every id.
pub(super) async fn connect(
    State(app): State<App>,
    Segment(id): Segment,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let upgrade = upgrade
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES);
    upgrade.on_upgrade(async move |socket: WebSocket| {
        let (mut output, mut input) = socket.split();
        let code = serve(&app, &id, &headers, &mut input, &mut output).await;
        let close = Message::Close(Some(CloseFrame {
            code,
            reason: "".into(),
        }));
        drop(timeout(CLOSE_TIMEOUT, output.send(close)).await);
    })
}

/// Gives the code to close with.
async fn serve(
    app: &App,
    id: &str,
    headers: &HeaderMap,
    input: &mut SplitStream<WebSocket>,
    output: &mut SplitSink<WebSocket, Message>,
) -> u16 {
    let Ok(Some(Ok(first))) = timeout(AUTH_TIMEOUT, input.next()).await else {
        return BAD_KEY;
    };
    let Some(caller) = authenticate(app, headers, &first) else {
        return BAD_KEY;
    };
    let Some(shell) = app.runner.user_shell(&caller, id) else {
        return UNKNOWN_SHELL;
    };
    let Some(mut attachment) = shell.attach() else {
        return ALREADY_ATTACHED;
    };
    // Each direction can wait for the other, as in a long paste that is echoed.
    tokio::select! {
        () = pass_keys(input, &shell) => {}
        _ = pass_output(&mut attachment, output) => {}
    }
    ENDED
}

fn authenticate(app: &App, headers: &HeaderMap, first: &Message) -> Option<ToolContext> {
    let Control::Auth { token, chat_id } = serde_json::from_str(first.to_text().ok()?).ok()? else {
        return None;
    };
    let token = token_with(app, &token).ok()?;
    let token = acting_token(token, headers).ok()?;
    let context = Caller::with_headers(app, token, headers).ok()?.context;
    let mut caller = Arc::unwrap_or_clone(context);
    if caller.session.is_none() {
        caller.session = chat_id.filter(|id| !id.is_empty());
    }
    Some(caller)
}

async fn pass_keys(input: &mut SplitStream<WebSocket>, shell: &UserShell) {
    while let Some(Ok(message)) = input.next().await {
        match message {
            Message::Binary(keys) => shell.type_keys(&keys).await,
            Message::Text(control) => {
                if let Ok(Control::Resize { rows, cols }) = serde_json::from_str(&control) {
                    shell.resize(rows, cols).await;
                }
            }
            Message::Close(_) => return,
            Message::Ping(_) | Message::Pong(_) => {}
        }
    }
}

async fn pass_output(
    attachment: &mut Attachment,
    output: &mut SplitSink<WebSocket, Message>,
) -> Result<(), axum::Error> {
    if let Some(warning) = attachment.warning() {
        output.send(notice(warning)).await?;
    }
    loop {
        let message = match timeout(PING_EVERY, attachment.next_message()).await {
            Ok(Some(ShellMessage::Output(bytes))) => Message::binary(bytes),
            Ok(Some(ShellMessage::Notice(words))) => notice(&words),
            Ok(None) => break,
            Err(_) => Message::Ping(Vec::new().into()),
        };
        output.send(message).await?;
    }
    match attachment.reason_for_end() {
        Some(reason) => output.send(notice(&reason)).await,
        None => Ok(()),
    }
}

fn notice(words: &str) -> Message {
    Message::binary(format!("\r\n[toolbooth] {}\r\n", text::visible_line(words)))
}
