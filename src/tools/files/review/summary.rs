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
pub(super) struct Sections<'a> {
    pub files: Vec<FileRow<'a>>,
    git_config: Vec<FileRow<'a>>,
    git_refs: Vec<String>,
    /// Those that the file tools changed, or that were moved whole.
    skipped_folders: BTreeSet<String>,
}

impl<'a> Sections<'a> {
    /// This blocks.
    pub(super) fn of(root: &Root, rows: Vec<FileRow<'a>>) -> Self {
        let mut sections = Self::default();
        let mut known_folders = HashMap::new();
        for (path, row) in rows {
            if git::is_in_dot_git(&path) {
                sections.add_git_row(path, row);
                continue;
            }
            match outermost_skipped_folder(root, &path, &mut known_folders) {
                Some(folder) if belongs_to_skipped(root, folder, &row) => {
                    sections.skipped_folders.insert(shown(folder));
                }
                _ => sections.files.push((path, row)),
            }
        }
        sections
    }

    /// Of git's own files, only refs and config are shown.
    fn add_git_row(&mut self, path: PathBuf, row: Row<'a, Mark<'a>>) {
        let is_folder = row.before.is_folder() || row.after.is_folder();
        if is_folder || git::is_sample_hook(&path) {
            return;
        }
        if is_ref(&path) {
            self.git_refs.push(shown(&path));
        } else if is_config(&path) {
            self.git_config.push((path, row));
        }
    }
}

/// `known` remembers for each folder whether it is skipped.
fn outermost_skipped_folder<'a>(
    root: &Root,
    path: &'a Path,
    known: &mut HashMap<PathBuf, bool>,
) -> Option<&'a Path> {
    let mut outermost = None;
    for folder in path.ancestors().skip(1) {
        if folder.as_os_str().is_empty() {
            continue;
        }
        let is_skipped = match known.get(folder) {
            Some(is_skipped) => *is_skipped,
            None => {
                let is_skipped = root.is_skipped(folder);
                known.insert(folder.to_owned(), is_skipped);
                is_skipped
            }
        };
        if is_skipped {
            outermost = Some(folder);
        }
    }
    outermost
}

/// A file does not belong to a skipped folder if it came from outside, or may be from before the
/// folder had its marker. Leaving such a file out would hide the loss of someone's work.
fn belongs_to_skipped(root: &Root, folder: &Path, row: &Row<'_, Mark<'_>>) -> bool {
    let stayed_inside = row.from.is_none_or(|from| from.starts_with(folder));
    row.change == PathChange::Created || (stayed_inside && root.is_skipped_by_name(folder))
}

fn has_part_in_git(path: &Path, name: &str) -> bool {
    path.iter()
        .skip_while(|part| !git::is_dot_git(part.as_ref()))
        .any(|part| part == name)
}

fn is_ref(path: &Path) -> bool {
    let is_named_so =
        has_part_in_git(path, "refs") || path.ends_with("HEAD") || path.ends_with("packed-refs");
    is_named_so && !has_part_in_git(path, "logs")
}

/// By name, since the repository may be gone.
fn is_config(path: &Path) -> bool {
    let names = [
        "config",
        "config.worktree",
        "info/exclude",
        "info/attributes",
    ];
    let is_named_so =
        names.iter().any(|name| path.ends_with(name)) || has_part_in_git(path, "hooks");
    is_named_so && !has_part_in_git(path, "logs")
}

/// This blocks.
pub(super) fn of(
    history: &History,
    mut rows: Sections<'_>,
    versions: &mut Versions<'_>,
) -> Summary {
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
        if let Some(reason) = &gaps.unseen {
            let unseen = not_undoable(call_id, reason.clone(), Vec::new());
            summary.not_undoable.push(unseen);
        }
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
    match &unit.barrier {
        Some(_) if unit.is_undone => Vec::new(),
        Some(barrier) => Vec::from_iter(loss(unit, barrier, |_| true)),
        None => {
            let is_not_kept = |stored: &StoredStep| !stored.kept.suffices_for(&stored.step);
            let is_special = |stored: &StoredStep| stored.step.deletes_special();
            let not_kept = loss(unit, &Barrier::NotKept, is_not_kept);
            let special = loss(unit, &Barrier::Special, is_special);
            not_kept.into_iter().chain(special).collect()
        }
    }
}

/// `None` if none of the unit's steps is lost.
fn loss(
    unit: &Unit,
    barrier: &Barrier,
    is_lost: impl Fn(&StoredStep) -> bool,
) -> Option<NotUndoable> {
    let lost = unit.steps.iter().filter(|stored| is_lost(stored));
    let paths: BTreeSet<_> = lost.map(|stored| stored.step.target()).collect();
    if paths.is_empty() {
        return None;
    }
    let paths = paths.into_iter().take(MAX_ENTRIES).map(shown).collect();
    let is_operator = true;
    Some(not_undoable(
        &unit.call_id,
        barrier.reason(is_operator),
        paths,
    ))
}
