//! What the operator's undo takes and gives. The route and the tool behind it share these.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{CallId, Time};

/// The name that the operator's undo has in the log.
pub(crate) const TOOL: &str = "undo";

pub(crate) fn plan_id(fingerprint: blake3::Hash) -> String {
    format!("plan_{}", &fingerprint.to_hex()[..24])
}

/// Which changes to undo. At least one of the first five fields is needed, and each narrows the choice.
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
    /// Only these files and folders, from the workspace root. A file is followed through its moves.
    pub paths: Option<Vec<String>>,
    /// Only report what would happen.
    pub dry_run: bool,
    /// The `plan` of a dry run. If the undo would now do anything else, it is a `conflict`.
    pub expected_plan: Option<String>,
    /// Undo the calls that do not conflict. Otherwise one conflict stops all.
    pub skip_conflicts: bool,
    /// Undo even what is too large to redo, and changes whose workspace is gone or unknown.
    /// It never overwrites a later change.
    pub force: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct UndoReport {
    /// The undo's own id. Undo it to redo the changes.
    pub call_id: CallId,
    pub dry_run: bool,
    /// The paths that were put back, or that would be in a dry run. Empty when a conflict stopped the undo.
    pub restored: Vec<String>,
    /// What happened at each path, or would in a dry run.
    pub steps: Vec<UndoStep>,
    /// In a dry run, what it would do to the first twenty text files, as a unified diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// Names all that this report says, for `expected_plan`.
    pub plan: String,
    /// Whether the undo can itself be undone. If not, it needs `force`.
    pub redoable: bool,
    pub conflicts: Vec<Conflict>,
    /// With `paths` and a conflict: paths whose changes are tied to those, as by a move. Adding them may resolve it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tied_paths: Vec<String>,
    /// Commands that ran, and other changes that the journal does not have.
    pub not_undoable: Vec<NotUndoable>,
    /// What else is not quite as it was, such as a folder that stays.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema, ToSchema)]
pub(crate) struct UndoStep {
    pub path: String,
    pub action: Action,
    /// Where it was moved back from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = UndoAction)]
pub(crate) enum Action {
    Restored,
    Removed,
    MovedBack,
}

/// A call that cannot be undone without overwriting a later change, or that depends on such a call.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Conflict {
    pub call_id: String,
    /// Where the later change is.
    pub path: String,
    pub reason: String,
    /// All the paths of the call that are not restored.
    pub paths: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct NotUndoable {
    pub call_id: String,
    pub tool: String,
    pub arguments: Value,
    pub reason: String,
    /// The paths that are not restored, where they are known.
    pub paths: Vec<String>,
}
