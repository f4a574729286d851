//! What an undo must know of git.

use std::io::Read;
use std::path::Path;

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

/// Of these steps, a ref that was made and that git has built on since: it is in `packed-refs` now,
/// or was checked out. `is_untouched` says whether the undo leaves a path as it is on the disk.
pub(super) fn ref_in_use<'a>(
    root: &Root,
    steps: &[&'a StoredStep],
    mut is_untouched: impl FnMut(&Path) -> bool,
) -> Option<&'a Path> {
    steps.iter().find_map(|stored| {
        let Step::Replace {
            path,
            before: Node::Absent,
            after: Node::File { .. },
        } = &stored.step
        else {
            return None;
        };
        let refs = path.ancestors().filter(|folder| folder.ends_with("refs"));
        let git_dir = refs
            .filter_map(Path::parent)
            .find(|folder| root.is_git_dir(folder))?;
        let name = path
            .strip_prefix(git_dir)
            .ok()?
            .as_os_str()
            .as_encoded_bytes();
        let line_end = [b" ", name, b"\n"].concat();
        let changed_at = |path: &Path| Some(root.inspect(path).ok()?.stamp?.changed_at());
        let made = changed_at(path);
        let user = git_dir.join(if made.is_some() {
            "HEAD"
        } else {
            "packed-refs"
        });
        let names_it = |text: Vec<u8>| memchr::memmem::find(&text, &line_end).is_some();
        let is_in_use = is_untouched(&user)
            && changed_at(&user) > made
            && root.read_control(&user).is_some_and(names_it);
        is_in_use.then_some(path.as_path())
    })
}

/// Whether taking the step back would give git a program to run.
pub(super) fn would_arm(root: &Root, journal: &Journal, stored: &StoredStep) -> bool {
    let Step::Replace { path, before, .. } = &stored.step else {
        return false;
    };
    let has_threats = |folder| !root.git_threats(folder, folder).is_empty();
    if *before != Node::Absent && root.git_dir_completed_by(path).is_some_and(has_threats) {
        return true;
    }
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
