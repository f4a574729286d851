//! The net change that a command has made to the workspace.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A file that was made and removed again is not in it. A `.git` counts as one path, and a folder
/// only where nothing in it does.
#[derive(Clone, Debug, Default)]
pub(crate) struct NetChange {
    /// From the workspace root, in order.
    pub paths: Vec<ChangedPath>,
    /// Skipped folders that were touched, and files that cannot come back.
    pub not_kept: Vec<PathBuf>,
    /// Why an undo cannot take back all of it, skipped folders aside.
    pub not_undoable: Option<String>,
    /// The gate saw all that the command did.
    pub is_complete: bool,
    pub refused: Option<Refused>,
}

/// What the journal could not keep. In auto mode, the gate refuses to change it.
#[derive(Clone, Debug)]
pub(crate) struct Refused {
    pub paths: Vec<PathBuf>,
    /// In words that follow "because".
    pub cause: &'static str,
}

#[derive(Clone, Debug)]
pub(crate) struct ChangedPath {
    pub path: PathBuf,
    pub change: PathChange,
    /// Where it was moved from.
    pub from: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PathChange {
    Created,
    Modified,
    Deleted,
    Moved,
}

impl fmt::Display for PathChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl NetChange {
    pub(crate) fn is_known_to_be_nothing(&self) -> bool {
        self.is_complete && self.paths.is_empty() && self.not_kept.is_empty()
    }

    /// Every path by which the log finds the command.
    pub(crate) fn all_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let changed = self.paths.iter();
        let changed =
            changed.flat_map(|changed| std::iter::once(&changed.path).chain(&changed.from));
        let refused = self.refused.iter().flat_map(|refused| &refused.paths);
        changed.chain(&self.not_kept).chain(refused)
    }
}
