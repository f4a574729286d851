//! Which tools and effects a caller may use at all.

use std::sync::Arc;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::Settings;
use crate::contract::{
    ErrorCode, Mode, Origin, Permission, Result, ToolContext, ToolError, ToolSpec,
};

/// What holds for every token. It starts from the settings, and a change lasts until the daemon stops. A pause lasts
/// until it is ended.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Policy {
    pub permissions: Vec<Permission>,
    /// Tools that nobody may call.
    pub disabled: Vec<String>,
    /// Every call is refused.
    pub paused: bool,
    /// For the tokens that have no mode of their own.
    #[serde(default)]
    pub mode: Mode,
    /// Where auto mode protects less on this machine, or still asks. Show these before it is turned on.
    #[serde(default)]
    pub auto_warnings: Vec<String>,
}

/// Fields that are left out stay as they are.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PolicyChange {
    pub permissions: Option<Vec<Permission>>,
    pub disabled: Option<Vec<String>>,
    /// Pausing, like taking a permission away, also stops the calls, agent runs and jobs that are under way.
    pub paused: Option<bool>,
    /// With `auto`, the waiting calls that it covers go on. With `ask`, running jobs do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// Ignored, so that a policy can be sent back as it was read.
    #[serde(default, skip_serializing, rename = "auto_warnings")]
    pub _auto_warnings: Option<Vec<String>>,
}

impl Policy {
    pub(crate) fn at_start(settings: &Settings, paused: bool, auto_warnings: Vec<String>) -> Self {
        Self {
            permissions: settings.tools.permissions.clone(),
            disabled: settings.tools.disabled.clone(),
            paused,
            mode: settings.approvals.mode,
            auto_warnings,
        }
    }

    pub(crate) fn changed(&self, change: PolicyChange) -> Self {
        Self {
            permissions: change
                .permissions
                .unwrap_or_else(|| self.permissions.clone()),
            disabled: change.disabled.unwrap_or_else(|| self.disabled.clone()),
            paused: change.paused.unwrap_or(self.paused),
            mode: change.mode.unwrap_or(self.mode),
            auto_warnings: self.auto_warnings.clone(),
        }
    }

    /// What both allow.
    pub(crate) fn narrowed_by(&self, other: &Self) -> Self {
        Self {
            permissions: self
                .permissions
                .iter()
                .copied()
                .filter(|given| other.permissions.contains(given))
                .collect(),
            disabled: [&self.disabled[..], &other.disabled].concat(),
            paused: self.paused || other.paused,
            mode: match self.mode {
                Mode::Ask => Mode::Ask,
                Mode::Auto => other.mode,
            },
            auto_warnings: self.auto_warnings.clone(),
        }
    }
}

pub(crate) fn paused_error() -> ToolError {
    ErrorCode::ToolNotAllowed.with("The operator has paused all tools. Stop, and tell the user.")
}

#[derive(Debug)]
pub(crate) struct Scope(RwLock<Policy>);

impl Scope {
    pub(crate) fn new(policy: Policy) -> Self {
        Self(RwLock::new(policy))
    }

    pub(crate) fn mode(&self) -> Mode {
        self.0.read().mode
    }

    pub(crate) fn policy(&self) -> Policy {
        self.0.read().clone()
    }

    pub(crate) fn set(&self, policy: Policy) {
        *self.0.write() = policy;
    }

    /// What both the settings and the token give.
    pub(crate) fn permissions(&self, context: &ToolContext) -> Arc<[Permission]> {
        self.0
            .read()
            .permissions
            .iter()
            .copied()
            .filter(|given| context.token.scope.permissions.contains(given))
            .collect()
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
        if tool.is_for_open_webui && context.origin != Origin::OpenWebuiModel {
            return Err(ErrorCode::ToolNotAllowed.with(format!(
                "{name} works only on Open WebUI's terminal connection. Use a listed tool."
            )));
        }
        if self.0.read().paused {
            return Err(paused_error());
        }
        if self.0.read().disabled.contains(name) {
            return Err(ErrorCode::ToolNotAllowed.with(format!(
                "The operator has disabled {name}. Use another tool."
            )));
        }
        if !context.lists_allow(name) {
            return Err(ErrorCode::ToolNotAllowed.with(format!(
                "{name} is not among the tools allowed to this token or request. Use a listed tool."
            )));
        }
        self.check_permissions(context, name, &tool.permissions)
    }

    pub(crate) fn check_permissions(
        &self,
        context: &ToolContext,
        tool: &str,
        needed: &[Permission],
    ) -> Result<()> {
        for permission in needed {
            let withheld_by = if !self.0.read().permissions.contains(permission) {
                "the daemon's settings withhold"
            } else if !context.token.scope.permissions.contains(permission) {
                "this token lacks"
            } else {
                continue;
            };
            return Err(ErrorCode::ToolNotAllowed.with(format!(
                "This {tool} call needs the {permission} permission, which {withheld_by}. \
                 Do without it, or ask the operator."
            )));
        }
        Ok(())
    }
}
