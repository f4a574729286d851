//! What stands at the top of a review, as far as the journal tells it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::contents::Versions;
use super::history::{FileRow, History, Mark};
use super::{file, shown};
use crate::contract::PathChange;
use crate::contract::review::{Conversation, Summary};
use crate::contract::undo::NotUndoable;
use crate::sandbox::files::{Root, git};
use crate::store::StoredStep;
use crate::tools::files::undo::unit::{Barrier, Unit};
use crate::tools::workspace::Row;

/// For each list of the summary, and for the paths of each call in it.
pub(super) const MAX_ENTRIES: usize = 200;

/// The net change, sorted by where the review shows it.
#[derive(Default)]
pub(super) struct Sorted<'a> {
    pub files: Vec<FileRow<'a>>,
    git_config: Vec<FileRow<'a>>,
    git_refs: Vec<String>,
    /// Those that the file tools changed, or that were moved whole.
    skipped_folders: BTreeSet<String>,
}

impl<'a> Sorted<'a> {
    /// This blocks.
    pub(super) fn of(root: &Root, rows: Vec<FileRow<'a>>) -> Self {
        let mut sorted = Self::default();
        let mut is_skipped: HashMap<PathBuf, bool> = HashMap::new();
        for (path, row) in rows {
            if git::is_in_dot_git(&path) {
                let is_folder = row.before.is_folder() || row.after.is_folder();
                if is_folder || git::is_sample_hook(&path) {
                    continue;
                } else if is_ref(&path) {
                    sorted.git_refs.push(shown(&path));
                } else if is_config(&path) {
                    sorted.git_config.push((path, row));
                }
                continue;
            }
            let above = path.ancestors().skip(1);
            let skipped = above
                .filter(|folder| !folder.as_os_str().is_empty())
                .filter(|folder| match is_skipped.get(*folder) {
                    Some(known) => *known,
                    None => *is_skipped
                        .entry(folder.into())
                        .or_insert(root.is_skipped(folder)),
                })
                .last();
            match skipped {
                Some(folder) if belongs_to_skipped(root, folder, &row) => {
                    sorted.skipped_folders.insert(shown(folder));
                }
                _ => sorted.files.push((path, row)),
            }
        }
        sorted
    }
}

/// Otherwise it came from outside the folder, or may be from before that had its marker. Leaving
/// it out would then hide the loss of someone's work.
fn belongs_to_skipped(root: &Root, folder: &Path, row: &Row<'_, Mark<'_>>) -> bool {
    let stayed_inside = row.from.is_none_or(|from| from.starts_with(folder));
    row.change == PathChange::Created || (stayed_inside && root.is_skipped_by_name(folder))
}

fn has_part(path: &Path, name: &str) -> bool {
    let in_git = path
        .iter()
        .skip_while(|part| !git::is_dot_git(part.as_ref()));
    in_git.into_iter().any(|part| part == name)
}

fn is_ref(path: &Path) -> bool {
    let is_named_so =
        has_part(path, "refs") || path.ends_with("HEAD") || path.ends_with("packed-refs");
    is_named_so && !has_part(path, "logs")
}

/// By name, since the repository may be gone.
fn is_config(path: &Path) -> bool {
    let names = [
        "config",
        "config.worktree",
        "info/exclude",
        "info/attributes",
    ];
    let is_named_so = names.iter().any(|name| path.ends_with(name)) || has_part(path, "hooks");
    is_named_so && !has_part(path, "logs")
}

/// This blocks.
pub(super) fn of(history: &History, mut rows: Sorted<'_>, versions: &mut Versions<'_>) -> Summary {
    let count = |change| {
        rows.files
            .iter()
            .filter(|(_, row)| row.change == change)
            .count()
    };
    let mut summary = Summary {
        created: count(PathChange::Created),
        modified: count(PathChange::Modified),
        deleted: count(PathChange::Deleted),
        moved: count(PathChange::Moved),
        git_refs: rows.git_refs,
        being_written: history
            .being_written
            .iter()
            .map(|path| shown(path))
            .collect(),
        ..Summary::default()
    };
    // One more than is shown, so that the list counts as cut.
    for (path, row) in rows.git_config.iter().take(MAX_ENTRIES + 1) {
        summary.git_config.push(file::describe(path, row, versions));
    }
    let mut seen = HashSet::new();
    for unit in &history.selection.units {
        summary.not_undoable.extend(losses_of(unit));
        let conversation = Conversation {
            token: unit.token.clone(),
            session: unit.session.clone(),
        };
        if seen.insert(conversation.clone()) {
            summary.conversations.push(conversation);
        }
    }
    for (call_id, gaps) in &history.selection.gaps {
        rows.skipped_folders.extend(gaps.skipped.iter().cloned());
        let unseen = gaps.unseen.clone();
        summary
            .not_undoable
            .extend(unseen.map(|reason| not_undoable(call_id, reason, Vec::new())));
    }
    summary.skipped_folders = rows.skipped_folders.into_iter().collect();
    summary
}

/// The log adds the tool and its arguments.
fn not_undoable(call_id: &str, reason: String, paths: Vec<String>) -> NotUndoable {
    NotUndoable {
        call_id: call_id.to_owned(),
        tool: String::new(),
        arguments: Value::Null,
        reason,
        paths,
    }
}

fn losses_of(unit: &Unit) -> Vec<NotUndoable> {
    let loss = |barrier: &Barrier, is_lost: &dyn Fn(&StoredStep) -> bool| {
        let lost = unit.steps.iter().filter(|stored| is_lost(stored));
        let paths: BTreeSet<_> = lost.map(|stored| stored.step.target()).collect();
        let paths: Vec<_> = paths.into_iter().take(MAX_ENTRIES).map(shown).collect();
        (!paths.is_empty()).then(|| not_undoable(&unit.call_id, barrier.reason(true), paths))
    };
    match &unit.barrier {
        Some(_) if unit.is_undone => Vec::new(),
        Some(barrier) => Vec::from_iter(loss(barrier, &|_| true)),
        None => {
            let not_kept = loss(&Barrier::NotKept, &|stored| {
                !stored.kept.suffices_for(&stored.step)
            });
            let special = loss(&Barrier::Special, &|stored| stored.step.deletes_special());
            not_kept.into_iter().chain(special).collect()
        }
    }
}
