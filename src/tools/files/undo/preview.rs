//! The diff that a person sees before approving an undo.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::contract::{Node, Step, WorkspacePath};
use crate::sandbox::files::Root;
use crate::store::Journal;
use crate::tools::text::{CUT_MARK, TextFile, unified_diff};
use crate::tools::workspace::{Piece, PlannedStep};

/// The preview shows the diffs of this many files, each of at most this size.
const PREVIEWED_FILES: usize = 20;
const PREVIEWED_BYTES: u64 = 1 << 20;

pub(super) fn diff(root: &Root, journal: &Journal, steps: &[PlannedStep]) -> Option<String> {
    let is_small = |node: &Node| match node {
        Node::File { size, .. } => *size <= PREVIEWED_BYTES,
        other => *other == Node::Absent,
    };
    let mut diff = String::new();
    let mut files = 0;
    for (index, planned) in steps.iter().enumerate() {
        let Step::Replace {
            path,
            before,
            after,
        } = &planned.step
        else {
            continue;
        };
        if !is_small(before) || !is_small(after) || root.denies(path, false) {
            continue;
        }
        let place = place_on_disk(path, &steps[..index]);
        // A command can make files with denied names, and the person may have put secrets in them.
        if root.denies(&place, false) {
            continue;
        }
        if files == PREVIEWED_FILES {
            diff += CUT_MARK;
            break;
        }
        diff.extend(file_diff(root, journal, planned, &place));
        files += 1;
    }
    if diff.is_empty() { None } else { Some(diff) }
}

/// Where a file is now that the `earlier` steps will have moved to `path`.
fn place_on_disk(path: &Path, earlier: &[PlannedStep]) -> PathBuf {
    let mut place = path.to_owned();
    for planned in earlier.iter().rev() {
        if let Step::Move { from, to, .. } = &planned.step {
            place = Step::moved_path(&place, to, from).unwrap_or(place);
        }
    }
    place
}

/// `None` unless both sides can be read as text.
fn file_diff(
    root: &Root,
    journal: &Journal,
    planned: &PlannedStep,
    place: &Path,
) -> Option<String> {
    let Step::Replace {
        path,
        before,
        after,
    } = &planned.step
    else {
        return None;
    };
    let mut old = Vec::new();
    if *before != Node::Absent {
        let file = root.open_file(place).ok()?.file;
        file.take(before.size()).read_to_end(&mut old).ok()?;
    }
    let mut new = Vec::new();
    for piece in &planned.contents {
        match piece {
            Piece::Bytes(bytes) => new.extend(bytes),
            Piece::Existing(length) => new.extend(old.get(..*length as usize)?),
            Piece::Kept(_, length) | Piece::Packed(_, length) => {
                let file = piece.open(&journal.contents).ok()?;
                file.take(*length).read_to_end(&mut new).ok()?;
            }
        }
    }
    let path = WorkspacePath::checked(path.clone(), Path::new(""));
    let old = TextFile::decode(&old, None, &path).ok()?.text;
    let new = TextFile::decode(&new, None, &path).ok()?.text;
    Some(unified_diff(
        &path.to_string(),
        (*before != Node::Absent).then_some(&old),
        (*after != Node::Absent).then_some(&new),
    ))
}
