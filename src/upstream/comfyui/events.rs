//! The events on ComfyUI's websocket. The socket is an upgrade of an ordinary request, so it has
//! the same TLS and credentials.

use std::fmt;
use std::time::Duration;

use futures_util::stream::{BoxStream, StreamExt};
use reqwest::{Method, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::ComfyUi;
use crate::contract::CallId;

pub(crate) type Events = BoxStream<'static, Event>;

pub(crate) enum Event {
    Progress {
        /// Older servers do not name the job.
        prompt_id: Option<String>,
        progress: Progress,
    },
    JobEnded,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Progress {
    /// The id of the node that runs.
    node: String,
    /// How many of `steps` it has done, if it counts any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    step: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    steps: Option<Number>,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.step, &self.steps) {
            (Some(step), Some(steps)) => write!(f, "Node {}: step {step} of {steps}", self.node),
            _ => write!(f, "Running node {}", self.node),
        }
    }
}

impl Event {
    fn of(message: &Value) -> Option<Self> {
        let data = &message["data"];
        let node = match (message["type"].as_str()?, data["node"].as_str()) {
            ("executing", None) => return Some(Self::JobEnded),
            ("executing" | "progress", node) => node.unwrap_or("?"),
            _ => return None,
        };
        let progress = Progress {
            node: node.to_owned(),
            step: data["value"].as_number().cloned(),
            steps: data["max"].as_number().cloned(),
        };
        let prompt_id = data["prompt_id"].as_str().map(str::to_owned);
        Some(Self::Progress {
            prompt_id,
            progress,
        })
    }
}

impl ComfyUi {
    /// The events of the jobs that `call` submits, or has submitted. `None` where a proxy passes no
    /// websocket.
    pub(crate) async fn events(&self, call: CallId) -> Option<Events> {
        let request = self
            .service
            .request(Method::GET, &["ws"])
            .ok()?
            .query(&[("clientId", call)])
            .version(reqwest::Version::HTTP_11)
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key())
            .timeout(Duration::from_secs(2));
        let response = request.send().await.ok()?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return None;
        }
        let connection = response.upgrade().await.ok()?;
        let frames = WebSocketStream::from_raw_socket(connection, Role::Client, None)
            .await
            .take_while(|frame| std::future::ready(frame.is_ok()));
        let events = frames.filter_map(async |frame| {
            let frame = frame.ok().filter(|frame| frame.is_text())?;
            Event::of(&serde_json::from_str(frame.to_text().ok()?).ok()?)
        });
        Some(events.boxed())
    }
}
