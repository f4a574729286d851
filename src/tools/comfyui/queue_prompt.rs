//! `comfyui_queue_prompt`

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::contract::{Approval, Call, ErrorCode, Plan, Result, Tool, ToolSpec};
use crate::upstream::comfyui::{ComfyUi, Submitted};

pub(super) struct QueuePrompt(pub Arc<ComfyUi>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// A graph in ComfyUI's API format: {"id": {"class_type": ..., "inputs": {...}}}.
    prompt: Value,
}

impl Tool for QueuePrompt {
    type Input = Input;
    type Output = Submitted;
    type Prepared = Value;

    fn spec(&self) -> ToolSpec {
        super::comfyui_tool("comfyui_queue_prompt", "Queue a graph in ComfyUI, without waiting for it to run.")
            .approval(Approval::Autonomous)
            .example(json!({"prompt": "{\"1\":{\"class_type\":\"EmptyImage\",\"inputs\":{\"width\":64,\"height\":64,\"batch_size\":1,\"color\":0}},\"2\":{\"class_type\":\"SaveImage\",\"inputs\":{\"images\":[\"1\",0],\"filename_prefix\":\"demo\"}}}"}))
            .error(ErrorCode::InvalidArguments, "ComfyUI refused the graph. The detail names the node and the input.")
            .security("A graph runs outside the sandbox, with all that ComfyUI's nodes can do. The preview lists its node classes.")
    }

    async fn plan(&self, _: &Call, Input { prompt }: Input) -> Result<Plan<Value>> {
        let nodes = prompt.as_object().filter(|nodes| !nodes.is_empty());
        let classes = nodes
            .and_then(|nodes| nodes.values().map(|node| node["class_type"].as_str()).collect::<Option<BTreeSet<_>>>());
        let classes = Vec::from_iter(classes.ok_or_else(|| {
            ErrorCode::InvalidArguments.with("prompt must be a graph in API format, where each node has a class_type. Export it with \"Export (API)\".")
        })?);
        let summary = format!("Run a ComfyUI graph of {}", classes.join(", "));
        Ok(Plan::new(prompt)
            .contacts(self.0.service.host())
            .acts("Queue a ComfyUI job")
            .summary(summary)
            .warning("The graph runs outside the sandbox."))
    }

    async fn run(&self, _: &Call, graph: Value) -> Result<Submitted> {
        self.0.submit(&graph).await
    }
}
