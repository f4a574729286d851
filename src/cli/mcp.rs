//! `toolbooth mcp`: each line of standard input becomes a request to the daemon's `/mcp`.
//!
//! The daemon is looked up for each request, so it can restart under a client that stays open.

use std::collections::HashMap;
use std::num::NonZeroU32;

use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Remote, Result, output};
use crate::contract::{Replies, random_id};
use crate::upstream::daemon::events_of;

/// They become the query of each request.
#[derive(clap::Args, serde::Serialize)]
pub(super) struct McpArgs {
    /// The form of the tools' results [default: json]
    #[arg(long)]
    replies: Option<Replies>,
    /// Give smaller pages than limits.max_output_kb, for a client that cuts long replies
    #[arg(long, value_name = "KB")]
    max_output_kb: Option<NonZeroU32>,
}

struct Bridge<'a> {
    remote: &'a Remote,
    args: McpArgs,
    /// One bridge is one conversation.
    session: String,
    /// The revision that `initialize` settled on. The stateless one names itself in each request.
    revision: Mutex<Option<String>>,
    under_way: Mutex<HashMap<String, AbortHandle>>,
}

pub(super) async fn bridge(remote: &Remote, args: McpArgs) -> Result {
    let bridge = Bridge {
        remote,
        args,
        session: random_id("mcp"),
        revision: Mutex::default(),
        under_way: Mutex::default(),
    };
    let (mut lines, mut requests) = (
        BufReader::new(tokio::io::stdin()).split(b'\n'),
        FuturesUnordered::new(),
    );
    loop {
        tokio::select! {
            line = lines.next_segment() => match line? {
                Some(line) if line.trim_ascii().is_empty() => {}
                Some(line) => requests.push(bridge.serve(line)),
                None => break,
            },
            Some(served) = requests.next() => served?,
        }
    }
    while let Some(served) = requests.next().await {
        served?;
    }
    Ok(())
}

fn fail(id: &Value, code: i32, message: String) -> Result {
    output::line(
        &json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
            .to_string(),
    )
}

impl Bridge<'_> {
    async fn serve(&self, line: Vec<u8>) -> Result {
        let message: Value = match crate::contract::json::parse(&line) {
            Ok(message) => message,
            Err(cause) => {
                return fail(
                    &Value::Null,
                    -32700,
                    format!("The line is not JSON: {cause}."),
                );
            }
        };
        // Closing a request's stream cancels it under every revision.
        if message["method"] == "notifications/cancelled" {
            self.under_way
                .lock()
                .get(&message["params"]["requestId"].to_string())
                .inspect(|request| request.abort());
        }
        if !["method", "result", "error"]
            .iter()
            .any(|field| message.get(field).is_some())
        {
            return fail(
                &message["id"],
                -32600,
                "Send one JSON-RPC message on each line.".to_owned(),
            );
        }
        // The daemon keeps no session, so it has no use for the other notifications.
        let Some(id) = message.get("id").filter(|_| message["method"].is_string()) else {
            return Ok(());
        };
        let (forwarding, handle) = abortable(self.forward(&message));
        self.under_way.lock().insert(id.to_string(), handle);
        let result = forwarding.await;
        self.under_way.lock().remove(&id.to_string());
        match result {
            Ok(Err(error)) => fail(id, -32603, error.to_string()),
            _ => Ok(()),
        }
    }

    async fn forward(&self, message: &Value) -> Result {
        let (daemon, params) = (self.remote.agent()?, &message["params"]);
        let revision = params["_meta"]["io.modelcontextprotocol/protocolVersion"]
            .as_str()
            .map(str::to_owned);
        let revision = revision.or_else(|| {
            self.revision
                .lock()
                .clone()
                .filter(|_| message["method"] != "initialize")
        });
        let headers = [
            ("accept", Some("application/json, text/event-stream")),
            ("x-session-id", Some(&self.session)),
            ("mcp-protocol-version", revision.as_deref()),
            ("mcp-method", message["method"].as_str()),
            ("mcp-name", params["name"].as_str()),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| {
            Some((
                name,
                value.filter(|value| {
                    reqwest::header::HeaderValue::from_str(value).is_ok() && value.is_ascii()
                })?,
            ))
        });
        let request = headers.fold(
            daemon.request(Method::POST, &["mcp"]).query(&self.args),
            |request, (name, value)| request.header(name, value),
        );
        let response = request
            .json(message)
            .send()
            .await
            .map_err(|error| daemon.unreachable(&error))?;
        let mut replies = match response
            .headers()
            .get("content-type")
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            true => events_of(response).map(|(_, reply)| reply).boxed(),
            false => {
                let body = response
                    .text()
                    .await
                    .map_err(|error| daemon.unreachable(&error))?;
                let mut reply: Value = serde_json::from_str(&body).unwrap_or_default();
                if reply.get("jsonrpc").is_none() {
                    return Err(reply["detail"].as_str().unwrap_or(&body).into());
                }
                reply["id"] = message["id"].clone();
                futures_util::stream::iter([reply]).boxed()
            }
        };
        while let Some(reply) = replies.next().await {
            if let Some(revision) = reply["result"]["protocolVersion"].as_str() {
                *self.revision.lock() = Some(revision.to_owned());
            }
            output::line(&reply.to_string())?;
            if reply.get("method").is_none() {
                return Ok(());
            }
        }
        Err("the daemon stopped before it answered".into())
    }
}
