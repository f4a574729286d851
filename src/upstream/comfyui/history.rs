//! How a job ended, and what it made.

use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ComfyUi;
use super::rejection::without_paths;
use crate::contract::{ErrorCode, Result, text};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Output {
    pub filename: String,
    #[serde(default)]
    subfolder: String,
    r#type: String,
}

pub(crate) enum Ending {
    Success,
    Interrupted,
    Failure(String),
}

pub(crate) struct History {
    pub ending: Ending,
    pub files: Vec<Output>,
    pub texts: Vec<String>,
}

fn ending(status: &Value) -> Ending {
    let message = |name: &str| {
        status["messages"]
            .as_array()?
            .iter()
            .find(|message| message[0] == name)
            .map(|message| &message[1])
    };
    match (status["status_str"].as_str(), message("execution_error")) {
        (Some("success"), _) => Ending::Success,
        (_, Some(error)) => {
            let field = |name: &str| without_paths(error[name].as_str().unwrap_or_default().trim());
            let node = field("node_id");
            let class = field("node_type");
            let kind = field("exception_type");
            Ending::Failure(format!(
                "Node {node} ({class}) failed with {kind}: {}",
                text::shortened(&field("exception_message"), 1500)
            ))
        }
        _ if message("execution_interrupted").is_some() => Ending::Interrupted,
        _ => Ending::Failure("ComfyUI gives no cause. Ask the user to look at its log.".to_owned()),
    }
}

/// What each of a job's nodes gave.
fn node_outputs(entry: &Value) -> impl Iterator<Item = &Value> {
    let by_node = entry["outputs"].as_object();
    by_node.into_iter().flat_map(|outputs| outputs.values())
}

fn files(entry: &Value) -> Vec<Output> {
    let mut files: Vec<_> = node_outputs(entry)
        .filter_map(Value::as_object)
        .flat_map(|kinds| kinds.values())
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(|item| Output::deserialize(item).ok())
        .collect();
    // Previews count only where nothing was saved.
    if files.iter().any(|file| file.r#type == "output") {
        files.retain(|file| file.r#type == "output");
    }
    files
}

fn texts(entry: &Value) -> Vec<String> {
    node_outputs(entry)
        .filter_map(|node| node["text"].as_array())
        .flatten()
        .filter_map(Value::as_str)
        .take(20)
        .map(|whole| text::shortened(whole, 4096).into_owned())
        .collect()
}

impl ComfyUi {
    /// `None` for a job that has not ended, or that ComfyUI does not know.
    pub(crate) async fn history(&self, id: &str) -> Result<Option<History>> {
        let request = self.service.request(Method::GET, &["history", id])?;
        let answer: Value = self.service.json(request).await?;
        let Some(entry) = answer.get(id) else {
            return Ok(None);
        };
        Ok(Some(History {
            ending: ending(&entry["status"]),
            files: files(entry),
            texts: texts(entry),
        }))
    }

    pub(crate) async fn download(&self, output: &Output, limit: usize) -> Result<Vec<u8>> {
        let request = self
            .service
            .request(Method::GET, &["view"])?
            .query(output)
            .timeout(super::TRANSFER_TIME);
        let response = self.service.send(request).await?;
        match response.status() {
            StatusCode::OK => self.service.body(response, limit).await,
            StatusCode::NOT_FOUND => Err(ErrorCode::NotFound.with(format!(
                "ComfyUI no longer has {}. It makes nothing anew for a graph that it has just \
                 run, so change the seed or an input.",
                text::quoted(&without_paths(&output.filename))
            ))),
            status => Err(self.service.refusal(status)),
        }
    }
}
