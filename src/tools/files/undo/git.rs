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
    for stored in steps {
        if let Step::Replace {
            path,
            before: Node::Absent,
            after: Node::File { .. },
        } = &stored.step
            && let Some(git_dir) = git_dir_of_ref(root, path)
            && is_ref_in_use(root, git_dir, path, &mut is_untouched)
        {
            return Some(path);
        }
    }
    None
}

/// `None` if `path` is no ref.
fn git_dir_of_ref<'a>(root: &Root, path: &'a Path) -> Option<&'a Path> {
    path.ancestors()
        .filter(|folder| folder.ends_with("refs"))
        .filter_map(Path::parent)
        .find(|folder| root.is_git_dir(folder))
}

fn is_ref_in_use(
    root: &Root,
    git_dir: &Path,
    ref_path: &Path,
    mut is_untouched: impl FnMut(&Path) -> bool,
) -> bool {
    let Ok(name) = ref_path.strip_prefix(git_dir) else {
        return false;
    };
    let line_end = [b" ", name.as_os_str().as_encoded_bytes(), b"\n"].concat();
    let names_ref = |text: Vec<u8>| memchr::memmem::find(&text, &line_end).is_some();
    let changed_at = |path: &Path| Some(root.inspect(path).ok()?.stamp?.changed_at());
    let ref_changed_at = changed_at(ref_path);
    // Packing a ref removes its own file.
    let referrer = match ref_changed_at {
        Some(_) => git_dir.join("HEAD"),
        None => git_dir.join("packed-refs"),
    };
    is_untouched(&referrer)
        && changed_at(&referrer) > ref_changed_at
        && root.read_control(&referrer).is_some_and(names_ref)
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
    match old_contents(journal, stored) {
        Some(text) => !root.is_harmless_control(path, control, &text),
        None => true,
    }
}
