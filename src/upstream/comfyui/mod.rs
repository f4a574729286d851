//! ComfyUI's HTTP API. Its tracebacks, paths and keys stop here.

mod events;
mod history;
mod rejection;
mod workflows;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use events::{Event, Events, Progress};
pub(crate) use history::{Ending, History, Output};
pub(crate) use rejection::{NodeErrors, describe};
use reqwest::header::HeaderValue;
use reqwest::multipart::{Form, Part};
use reqwest::{Method, StatusCode};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Service;
use crate::config::ComfyuiSettings;
use crate::contract::{CallId, Result};

const TRANSFER_TIME: Duration = Duration::from_secs(600);

pub(crate) struct ComfyUi {
    pub service: Service,
    workflows_dir: Option<PathBuf>,
    /// For the nodes of hosted models.
    api_key: Option<SecretString>,
}

pub(crate) struct Submission {
    pub prompt: Value,
    /// In the editor's format. ComfyUI puts it into each result, and some custom nodes need it.
    pub workflow: Option<Value>,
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

/// `[number, prompt_id, graph, extra_data, ...]`. The rest stays unparsed, since `extra_data` can
/// hold API keys.
type QueueItem = Vec<Box<RawValue>>;

impl Queued {
    fn of(item: &QueueItem) -> Option<Self> {
        Some(Self {
            number: item.first()?.get().parse().ok()?,
            prompt_id: serde_json::from_str(item.get(1)?.get()).ok()?,
        })
    }
}

fn in_running_order(items: &[QueueItem]) -> Vec<Queued> {
    let number = |job: &Queued| job.number.as_f64().unwrap_or_default();
    let mut jobs: Vec<_> = items.iter().filter_map(Queued::of).collect();
    jobs.sort_by(|a, b| number(a).total_cmp(&number(b)));
    jobs
}

impl ComfyUi {
    pub(crate) fn new(
        settings: &ComfyuiSettings,
        authorization: Option<HeaderValue>,
        api_key: Option<SecretString>,
    ) -> Self {
        let mut service = Service::new(
            "ComfyUI",
            "comfyui.url",
            settings.url.as_ref(),
            authorization,
        );
        if let Some(user) = &settings.user {
            service.headers.insert("comfy-user", user.0.clone());
        }
        Self {
            service,
            workflows_dir: settings.workflows_dir.clone(),
            api_key,
        }
    }

    /// The schemas of those of these classes that ComfyUI has.
    pub(crate) async fn schemas(
        &self,
        classes: BTreeSet<String>,
    ) -> Result<HashMap<String, Value>> {
        let request = self.service.request(Method::GET, &["object_info"])?;
        // The other classes are left unparsed, since there can be thousands.
        let all: HashMap<String, Box<RawValue>> = self.service.json(request).await?;
        let wanted = all.into_iter().filter(|(class, _)| classes.contains(class));
        Ok(wanted
            .filter_map(|(class, schema)| Some((class, serde_json::from_str(schema.get()).ok()?)))
            .collect())
    }

    /// The models of one kind or, without `kind`, the kinds.
    pub(crate) async fn model_names(&self, kind: Option<&str>) -> Result<Vec<String>> {
        let path: Vec<_> = ["models"].into_iter().chain(kind).collect();
        let request = self.service.request(Method::GET, &path)?;
        self.service.json(request).await
    }

    /// Gives the name that a loader node knows the file by.
    pub(crate) async fn upload(&self, name: String, bytes: Vec<u8>) -> Result<String> {
        #[derive(Deserialize)]
        struct Uploaded {
            name: String,
            #[serde(default)]
            subfolder: String,
        }
        let form = Form::new().part("image", Part::bytes(bytes).file_name(name));
        let request = self
            .service
            .request(Method::POST, &["upload", "image"])?
            .multipart(form)
            .timeout(TRANSFER_TIME);
        let Uploaded { name, subfolder } = self.service.json(request).await?;
        Ok(if subfolder.is_empty() {
            name
        } else {
            format!("{subfolder}/{name}")
        })
    }

    /// Removes those of these jobs that have not started.
    pub(crate) async fn dequeue(&self, ids: &[String]) -> Result<()> {
        self.post("queue", json!({"delete": ids})).await
    }

    pub(crate) async fn interrupt(&self, id: &str) -> Result<()> {
        self.post("interrupt", json!({"prompt_id": id})).await
    }

    /// For the routes that answer with only a status.
    async fn post(&self, route: &str, body: Value) -> Result<()> {
        let request = self.service.request(Method::POST, &[route])?.json(&body);
        let status = self.service.send(request).await?.status();
        if status.is_success() {
            Ok(())
        } else {
            Err(self.service.refusal(status))
        }
    }

    pub(crate) async fn queue(&self) -> Result<Queue> {
        #[derive(Deserialize)]
        struct Raw {
            queue_running: Vec<QueueItem>,
            queue_pending: Vec<QueueItem>,
        }
        let request = self.service.request(Method::GET, &["queue"])?;
        let raw: Raw = self.service.json(request).await?;
        Ok(Queue {
            running: in_running_order(&raw.queue_running),
            pending: in_running_order(&raw.queue_pending),
        })
    }

    pub(crate) async fn submit(&self, submission: Submission, call: CallId) -> Result<Submitted> {
        let mut body = json!({"client_id": call, "extra_data": {}});
        body["prompt"] = submission.prompt;
        if let Some(workflow) = submission.workflow {
            body["extra_data"]["extra_pnginfo"]["workflow"] = workflow;
        }
        if let Some(key) = &self.api_key {
            body["extra_data"]["api_key_comfy_org"] = key.expose_secret().into();
        }
        let request = self.service.request(Method::POST, &["prompt"])?;
        let response = self.service.send(request.json(&body)).await?;
        match response.status() {
            StatusCode::OK => {
                let mut submitted: Submitted = self.service.parse(response).await?;
                self.name_choices(&mut submitted.node_errors).await;
                Ok(submitted)
            }
            StatusCode::BAD_REQUEST => {
                let mut rejection: rejection::Rejection = self.service.parse(response).await?;
                self.name_choices(&mut rejection.node_errors).await;
                Err(rejection.into())
            }
            status => Err(self.service.refusal(status)),
        }
    }
}
