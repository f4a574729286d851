//! What the operator's review takes and gives. The route and the code behind it share these.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::undo::NotUndoable;
use super::{PathChange, Time};

#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReviewQuery {
    /// Changes made with this token.
    pub token: Option<String>,
    /// Changes of this conversation.
    pub session: Option<String>,
    /// Changes at or after this time.
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<Time>,
    /// List only this file, or what lies below this folder. From the workspace root.
    pub path: Option<String>,
    /// How many files to give; 100 without it, and never more than 1000. A page of large diffs has fewer.
    #[param(minimum = 1)]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Review {
    /// On the first page only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// By path. `.git` and skipped folders are left out.
    pub files: Vec<ChangedFile>,
    /// The calls that this page names, as far as the log still has them.
    pub calls: Vec<ReviewedCall>,
    /// The cursor for more files, if there are any.
    pub next: Option<String>,
}

/// The counts are of all pages. The rest is what to know before reading the files.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[schema(as = ReviewSummary)]
pub(crate) struct Summary {
    pub created: usize,
    pub modified: usize,
    pub deleted: usize,
    pub moved: usize,
    /// What an undo leaves as it is, newest first.
    pub not_undoable: Vec<NotUndoable>,
    /// Folders of `undo.skip` that were touched. What commands did there is not known.
    pub skipped_folders: Vec<String>,
    /// Changes to git's config and hooks.
    pub git_config: Vec<ChangedFile>,
    /// Branches, tags and `HEAD`s that were moved, as paths.
    pub git_refs: Vec<String>,
    /// The hosts that commands and tools reached, or were kept from. A command with the full network
    /// is in `not_undoable`, since its hosts are not known.
    pub hosts: Vec<ReachedHost>,
    /// Files that a running command has open. Their change is not complete.
    pub being_written: Vec<String>,
    /// Those that made the changes, latest first.
    pub conversations: Vec<Conversation>,
    /// One of these lists was cut at 200 entries. Choose fewer changes to see the rest.
    pub truncated: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ChangedFile {
    /// From the workspace root.
    pub path: String,
    pub change: PathChange,
    /// Where it was moved from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    pub is_folder: bool,
    /// Unified, and cut at 256 KB. Where it is null although the contents changed, `notes` says why.
    pub diff: Option<String>,
    /// Lines, in the whole diff.
    pub added: usize,
    pub removed: usize,
    /// What the diff does not tell, such as that someone else changed the file too.
    pub notes: Vec<String>,
    /// The ids of the last 20 calls that made the change, oldest first.
    pub calls: Vec<String>,
    pub call_count: usize,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ReviewedCall {
    pub call_id: String,
    pub time: Time,
    pub tool: String,
    /// The start of its command, if it ran one.
    pub command: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct ReachedHost {
    /// As `name:port`.
    pub host: String,
    /// False if every try was blocked.
    pub reached: bool,
    pub calls: usize,
    /// By commands.
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub(crate) struct Conversation {
    pub token: String,
    pub session: Option<String>,
}
