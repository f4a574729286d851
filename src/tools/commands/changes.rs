//! What a command's reply says of the files that it changed.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use crate::contract::{NetChange, PathChange, Refused, json, text};
use crate::sandbox::files::View;

/// In each of the two lists.
const MAX_PATHS: usize = 100;
const PATHS_IN_NOTE: usize = 5;

/// The net change to the workspace. A file that was made and removed again is not in it, and a
/// `.git` counts as one path.
#[derive(Clone, Serialize, JsonSchema)]
pub(super) struct Changes {
    created: usize,
    modified: usize,
    deleted: usize,
    moved: usize,
    /// The first hundred at most.
    paths: Vec<ChangedPath>,
    /// `undo_change` with `call_id` takes it all back, but for the skipped folders in `not_kept`.
    undoable: bool,
    /// What an undo leaves as it is: folders that can be made again, and files too large to keep.
    not_kept: Vec<String>,
    /// Why it is not undoable.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// For the reply's note: what auto mode refused.
    #[serde(skip)]
    pub refusal: Option<String>,
}

#[derive(Clone, Serialize, JsonSchema)]
struct ChangedPath {
    path: String,
    change: PathChange,
    /// Where it was moved from.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
}

impl Changes {
    pub(super) fn of(net: &NetChange, view: &View) -> Self {
        let count = |wanted| {
            net.paths
                .iter()
                .filter(|path| path.change == wanted)
                .count()
        };
        let show = |path: &Path| view.show(path);
        let paths = net.paths.iter().take(MAX_PATHS).map(|changed| ChangedPath {
            path: show(&changed.path),
            change: changed.change,
            from: changed.from.as_deref().map(show),
        });
        Self {
            created: count(PathChange::Created),
            modified: count(PathChange::Modified),
            deleted: count(PathChange::Deleted),
            moved: count(PathChange::Moved),
            paths: paths.collect(),
            undoable: net.not_undoable.is_none(),
            not_kept: net
                .not_kept
                .iter()
                .take(MAX_PATHS)
                .map(|path| show(path))
                .collect(),
            reason: net.not_undoable.clone(),
            refusal: net
                .refused
                .as_ref()
                .map(|refused| refusal_note(refused, view)),
        }
    }

    /// Shortens the lists until each takes at most `budget` bytes of JSON.
    pub(super) fn within(mut self, budget: usize) -> Self {
        shorten(&mut self.paths, budget);
        shorten(&mut self.not_kept, budget);
        self
    }
}

/// Such as `writing to "a", "b"`.
fn writes_in_words(refused: &Refused, view: &View) -> String {
    let named = refused.paths.iter().take(PATHS_IN_NOTE);
    let mut named: Vec<_> = named.map(|path| text::quoted(&view.show(path))).collect();
    if refused.paths.len() > PATHS_IN_NOTE {
        named.push("and more".to_owned());
    }
    if named.is_empty() {
        return "some writes".to_owned();
    }
    format!("writing to {}", named.join(", "))
}

/// For the person in their shell, who gets no reply to read it in.
pub(super) fn loss_notice(lost: &Refused, view: &View) -> String {
    let what = writes_in_words(lost, view);
    format!("An undo cannot take back {what}, because {}.", lost.cause)
}

fn refusal_note(refused: &Refused, view: &View) -> String {
    let what = writes_in_words(refused, view);
    format!(
        "Auto mode refused {what} with \"Operation not permitted\", because {}. Reading still \
         works. If a change is meant, run a command with undo: false, which asks the operator.",
        refused.cause
    )
}

fn shorten(list: &mut Vec<impl Serialize>, budget: usize) {
    let mut used = 0;
    list.retain(|item| {
        used += json::len(item) + 1;
        used <= budget
    });
}
