//! ComfyUI's HTTP API. Its tracebacks, paths and keys stop here.

mod rejection;

pub(crate) use rejection::NodeErrors;
use reqwest::header::HeaderValue;
use reqwest::{Method, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Service;
use crate::config::ComfyuiSettings;
use crate::contract::Result;

pub(crate) struct ComfyUi {
    pub service: Service,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Queued {
    pub prompt_id: String,
    /// Lower numbers run first.
    pub number: serde_json::Number,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Queue {
    pub running: Vec<Queued>,
    /// In the order that they will run.
    pub pending: Vec<Queued>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Submitted {
    #[serde(flatten)]
    pub job: Queued,
    /// By node id. Outputs that depend on these nodes were dropped, and the others run.
    #[serde(default)]
    pub node_errors: NodeErrors,
}

impl ComfyUi {
    pub(crate) fn new(settings: &ComfyuiSettings, authorization: Option<HeaderValue>) -> Self {
        Self { service: Service::new("ComfyUI", "comfyui.url", settings.url.as_ref(), authorization) }
    }

    /// The paths of the saved workflows, in no order.
    pub(crate) async fn workflows(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Saved {
            path: String,
        }
        let query = [("dir", "workflows"), ("recurse", "true"), ("full_info", "true")];
        let Some(saved) =
            self.service.find::<Vec<Saved>>(self.service.request(Method::GET, &["userdata"])?.query(&query)).await?
        else {
            // A fresh install has no such folder. A wrong URL gives 404 too, but has no queue either.
            return self.queue().await.map(|_| Vec::new());
        };
        Ok(saved.into_iter().map(|saved| saved.path).filter(|path| path.to_lowercase().ends_with(".json")).collect())
    }

    pub(crate) async fn queue(&self) -> Result<Queue> {
        /// An item is `[number, prompt_id, graph, extra_data, ...]`, and `extra_data` can hold API keys.
        #[derive(Deserialize)]
        struct Raw {
            queue_running: Vec<Vec<Box<serde_json::value::RawValue>>>,
            queue_pending: Vec<Vec<Box<serde_json::value::RawValue>>>,
        }
        let raw: Raw = self.service.json(self.service.request(Method::GET, &["queue"])?).await?;
        let [running, pending] = [raw.queue_running, raw.queue_pending].map(|items| {
            let job = |item: &Vec<Box<serde_json::value::RawValue>>| {
                let (number, prompt_id) = (item.first()?.get(), item.get(1)?.get());
                Some(Queued { number: number.parse().ok()?, prompt_id: serde_json::from_str(prompt_id).ok()? })
            };
            let mut jobs: Vec<_> = items.iter().filter_map(job).collect();
            jobs.sort_by(|a, b| {
                a.number.as_f64().unwrap_or_default().total_cmp(&b.number.as_f64().unwrap_or_default())
            });
            jobs
        });
        Ok(Queue { running, pending })
    }

    pub(crate) async fn submit(&self, graph: &Value) -> Result<Submitted> {
        let response =
            self.service.send(self.service.request(Method::POST, &["prompt"])?.json(&json!({"prompt": graph}))).await?;
        match response.status() {
            StatusCode::OK => self.service.parse(response).await,
            StatusCode::BAD_REQUEST => Err(self.service.parse::<rejection::Rejection>(response).await?.into()),
            status => Err(self.service.refusal(status)),
        }
    }
}
