//! The built-in tools: a folder or file for each family, and a file for each tool.

mod comfyui;
mod files;
mod media;
mod system_info;
mod text;
mod workspace;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
pub use workspace::{Change, Workspace};

use crate::contract::AnyTool;
use crate::store::Store;
use crate::upstream::comfyui::ComfyUi;

/// What the built-in tools work with.
pub(crate) struct Equipment<'a> {
    pub workspace: &'a Workspace,
    pub store: &'a Store,
    pub comfyui: Arc<ComfyUi>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct NoArguments {}

pub(crate) fn built_in(equipment: &Equipment<'_>) -> Vec<AnyTool> {
    let mut tools = files::tools(equipment.workspace, &equipment.store.calls);
    tools.push(AnyTool::new(system_info::GetSystemInfo));
    tools.extend(comfyui::tools(&equipment.comfyui));
    tools
}
