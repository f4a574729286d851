//! Narrowing an undo to some paths, while following each file through the moves that it made.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::contract::Step;
use crate::store::StoredStep;

/// It is given the changes newest first.
pub(super) struct PathFilter {
    /// The asked paths, and the other names that their files have had. Empty for all.
    wanted: BTreeSet<PathBuf>,
    unmatched: BTreeSet<PathBuf>,
    /// Moves of folders that stay in force, newest first. Older steps must use the new names.
    standing_moves: Vec<(PathBuf, PathBuf)>,
}

impl PathFilter {
    pub(super) fn new(paths: &[PathBuf]) -> Self {
        let wanted: BTreeSet<_> = paths.iter().cloned().collect();
        Self {
            unmatched: wanted.clone(),
            wanted,
            standing_moves: Vec::new(),
        }
    }

    pub(super) fn unmatched(self) -> Vec<PathBuf> {
        self.unmatched.into_iter().collect()
    }

    /// Keeps the wanted steps of one change, and those of the folders that hold them.
    pub(super) fn narrow(&mut self, steps: &mut Vec<StoredStep>) {
        if self.wanted.is_empty() {
            return;
        }
        let mut chosen = HashSet::new();
        let mut holding_folders = HashSet::new();
        for stored in steps.iter_mut().rev() {
            let was_wanted = self.touches_wanted(&stored.step);
            let named_then = stored.step.clone();
            stored.step.paths_mut().for_each(|path| self.rename(path));
            if self.touches_wanted(&stored.step) || was_wanted {
                chosen.insert(stored.id);
                let folders = stored
                    .step
                    .paths()
                    .flat_map(|path| path.ancestors().skip(1));
                holding_folders.extend(folders.map(Path::to_owned));
                if let Step::Move { .. } = stored.step {
                    self.wanted.extend(stored.step.paths().map(Path::to_owned));
                }
            } else if let Step::Move { from, to, node } = named_then
                && node.is_folder()
                && !stored.undone
            {
                self.standing_moves.push((from, to));
            }
        }
        steps.retain(|stored| {
            let holds_chosen = stored.step.makes_or_removes_folder()
                && holding_folders.contains(stored.step.target());
            chosen.contains(&stored.id) || holds_chosen
        });
    }

    /// Another workspace's moves say nothing about the names in this one.
    pub(super) fn narrow_foreign(&mut self, steps: &mut Vec<StoredStep>) {
        if !self.wanted.is_empty() {
            steps.retain(|stored| self.touches_wanted(&stored.step));
        }
    }

    fn touches_wanted(&mut self, step: &Step) -> bool {
        let mut is_wanted = false;
        for place in step.paths().flat_map(Path::ancestors) {
            is_wanted |= self.wanted.contains(place);
            self.unmatched.remove(place);
        }
        is_wanted
    }

    fn rename(&self, path: &mut PathBuf) {
        for (from, to) in self.standing_moves.iter().rev() {
            if let Some(moved) = Step::moved_path(path, from, to) {
                *path = moved;
            }
        }
    }
}
