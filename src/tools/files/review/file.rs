//! One file's net change, as a diff and notes.

use std::collections::HashSet;
use std::path::Path;

use super::contents::{MAX_BYTES, Versions, is_as_left};
use super::history::Mark;
use super::shown;
use crate::contract::review::ChangedFile;
use crate::contract::{Node, PathChange, WorkspacePath};
use crate::sandbox::files::git;
use crate::tools::text::{FileDiff, TextFile};
use crate::tools::workspace::Row;

const MAX_CALLS: usize = 20;

const SHARED: &str = "Someone else changed it between these calls. \
                      The diff may hold their edit, or show it being lost.";
const CHANGED_SINCE: &str = "It has been changed since, by you or by another call.";
const AS_IT_IS_NOW: &str = "The diff leads to the file as it is now.";

type FileChange<'a> = Row<'a, Mark<'a>>;

/// This blocks.
pub(super) fn describe(
    path: &Path,
    row: &FileChange<'_>,
    versions: &mut Versions<'_>,
) -> ChangedFile {
    let mut notes = Vec::new();
    if row.is_shared {
        notes.push(SHARED.to_owned());
    }
    if row.change == PathChange::Moved && !row.displaced.is_empty() {
        notes.push("It took the place of what was here. Any diff is against that.".to_owned());
    }
    notes.extend(note_on_kind(row.before, row.after));
    let diff = match diff_of(path, row, versions, &mut notes) {
        Ok(diff) => diff,
        Err(why_not) => {
            notes.push(why_not);
            None
        }
    };
    if diff.as_ref().is_some_and(|diff| diff.is_cut) {
        notes.push("The diff is cut short.".to_owned());
    }
    let mut calls = calls_of(row);
    let call_count = calls.len();
    calls.drain(..call_count.saturating_sub(MAX_CALLS));
    let node = if *row.after == Node::Absent {
        row.before
    } else {
        row.after
    };
    ChangedFile {
        path: shown(path),
        change: row.change,
        from: row.from.map(shown),
        is_folder: node.is_folder(),
        added: diff.as_ref().map_or(0, |diff| diff.added),
        removed: diff.as_ref().map_or(0, |diff| diff.removed),
        diff: diff.map(|diff| diff.text),
        notes,
        calls,
        call_count,
    }
}

/// Oldest first.
fn calls_of(row: &FileChange<'_>) -> Vec<String> {
    let mut marks: Vec<_> = row.displaced.iter().chain(row.marks).collect();
    marks.sort_by_key(|mark| mark.stored.id);
    let mut seen = HashSet::new();
    let ids = marks.iter().map(|mark| &mark.unit.call_id);
    ids.filter(|id| seen.insert(*id)).cloned().collect()
}

fn kind_of(node: &Node) -> Option<String> {
    match node {
        Node::Absent => None,
        Node::File { .. } => Some("a file".to_owned()),
        Node::Folder(_) => Some("a folder".to_owned()),
        Node::Link(target) => Some(format!("a link to {}", target.display())),
        Node::Special => Some("a pipe, a socket or a device".to_owned()),
    }
}

/// What a diff does not show: links, a change of kind, and modes.
fn note_on_kind(before: &Node, after: &Node) -> Option<String> {
    let is_plain = |node: &Node| node.is_file() || node.is_folder();
    match (kind_of(before), kind_of(after)) {
        (Some(old), Some(new)) if old != new => Some(format!("It was {old}, and is now {new}.")),
        (Some(old), None) if !is_plain(before) => Some(format!("It was {old}.")),
        (None, Some(new)) if !is_plain(after) => Some(format!("It is {new}.")),
        (None, _) if after.is_file() && after.mode()? & 0o111 != 0 => {
            Some("It is executable.".to_owned())
        }
        _ => {
            let old = before.mode()? & 0o7777;
            let new = after.mode()? & 0o7777;
            (old != new).then(|| format!("Its mode went from {old:o} to {new:o}."))
        }
    }
}

fn sizes(row: &FileChange<'_>) -> String {
    if !row.before.is_file() {
        format!("{} bytes", row.after.size())
    } else if !row.after.is_file() {
        format!("{} bytes", row.before.size())
    } else {
        format!("from {} to {} bytes", row.before.size(), row.after.size())
    }
}

