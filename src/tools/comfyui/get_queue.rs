//! `comfyui_get_queue`

use std::sync::Arc;

use serde_json::json;

use crate::contract::{Call, Plan, Result, Tool, ToolSpec};
use crate::tools::NoArguments;
use crate::upstream::comfyui::{ComfyUi, Queue};

pub(super) struct GetQueue(pub Arc<ComfyUi>);

impl Tool for GetQueue {
    type Input = NoArguments;
    type Output = Queue;
    type Prepared = ();

    fn spec(&self) -> ToolSpec {
        super::comfyui_tool(
            "comfyui_get_queue",
            "See which jobs ComfyUI is running, and which are waiting.",
        )
        .polls()
        .example(json!({}))
        .security("It gives the ids of everyone's jobs, but not their graphs or keys.")
    }

    async fn plan(&self, _: &Call, _: NoArguments) -> Result<Plan<()>> {
        Ok(Plan::new(()).contacts(self.0.service.host()))
    }

    async fn run(&self, _: &Call, (): ()) -> Result<Queue> {
        self.0.queue().await
    }
}
