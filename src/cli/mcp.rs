//! `toolbooth mcp`: each line of standard input becomes a request to the daemon's `/mcp`.
//!
//! The daemon is looked up for each request, so it can restart under a client that stays open.

use std::collections::HashMap;
use std::num::NonZeroU32;

use futures_util::future::{AbortHandle, Aborted, abortable};
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use reqwest::header::HeaderValue;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Remote, Result, output};
use crate::contract::{Replies, random_id};
use crate::upstream::daemon::{DaemonClient, events_of};

// JSON-RPC's error codes.
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const INTERNAL_ERROR: i32 = -32603;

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
    let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
    let mut requests = FuturesUnordered::new();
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

fn print_error(id: &Value, code: i32, message: &str) -> Result {
    let reply = json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}});
    output::line(&reply.to_string())
}

impl Bridge<'_> {
    async fn serve(&self, line: Vec<u8>) -> Result {
        let message: Value = match crate::contract::json::parse(&line) {
            Ok(message) => message,
            Err(cause) => {
                let detail = format!("The line is not JSON: {cause}.");
                return print_error(&Value::Null, PARSE_ERROR, &detail);
            }
        };
        if message["method"] == "notifications/cancelled" {
            self.cancel(&message["params"]["requestId"]);
        }
        let is_json_rpc = ["method", "result", "error"]
            .iter()
            .any(|field| message.get(field).is_some());
        if !is_json_rpc {
            let detail = "Send one JSON-RPC message on each line.";
            return print_error(&message["id"], INVALID_REQUEST, detail);
        }
        // The daemon keeps no session, so it has no use for responses or other notifications.
        if !message["method"].is_string() {
            return Ok(());
        }
        let Some(id) = message.get("id") else {
            return Ok(());
        };
        let (forwarding, handle) = abortable(self.forward(&message));
        self.under_way.lock().insert(id.to_string(), handle);
        let result = forwarding.await;
        self.under_way.lock().remove(&id.to_string());
        match result {
            Ok(Err(error)) => print_error(id, INTERNAL_ERROR, &error.to_string()),
            Ok(Ok(())) | Err(Aborted) => Ok(()),
        }
    }

    /// Closing a request's stream cancels the request under every revision.
    fn cancel(&self, id: &Value) {
        if let Some(request) = self.under_way.lock().get(&id.to_string()) {
            request.abort();
        }
    }

    fn revision_for(&self, message: &Value) -> Option<String> {
        let meta = &message["params"]["_meta"];
        if let Some(named) = meta["io.modelcontextprotocol/protocolVersion"].as_str() {
            return Some(named.to_owned());
        }
        if message["method"] == "initialize" {
            return None;
        }
        self.revision.lock().clone()
    }

    fn request(&self, daemon: &DaemonClient, message: &Value) -> RequestBuilder {
        let revision = self.revision_for(message);
        let headers = [
            ("accept", Some("application/json, text/event-stream")),
            ("x-session-id", Some(&self.session)),
            ("mcp-protocol-version", revision.as_deref()),
            ("mcp-method", message["method"].as_str()),
            ("mcp-name", message["params"]["name"].as_str()),
        ];
        let mut request = daemon.request(Method::POST, &["mcp"]).query(&self.args);
        for (name, value) in headers {
            if let Some(value) = value
                && value.is_ascii()
                && HeaderValue::from_str(value).is_ok()
            {
                request = request.header(name, value);
            }
        }
        request.json(message)
    }

    async fn forward(&self, message: &Value) -> Result {
        let daemon = self.remote.agent()?;
        let unreachable = |error| daemon.unreachable(&error);
        let request = self.request(&daemon, message);
        let response = request.send().await.map_err(unreachable)?;
        let is_stream = response
            .headers()
            .get("content-type")
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let mut replies = if is_stream {
            events_of(response).map(|event| event.data).boxed()
        } else {
            let body = response.text().await.map_err(unreachable)?;
            let reply = single_reply(&body, &message["id"])?;
            futures_util::stream::iter([reply]).boxed()
        };
        while let Some(reply) = replies.next().await {
            if let Some(revision) = reply["result"]["protocolVersion"].as_str() {
                *self.revision.lock() = Some(revision.to_owned());
            }
            output::line(&reply.to_string())?;
            // Only the answer has no method, and it comes last.
            if reply.get("method").is_none() {
                return Ok(());
            }
        }
        Err("the daemon stopped before it answered".into())
    }
}

/// A body that is not JSON-RPC, such as the refusal of a token, becomes an error.
fn single_reply(body: &str, id: &Value) -> Result<Value> {
    let mut reply: Value = serde_json::from_str(body).unwrap_or_default();
    if reply.get("jsonrpc").is_none() {
        return Err(reply["detail"].as_str().unwrap_or(body).into());
    }
    reply["id"] = id.clone();
    Ok(reply)
}
