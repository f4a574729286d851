//! What the operator's undo takes and gives. The route and the tool behind it share these.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{CallId, Time};

/// The name that the operator's undo has in the log.
pub(crate) const TOOL: &str = "undo";

/// Which changes to undo. At least one of the first four fields is needed, and each narrows the choice.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct UndoRequest {
    /// One call.
    pub call_id: Option<String>,
    /// Calls made with this token.
    pub token: Option<String>,
    /// Calls of this conversation.
    pub session: Option<String>,
    /// Calls at or after this time.
    #[schemars(with = "Option<String>")]
    pub since: Option<Time>,
    /// Only report what would happen.
    pub dry_run: bool,
    /// Undo the calls that do not conflict. Otherwise one conflict stops all.
    pub skip_conflicts: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct UndoReport {
    /// The undo's own id. Undo it to redo the changes.
    pub call_id: CallId,
    pub dry_run: bool,
    /// The paths that were put back, or that would be in a dry run. Empty when a conflict stopped the undo.
    pub restored: Vec<String>,
    pub conflicts: Vec<Conflict>,
    /// Commands that ran, and other changes that the journal does not have.
    pub not_undoable: Vec<NotUndoable>,
}

/// A call that cannot be undone without overwriting a later change.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Conflict {
    pub call_id: String,
    pub path: String,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct NotUndoable {
    pub call_id: String,
    pub tool: String,
    pub arguments: Value,
    pub reason: String,
}
