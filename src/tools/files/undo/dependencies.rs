//! Which changes must be left alone when another one is.
//!
//! A change that stays always blocks the earlier ones on its paths, which lie under it. It blocks a
//! later one that built on what it left: when a move of `m` stays, the new `m` that was written in
//! its place must stay too, or there would be no `m` at all.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::subtree::take_below;
use super::unit::{Barrier, Unit};
use crate::contract::{Node, Step};
use crate::store::StoredStep;

/// Units are known by their place in the selection.
pub(super) struct Dependencies {
    /// For each unit, those that must stay if it does.
    blocks: Vec<BTreeSet<usize>>,
}

/// The latest step at a path.
struct Latest<'a> {
    unit: usize,
    left: &'a Node,
}

/// One end of the move of a folder.
#[derive(Clone, Copy)]
struct MovedFolder {
    unit: usize,
    is_old_name: bool,
}

struct Builder<'a> {
    units: &'a [Unit],
    blocks: Vec<BTreeSet<usize>>,
    latest: BTreeMap<PathBuf, Latest<'a>>,
    moved_folders: HashMap<&'a Path, MovedFolder>,
    /// The unit of each step that is in force only if its undo is taken back.
    undone: HashMap<i64, usize>,
}

impl Dependencies {
    pub(super) fn of(units: &[Unit]) -> Self {
        let mut builder = Builder {
            units,
            blocks: vec![BTreeSet::new(); units.len()],
            latest: BTreeMap::new(),
            moved_folders: HashMap::new(),
            undone: HashMap::new(),
        };
        for (index, unit) in units.iter().enumerate().rev() {
            // Nothing here rests on another workspace's files, or on a pipe.
            let is_apart = |barrier: &Barrier| barrier.is_foreign() || *barrier == Barrier::Special;
            if unit.barrier.as_ref().is_some_and(is_apart) {
                continue;
            }
            for stored in &unit.steps {
                if !stored.is_on_git_index() {
                    builder.add(index, &stored.step);
                }
                builder.add_reversal(index, stored);
            }
        }
        Self {
            blocks: builder.blocks,
        }
    }

    /// Calls `skip` for all that depends on `unit`, directly or not. `skip` says whether the unit
    /// is newly skipped.
    pub(super) fn spread(&self, unit: usize, mut skip: impl FnMut(usize) -> bool) {
        let mut pending = vec![unit];
        while let Some(skipped) = pending.pop() {
            for &blocked in &self.blocks[skipped] {
                if skip(blocked) {
                    pending.push(blocked);
                }
            }
        }
    }
}

impl<'a> Builder<'a> {
    fn add(&mut self, unit: usize, step: &'a Step) {
        match step {
            Step::Replace {
                path,
                before,
                after,
            } => self.touch(unit, path, before, after),
            Step::Move { from, to, node } => {
                self.touch(unit, from, node, &Node::Absent);
                self.touch(unit, to, &Node::Absent, node);
                if node.is_folder() {
                    self.move_folder(unit, from, to);
                }
            }
            Step::Unchanged { .. } => {}
        }
    }

    /// An undo that is taken back must not revive a change that then stays.
    fn add_reversal(&mut self, unit: usize, stored: &StoredStep) {
        if stored.undone {
            self.undone.insert(stored.id, unit);
        }
        for reversed in &stored.reverses {
            if let Some(&revived) = self.undone.get(reversed) {
                self.block(revived, unit);
            }
        }
    }

    fn touch(&mut self, unit: usize, path: &Path, found: &Node, left: &'a Node) {
        for folder in path.ancestors() {
            let Some(&moved) = self.moved_folders.get(folder) else {
                continue;
            };
            // Files that took the folder's place stay with its move. Those inside it need not.
            if moved.is_old_name {
                self.block(moved.unit, unit);
            }
            // One damaged file must not cost the whole folder its way back.
            let barrier = self.units[unit].barrier.as_ref();
            if !barrier.is_some_and(Barrier::is_for_single_files) {
                self.block(unit, moved.unit);
            }
        }
        let Some(earlier) = self.latest.insert(path.to_owned(), Latest { unit, left }) else {
            return;
        };
        // Two calls that ran side by side can both have made a folder.
        if earlier.left.is_folder() && left.is_folder() {
            return;
        }
        self.block(unit, earlier.unit);
        // Otherwise the person changed the file in between, and the later change built on that.
        if earlier.left.matches(found) {
            self.block(earlier.unit, unit);
        }
    }

    fn move_folder(&mut self, unit: usize, from: &'a Path, to: &'a Path) {
        for (_, earlier) in take_below(&mut self.latest, to) {
            self.block(unit, earlier.unit);
        }
        for (path, earlier) in take_below(&mut self.latest, from) {
            self.block(unit, earlier.unit);
            if let Some(moved) = Step::moved_path(&path, from, to) {
                self.latest.insert(moved, earlier);
            }
        }
        for (path, is_old_name) in [(from, true), (to, false)] {
            let end = MovedFolder { unit, is_old_name };
            self.moved_folders.insert(path, end);
        }
    }

    fn block(&mut self, skipped: usize, dependent: usize) {
        if skipped != dependent {
            self.blocks[skipped].insert(dependent);
        }
    }
}
