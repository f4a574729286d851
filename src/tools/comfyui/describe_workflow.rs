//! `comfyui_describe_workflow`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::graph::Settable;
use super::{Backend, Loaded};
use crate::contract::{Call, ErrorCode, Plan, Result, Tool, ToolSpec, blocking};

pub(super) struct DescribeWorkflow(pub Arc<Backend>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// A name from comfyui_list_workflows.
    workflow: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    workflow: String,
    /// Prompts, seeds and images first.
    inputs: Vec<Settable>,
}

impl Tool for DescribeWorkflow {
    type Input = Input;
    type Output = Output;
    type Prepared = String;

    fn spec(&self) -> ToolSpec {
        super::comfyui_tool(
            "comfyui_describe_workflow",
            "List the inputs of a saved workflow that comfyui_generate can set, with their \
             values and choices.",
        )
        .example(json!({"workflow": "portrait.json"}))
        .error(ErrorCode::NotFound, "No workflow has that name.")
        .error(
            ErrorCode::InvalidArguments,
            "It needs a node that ComfyUI lacks, or its links form a cycle.",
        )
        .security(
            "It shows every value that the workflow's nodes hold, so keep keys out of \
             workflows.",
        )
    }

    async fn plan(&self, _: &Call, input: Input) -> Result<Plan<String>> {
        Ok(Plan::new(input.workflow).contacts(self.0.comfyui.service.host()))
    }

    async fn run(&self, _: &Call, name: String) -> Result<Output> {
        let saved = self.0.comfyui.workflow(&name).await?;
        let Loaded { graph, schemas } = self.0.read_graph(&Arc::new(saved.contents)).await?;
        let inputs = blocking(move || graph.settable(&schemas, &graph.roles(&schemas))).await;
        Ok(Output {
            workflow: saved.name,
            inputs,
        })
    }
}
