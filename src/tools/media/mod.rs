//! Pictures, sound and video: showing them in a chat, and looking at them.

mod display_file;
mod evaluate_local_image;
mod picture;
mod publish_media_to_chat;
mod publishing;

use std::sync::Arc;

pub(super) use picture::{image_type, is_for_models};
pub(super) use publishing::{Media, media_type};

use super::Equipment;
use crate::contract::AnyTool;

pub(super) fn tools(equipment: &Equipment<'_>) -> [AnyTool; 3] {
    let workspace = equipment.workspace;
    let model = &equipment.services.model;
    [
        AnyTool::new(display_file::DisplayFile(workspace.clone())),
        AnyTool::new(publish_media_to_chat::PublishMediaToChat(workspace.clone())),
        AnyTool::new(evaluate_local_image::EvaluateLocalImage {
            workspace: workspace.clone(),
            model: Arc::clone(model),
        })
        .only_with(model.service.setting, model.service.is_set()),
    ]
}
