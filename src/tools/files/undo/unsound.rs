//! Setting aside the steps that cannot come back. They become units of their own, so that one
//! damaged file does not cost the rest of a deleted folder.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use blake3::Hash;
use tokio_util::sync::CancellationToken;

use super::git;
use super::unit::{Barrier, Unit};
use crate::contract::{Call, ErrorCode, Kept, Node, PathMap, Result, Step, stream};
use crate::sandbox::files::Root;
use crate::store::{Journal, StoredStep};

/// This reads all the old contents.
pub(super) fn set_aside(
    selected: Vec<Unit>,
    root: &Root,
    journal: &Journal,
    call: &Call,
) -> Result<Vec<Unit>> {
    let mut contents = ContentsCheck {
        journal,
        cancel: &call.cancel,
        is_sound: HashMap::new(),
    };
    let mut units = Vec::new();
    for mut unit in selected {
        if unit.barrier.is_none() {
            if unit.by_command {
                let is_not_kept = |stored: &StoredStep| !stored.kept.suffices_for(&stored.step);
                units.extend(split_off(&mut unit, Barrier::NotKept, is_not_kept));
            }
            let is_damaged = |stored: &StoredStep| contents.is_damaged(stored);
            units.extend(split_off(&mut unit, Barrier::Damaged, is_damaged));
            if !call.context.token.is_operator() {
                let arms_git = |stored: &StoredStep| git::would_arm(root, journal, stored);
                units.extend(split_off(&mut unit, Barrier::GitControl, arms_git));
            }
            let is_special = |stored: &StoredStep| stored.step.deletes_special();
            units.extend(split_off(&mut unit, Barrier::Special, is_special));
        }
        let overtaken = split_off_overtaken(&mut unit);
        units.push(unit);
        units.extend(overtaken);
    }
    if call.cancel.is_cancelled() {
        return Err(ErrorCode::Cancelled.with("The undo was stopped before it changed anything."));
    }
    Ok(units)
}

/// Moves the barred steps, if there are any, into a unit of their own.
fn split_off(
    unit: &mut Unit,
    barrier: Barrier,
    mut is_barred: impl FnMut(&StoredStep) -> bool,
) -> Option<Unit> {
    let mut ids = HashSet::new();
    let mut files = HashSet::new();
    for stored in &unit.steps {
        if is_barred(stored) {
            ids.insert(stored.id);
            files.insert(stored.step.target().to_owned());
        }
    }
    // A command can have several steps on one file, and they build on each other.
    let is_on_same_file = |step: &Step| {
        barrier.is_for_single_files()
            && matches!(step, Step::Replace { path, .. } if files.contains(path))
    };
    let must_go =
        |stored: &mut StoredStep| ids.contains(&stored.id) || is_on_same_file(&stored.step);
    let steps: Vec<_> = unit.steps.extract_if(.., must_go).collect();
    if steps.is_empty() {
        return None;
    }
    Some(unit.part(steps, Some(barrier)))
}

/// If the person changed a file between two of a command's steps on it, the earlier steps
/// conflict. Apart from those, the later ones can still bring back what the person wrote.
fn split_off_overtaken(unit: &mut Unit) -> Option<Unit> {
    if !unit.by_command || unit.barrier.is_some() {
        return None;
    }
    // For each path, what the latest step left there, and the ids of the steps that led to that.
    let mut so_far: PathMap<(&Node, Vec<i64>)> = PathMap::default();
    let mut overtaken = HashSet::new();
    for stored in unit.steps.iter().filter(|stored| !stored.is_on_git_index()) {
        let Step::Replace {
            path,
            before,
            after,
        } = &stored.step
        else {
            for path in stored.step.paths() {
                so_far.take_tree(path);
            }
            continue;
        };
        let (left, mut ids) = so_far.remove(path).unwrap_or((before, Vec::new()));
        if left.is_file() && before.is_file() && !left.matches(before) {
            overtaken.extend(ids.drain(..));
        }
        ids.push(stored.id);
        so_far.insert(path.clone(), (after, ids));
    }
    let steps: Vec<_> = unit
        .steps
        .extract_if(.., |stored| overtaken.contains(&stored.id))
        .collect();
    if steps.is_empty() {
        return None;
    }
    Some(unit.part(steps, None))
}

/// Checks old contents in the journal against their hashes.
struct ContentsCheck<'a> {
    journal: &'a Journal,
    cancel: &'a CancellationToken,
    /// Many steps can share their contents, which are read only once.
    is_sound: HashMap<Hash, bool>,
}

impl ContentsCheck<'_> {
    fn is_damaged(&mut self, stored: &StoredStep) -> bool {
        let Some(hash) = stored.kept.content() else {
            return !stored.kept.suffices_for(&stored.step) || self.is_damaged_in_pack(stored);
        };
        let contents = &self.journal.contents;
        let check = || contents.is_sound(&hash, self.cancel).unwrap_or(false);
        let is_sound = *self.is_sound.entry(hash).or_insert_with(check);
        !is_sound
    }

    fn is_damaged_in_pack(&self, stored: &StoredStep) -> bool {
        let Kept::Packed(slot) = stored.kept else {
            return false;
        };
        let Step::Replace { before, .. } = &stored.step else {
            return false;
        };
        let pack = self.journal.contents.read_packed(slot);
        let hash = pack.and_then(|pack| stream::hash(pack.take(before.size()), self.cancel));
        hash.ok() != before.hash()
    }
}
