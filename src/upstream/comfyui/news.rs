//! ComfyUI's websocket. It is reached by an upgrade of an ordinary request, and so with the same TLS and credentials.

use std::time::Duration;

use futures_util::stream::{BoxStream, StreamExt};
use reqwest::{Method, StatusCode};
use serde_json::Value;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::ComfyUi;
use crate::contract::CallId;

/// Words on how a job is going, or `None` when one has ended.
pub(crate) type News = BoxStream<'static, Option<String>>;

impl ComfyUi {
    /// Of the jobs that this call submits. `None` where a proxy passes no websocket.
    pub(crate) async fn news(&self, call: CallId) -> Option<News> {
        let request = self
            .service
            .request(Method::GET, &["ws"])
            .ok()?
            .query(&[("clientId", call)])
            .version(reqwest::Version::HTTP_11);
        let request = request
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13");
        let response = request
            .header("sec-websocket-key", generate_key())
            .timeout(Duration::from_secs(2))
            .send()
            .await
            .ok()?;
        let connection = Some(response)
            .filter(|response| response.status() == StatusCode::SWITCHING_PROTOCOLS)?
            .upgrade()
            .await
            .ok()?;
        let frames = WebSocketStream::from_raw_socket(connection, Role::Client, None)
            .await
            .take_while(|frame| std::future::ready(frame.is_ok()));
        let news = frames.filter_map(async |frame| {
            let event: Value =
                serde_json::from_str(frame.ok().filter(|frame| frame.is_text())?.to_text().ok()?)
                    .ok()?;
            let data = &event["data"];
            match (event["type"].as_str()?, data["node"].as_str()) {
                ("executing", node) => Some(node.map(|node| format!("Running node {node}"))),
                ("progress", node) => Some(Some(format!(
                    "Node {}: step {} of {}",
                    node.unwrap_or("?"),
                    data["value"],
                    data["max"]
                ))),
                _ => None,
            }
        });
        Some(news.boxed())
    }
}
