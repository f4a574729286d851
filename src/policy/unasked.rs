//! The one place that decides whether a call may run without a person.

use std::sync::Arc;

use super::{Grant, Grants};
use crate::contract::{Approval, Intent, Mode, ToolContext, ToolSpec};

/// Why a call needs no person.
pub(crate) enum Unasked {
    ToolNeverAsks,
    Exemption(&'static str),
    Pane,
    InteractiveToken,
    Grant(Arc<Grant>),
    /// It holds only if the journal has room for the call.
    AutoMode,
}

impl Unasked {
    /// `level` is the tool's, and `mode` the token's. `None` means that the operator must be asked.
    pub(crate) fn find(
        grants: &Grants,
        context: &ToolContext,
        tool: &ToolSpec,
        level: Approval,
        mode: Mode,
        intent: &Intent,
    ) -> Option<Self> {
        if intent.always_asks {
            return None;
        }
        if level == Approval::Never {
            return Some(Self::ToolNeverAsks);
        }
        if let Some(rule) = intent.exemption {
            return Some(Self::Exemption(rule));
        }
        // The page cannot warn the person that a change is too large to undo.
        if context.acts_by_pane() && !intent.is_too_large_to_undo {
            return Some(Self::Pane);
        }
        if !context.is_autonomous() {
            return Some(Self::InteractiveToken);
        }
        if let Some(grant) = grants.covering(context, &tool.name, intent) {
            return Some(Self::Grant(grant));
        }
        Self::is_automatic(mode, tool, intent).then_some(Self::AutoMode)
    }

    /// Whether auto mode is on, and covers the call.
    pub(crate) fn is_automatic(mode: Mode, tool: &ToolSpec, intent: &Intent) -> bool {
        mode == Mode::Auto && tool.is_sandboxed && !intent.always_asks && intent.is_contained()
    }

    /// Only a grant will do. A person who confirms a command at the frontend has not seen its
    /// hosts.
    pub(crate) fn for_connection(
        grants: &Grants,
        context: &ToolContext,
        tool: &str,
        intent: &Intent,
    ) -> Option<Self> {
        grants.covering(context, tool, intent).map(Self::Grant)
    }
}
