//! The ComfyUI tools.

mod get_queue;
mod list_workflows;
mod queue_prompt;

use std::sync::Arc;

use crate::contract::{AnyTool, Approval, ErrorCode, Permission, ToolSpec};
use crate::upstream::comfyui::ComfyUi;

pub(super) fn tools(comfyui: &Arc<ComfyUi>) -> impl Iterator<Item = AnyTool> {
    let tools = [
        AnyTool::new(list_workflows::ListWorkflows(Arc::clone(comfyui))),
        AnyTool::new(queue_prompt::QueuePrompt(Arc::clone(comfyui))),
        AnyTool::new(get_queue::GetQueue(Arc::clone(comfyui))),
    ];
    tools.into_iter().map(|tool| tool.only_with(comfyui.service.setting, comfyui.service.is_set()))
}

fn comfyui_tool(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description)
        .category("comfyui")
        .permissions([Permission::Network])
        .approval(Approval::Never)
        .error(ErrorCode::UpstreamError, "ComfyUI is unreachable, or gives an answer that makes no sense.")
}
