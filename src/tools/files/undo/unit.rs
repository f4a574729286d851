//! The groups of steps that an undo takes back whole, and what can bar one.

use std::path::PathBuf;

use crate::store::{Loss, StoredStep};

/// Why steps cannot be taken back, whatever the disk holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::tools::files) enum Barrier {
    Lost(Loss),
    Damaged,
    /// A command went on past what the journal keeps, or changed a file that could not be read.
    NotKept,
    Special,
    /// An agent's undo would put back one of git's hooks, or config that can run a program.
    GitControl,
    /// The steps were made in the workspace that is now at this path.
    Elsewhere(PathBuf),
    /// The steps' workspace is gone or unknown, and this one does not match them.
    Unclaimed,
}

impl Barrier {
    pub(in crate::tools::files) fn reason(&self, is_operator: bool) -> String {
        let reason = match self {
            Self::Lost(Loss::TooLarge) => "It was too large for the journal (undo.max_change_mb).",
            Self::Lost(Loss::Evicted) => {
                "It has left the journal, to make room for later changes (undo.max_size_mb)."
            }
            Self::Lost(Loss::Expired) => "It has left the journal with age (undo.retention_days).",
            Self::Damaged => "The old contents are missing from the journal, or damaged there.",
            Self::NotKept => {
                "The old contents were not kept: they were too large for the journal \
                 (undo.max_change_mb), or could not be read or saved."
            }
            Self::GitControl => {
                "Only the operator can put back git's hooks, or config that can run a program."
            }
            Self::Special => "Pipes, sockets and devices do not come back.",
            Self::Elsewhere(_) | Self::Unclaimed if !is_operator => {
                "It was made in another workspace."
            }
            Self::Elsewhere(path) => &format!(
                "It was made in another workspace. To undo it, start the daemon on {}.",
                path.display()
            ),
            Self::Unclaimed => {
                "Nothing shows that it was made in this workspace. If it was, undo it with force."
            }
        };
        reason.to_owned()
    }

    /// Whether the barrier holds for some files of a change, and leaves the rest free.
    pub(super) fn is_for_single_files(&self) -> bool {
        matches!(self, Self::Damaged | Self::NotKept | Self::GitControl)
    }

    pub(super) fn is_foreign(&self) -> bool {
        matches!(self, Self::Elsewhere(_) | Self::Unclaimed)
    }
}

/// Steps of one change, which are taken back together or not at all.
pub(in crate::tools::files) struct Unit {
    pub call_id: String,
    pub token: String,
    pub session: Option<String>,
    /// In the order in which they were made.
    pub steps: Vec<StoredStep>,
    pub barrier: Option<Barrier>,
    pub by_command: bool,
    /// The change is an undo itself, so it may have taken back a command's steps.
    pub is_undo: bool,
    /// The change is undone as things stand, so leaving it out loses nothing.
    pub is_undone: bool,
}

impl Unit {
    /// Whether the change was made in another workspace, or in an unknown one.
    pub(super) fn is_foreign(&self) -> bool {
        self.barrier.as_ref().is_some_and(Barrier::is_foreign)
    }

    /// Another unit of the same change.
    pub(super) fn part(&self, steps: Vec<StoredStep>, barrier: Option<Barrier>) -> Self {
        Self {
            call_id: self.call_id.clone(),
            token: self.token.clone(),
            session: self.session.clone(),
            steps,
            barrier,
            ..*self
        }
    }
}
