//! `comfyui_queue_prompt`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Backend, graph};
use crate::contract::{Approval, Call, ErrorCode, Plan, Result, Tool, ToolSpec};
use crate::upstream::comfyui::{Submission, Submitted};

pub(super) struct QueuePrompt(pub Arc<Backend>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// A graph as the editor saves it, or in API format: {"id": {"class_type": ..., "inputs": {...}}}.
    prompt: Value,
}

const EXAMPLE: &str = concat!(
    r#"{"1":{"class_type":"EmptyImage","#,
    r#""inputs":{"width":64,"height":64,"batch_size":1,"color":0}},"#,
    r#""2":{"class_type":"SaveImage","inputs":{"images":["1",0],"filename_prefix":"demo"}}}"#,
);

impl Tool for QueuePrompt {
    type Input = Input;
    type Output = Submitted;
    type Prepared = Submission;

    fn spec(&self) -> ToolSpec {
        super::comfyui_tool(
            "comfyui_queue_prompt",
            "Queue a graph of your own in ComfyUI, without waiting. comfyui_get_result \
             fetches what it makes.",
        )
        .approval(Approval::Autonomous)
        .example(json!({"prompt": EXAMPLE}))
        .error(
            ErrorCode::InvalidArguments,
            "ComfyUI refused the graph. The detail names the node and the input.",
        )
        .security(
            "A graph runs outside the sandbox, with all that ComfyUI's nodes can do. The \
             preview lists its node classes.",
        )
    }

    async fn plan(&self, _: &Call, Input { prompt }: Input) -> Result<Plan<Submission>> {
        let what = "a ComfyUI graph";
        let plan = if graph::is_editor_format(&prompt) {
            let saved = Arc::new(prompt);
            let graph = self.0.read_graph(&saved).await?.graph;
            let plan = self.0.plan_to_run(what, graph.classes(), &graph);
            plan.map(|()| super::submission_of(&graph, &saved))
        } else {
            let nodes = Value::Object(graph::api_nodes(&prompt)?.clone());
            let plan = self.0.plan_to_run(what, graph::classes_in(&nodes)?, &nodes);
            plan.map(|()| Submission {
                prompt: nodes,
                workflow: None,
            })
        };
        Ok(plan.open_ended())
    }

    async fn run(&self, call: &Call, submission: Submission) -> Result<Submitted> {
        let submitted = self.0.comfyui.submit(submission, call.id()).await?;
        self.0.record_job(call, &submitted, &[]).await?;
        Ok(submitted)
    }
}
