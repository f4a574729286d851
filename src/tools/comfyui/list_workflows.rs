//! `comfyui_list_workflows`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::contract::{Call, Plan, Result, Tool, ToolSpec};
use crate::tools::NoArguments;
use crate::upstream::comfyui::ComfyUi;

pub(super) struct ListWorkflows(pub Arc<ComfyUi>);

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    /// Sorted by name.
    workflows: Vec<Workflow>,
}

#[derive(Serialize, JsonSchema)]
struct Workflow {
    name: String,
}

impl Tool for ListWorkflows {
    type Input = NoArguments;
    type Output = Output;
    type Prepared = ();

    fn spec(&self) -> ToolSpec {
        super::comfyui_tool(
            "comfyui_list_workflows",
            "List the workflows that the user has saved for ComfyUI.",
        )
        .example(json!({}))
        .security("It gives only names.")
    }

    async fn plan(&self, _: &Call, _: NoArguments) -> Result<Plan<()>> {
        Ok(Plan::new(()).contacts(self.0.service.host()))
    }

    async fn run(&self, _: &Call, (): ()) -> Result<Output> {
        let names = self.0.workflows().await?;
        Ok(Output {
            workflows: names.into_iter().map(|name| Workflow { name }).collect(),
        })
    }
}
