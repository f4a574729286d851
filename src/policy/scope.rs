//! Which tools and effects a caller may use at all.

use std::sync::Arc;

use crate::config::ToolSettings;
use crate::contract::{ErrorCode, Permission, Result, ToolContext, ToolSpec};

#[derive(Debug)]
pub(crate) struct Scope {
    permissions: Vec<Permission>,
    disabled: Vec<String>,
}

impl Scope {
    pub(crate) fn new(settings: &ToolSettings) -> Self {
        Self { permissions: settings.permissions.clone(), disabled: settings.disabled.clone() }
    }

    /// What both the settings and the token give.
    pub(crate) fn permissions(&self, context: &ToolContext) -> Arc<[Permission]> {
        self.permissions.iter().copied().filter(|given| context.token.scope.permissions.contains(given)).collect()
    }

    /// Serves both listing and calling, so the two cannot disagree.
    pub(crate) fn check_tool(&self, context: &ToolContext, tool: &ToolSpec) -> Result<()> {
        let name = &tool.name;
        if !context.token.is_live() {
            return Err(ErrorCode::Unauthenticated
                .with("This token was revoked or has expired. Ask the operator for a new one."));
        }
        if tool.internal {
            return Ok(());
        }
        if self.disabled.contains(name) {
            return Err(ErrorCode::ToolNotAllowed.with(format!("The operator has disabled {name}. Use another tool.")));
        }
        if !context.lists_allow(name) {
            return Err(ErrorCode::ToolNotAllowed
                .with(format!("{name} is not among the tools allowed to this token or request. Use a listed tool.")));
        }
        self.check_permissions(context, name, &tool.permissions)
    }

    pub(crate) fn check_permissions(&self, context: &ToolContext, tool: &str, needed: &[Permission]) -> Result<()> {
        for permission in needed {
            let withheld_by = if !self.permissions.contains(permission) {
                "the daemon's settings withhold"
            } else if !context.token.scope.permissions.contains(permission) {
                "this token lacks"
            } else {
                continue;
            };
            return Err(ErrorCode::ToolNotAllowed.with(format!(
                "This {tool} call needs the {permission} permission, which {withheld_by}. Do without it, or ask the operator."
            )));
        }
        Ok(())
    }
}