/// `None` if no contents changed. The error says why there is no diff although they did.
fn diff_of(
    path: &Path,
    row: &FileChange<'_>,
    versions: &mut Versions<'_>,
    notes: &mut Vec<String>,
) -> Result<Option<FileDiff>, String> {
    let on_disk = versions.on_disk(path);
    let is_untouched = is_as_left(versions.root, path, row.after, on_disk.as_deref());
    if !is_untouched && row.change == PathChange::Deleted {
        notes.push("Something else is at this path now.".to_owned());
    } else if !is_untouched {
        notes.push(CHANGED_SINCE.to_owned());
    }
    if !has_changed_contents(row) {
        return Ok(None);
    }
    let is_secret = |path: &Path| versions.root.denies(path, false) && !git::is_in_dot_git(path);
    if is_secret(path) || row.from.is_some_and(is_secret) {
        return Err("Its name is on the deny list, so its contents are not shown.".to_owned());
    }
    if row.before.size().max(row.after.size()) > MAX_BYTES {
        return Err(format!("It is too large for a diff: {}.", sizes(row)));
    }

    let new = if !row.after.is_file() {
        None
    } else if is_untouched {
        Some(on_disk.ok_or("It cannot be read.")?)
    } else {
        Some(superseded_contents(row, on_disk, versions, notes)?)
    };
    let old = if row.before.is_file() {
        Some(old_contents(row, new.as_deref(), versions)?)
    } else {
        None
    };
    text_diff(path, row, old, new).map(Some)
}

fn has_changed_contents(row: &FileChange<'_>) -> bool {
    let is_file = row.before.is_file() || row.after.is_file();
    let is_only_moved = row.displaced.is_empty() && row.before == row.after;
    let has_same_hash = row.before.hash().is_some() && row.before.hash() == row.after.hash();
    is_file && !is_only_moved && !has_same_hash
}

/// The new side of a file that has changed since: what the calls left, or else what is there now.
fn superseded_contents(
    row: &FileChange<'_>,
    on_disk: Option<Vec<u8>>,
    versions: &mut Versions<'_>,
    notes: &mut Vec<String>,
) -> Result<Vec<u8>, String> {
    let last = row.marks.last().map_or(0, |mark| mark.stored.id);
    if let Some(left) = versions.superseded(row.after, last, on_disk.as_deref()) {
        return Ok(left);
    }
    let Some(on_disk) = on_disk else {
        return Err("What the calls left in it is not known any more.".to_owned());
    };
    notes.push(AS_IT_IS_NOW.to_owned());
    Ok(on_disk)
}

fn old_contents(
    row: &FileChange<'_>,
    new: Option<&[u8]>,
    versions: &Versions<'_>,
) -> Result<Vec<u8>, String> {
    let marks = if row.displaced.is_empty() {
        row.marks
    } else {
        row.displaced
    };
    versions
        .original(row.before, marks, new)
        .ok_or_else(|| format!("Its old contents are not in the journal: {}.", sizes(row)))
}

fn text_diff(
    path: &Path,
    row: &FileChange<'_>,
    old: Option<Vec<u8>>,
    new: Option<Vec<u8>>,
) -> Result<FileDiff, String> {
    let not_text = |_| format!("It is not text: {}.", sizes(row));
    let name = WorkspacePath::checked(path.to_owned(), Path::new(""));
    let decode = |bytes: Vec<u8>| TextFile::decode(&bytes, None, &name).map(|file| file.text);
    let old = old.map(decode).transpose().map_err(not_text)?;
    let new = new.map(decode).transpose().map_err(not_text)?;
    if old == new {
        return Err("Its text is as it was, in other bytes or again by now.".to_owned());
    }
    if old.iter().chain(&new).all(String::is_empty) {
        return Err("It is empty.".to_owned());
    }
    let old_path = match row.from {
        Some(from) if row.displaced.is_empty() => from,
        _ => path,
    };
    Ok(FileDiff::between(
        (&shown(old_path), old.as_deref()),
        (&shown(path), new.as_deref()),
    ))
}
