//! What an undo must know of git.

use std::io::Read;

use blake3::Hash;

use crate::contract::{Kept, Node, Step};
use crate::sandbox::files::Root;
use crate::sandbox::files::git::{self, Control, index};
use crate::store::{Journal, StoredStep};

/// The file that a step replaced, if the journal has it whole.
fn old_contents(journal: &Journal, stored: &StoredStep) -> Option<Vec<u8>> {
    let Step::Replace { before, .. } = &stored.step else {
        return None;
    };
    let file = match stored.kept {
        Kept::Whole(hash) => journal.contents.read(&hash),
        Kept::Packed(slot) => journal.contents.read_packed(slot),
        Kept::Nothing | Kept::Prefix | Kept::Tail(_) => return None,
    };
    let mut contents = Vec::new();
    let length = before.size().min(index::MAX_BYTES);
    file.ok()?.take(length).read_to_end(&mut contents).ok()?;
    Some(contents)
}

/// What was staged in the index that a step replaced.
pub(super) fn staged_before(journal: &Journal, stored: &StoredStep) -> Option<Hash> {
    index::staged(&old_contents(journal, stored)?)
}

/// Whether taking the step back would give git a program to run.
pub(super) fn would_arm(root: &Root, journal: &Journal, stored: &StoredStep) -> bool {
    let Step::Replace { path, before, .. } = &stored.step else {
        return false;
    };
    if matches!(before, Node::Absent | Node::Folder(_)) {
        return false;
    }
    let control = match root.git_control(path) {
        Some((_, control)) => control,
        None if git::is_dot_git(path) => Control::GitFile,
        None => return false,
    };
    !old_contents(journal, stored)
        .is_some_and(|text| root.is_harmless_control(path, control, &text))
}
