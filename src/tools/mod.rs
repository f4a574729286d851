//! The built-in tools: a folder or file for each family, and a file for each tool.

mod bridged;
mod comfyui;
mod commands;
mod desktop;
mod documents;
mod files;
mod graphchan;
mod media;
mod memory;
mod system_info;
mod text;
mod web;
mod workspace;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use bridged::bridged_tools;
pub(crate) use commands::{
    Attachment, DockCommand, JobDetail, JobInfo, Runner, ShellMessage, UserShell, custom_tools,
};
pub(crate) use documents::Documents;
pub(crate) use files::{Archive, Downloaded, Reviewer, SKILL_FOLDERS, Uploads};
pub use workspace::{Change, Workspace};

use crate::config::Settings;
use crate::contract::AnyTool;
use crate::store::Store;
use crate::upstream::Services;

/// What the built-in tools work with.
pub(crate) struct Equipment<'a> {
    pub settings: &'a Settings,
    pub runner: &'a Arc<Runner>,
    pub workspace: &'a Workspace,
    pub documents: &'a Arc<Documents>,
    pub uploads: &'a Arc<Uploads>,
    pub store: &'a Store,
    pub services: &'a Services,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct NoArguments {}

pub(crate) fn built_in(equipment: &Equipment<'_>) -> Vec<AnyTool> {
    let mut tools = files::tools(equipment);
    tools.extend(commands::tools(equipment.runner));
    let system_info = system_info::GetSystemInfo(Arc::clone(equipment.runner));
    tools.push(AnyTool::new(system_info));
    tools.extend(desktop::tools(
        &equipment.settings.desktop,
        equipment.workspace,
    ));
    tools.push(AnyTool::new(web::HttpFetch::new(equipment)));
    tools.extend(memory::tools(equipment));
    tools.extend(comfyui::tools(equipment));
    tools.extend(media::tools(equipment));
    tools.extend(graphchan::tools(equipment));
    tools
}
