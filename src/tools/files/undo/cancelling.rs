//! Leaving out an undo together with all that it undid, since the two cancel out.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::selection::Unit;
use crate::contract::Step;
use crate::store::StoredStep;

/// Taking back an undo that does not cancel out brings the steps that it reversed back into force.
pub(super) fn drop_cancelled_steps(units: &mut Vec<Unit>) {
    let all = || units.iter().flat_map(|unit| &unit.steps);
    if all().all(|stored| stored.reverses.is_empty()) {
        return;
    }
    let selected: HashSet<i64> = all().map(|stored| stored.id).collect();
    let in_force = StepsInForce::of(all());
    let cancels_out = |stored: &StoredStep| {
        !stored.reverses.is_empty()
            && stored.reverses.iter().all(|id| selected.contains(id))
            && !in_force.were_passed_over_by(stored)
    };
    let mut revived = HashSet::new();
    for unit in units.iter_mut() {
        // A step that is played needs the folders that the undo made or removed for it.
        let played = unit
            .steps
            .iter()
            .filter(|stored| !stored.undone && !stored.reverses.is_empty() && !cancels_out(stored));
        let holding_folders: HashSet<PathBuf> = played
            .flat_map(|stored| stored.step.paths())
            .flat_map(|path| path.ancestors().skip(1))
            .map(Path::to_owned)
            .collect();
        unit.steps.retain(|stored| {
            if stored.undone {
                return revived.contains(&stored.id);
            }
            !cancels_out(stored) || holding_folders.contains(stored.step.target())
        });
        if unit.barrier.is_none() {
            let steps = unit.steps.iter();
            revived.extend(steps.flat_map(|stored| stored.reverses.iter().copied()));
        }
    }
    units.retain(|unit| !unit.steps.is_empty());
}

/// The ids of the steps that are neither undone nor part of an undo.
#[derive(Default)]
struct StepsInForce {
    at: BTreeMap<PathBuf, Vec<i64>>,
    folders_moved_from: BTreeMap<PathBuf, Vec<i64>>,
}

impl StepsInForce {
    fn of<'a>(steps: impl Iterator<Item = &'a StoredStep>) -> Self {
        let mut in_force = Self::default();
        for stored in steps.filter(|stored| !stored.undone && stored.reverses.is_empty()) {
            for path in stored.step.paths() {
                let ids = in_force.at.entry(path.to_owned()).or_default();
                ids.push(stored.id);
            }
            if let Step::Move { from, node, .. } = &stored.step
                && node.is_folder()
            {
                let ids = in_force.folders_moved_from.entry(from.clone()).or_default();
                ids.push(stored.id);
            }
        }
        in_force
    }

    /// Whether `undoing` took back an older step, and left a newer one on the same files. That
    /// newer one can be played only from the state before the undo.
    fn were_passed_over_by(&self, undoing: &StoredStep) -> bool {
        let Some(&oldest) = undoing.reverses.iter().min() else {
            return false;
        };
        let is_between = |ids: &Vec<i64>| ids.iter().any(|id| (oldest..undoing.id).contains(id));
        undoing.step.paths().any(|path| {
            let mut moves_above = path
                .ancestors()
                .filter_map(|folder| self.folders_moved_from.get(folder));
            self.at.get(path).is_some_and(is_between)
                || moves_above.any(is_between)
                || (undoing.step.moves_folder() && self.below(path).any(is_between))
        })
    }

    fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Vec<i64>> {
        self.at
            .range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded))
            .take_while(move |(path, _)| path.starts_with(folder))
            .map(|(_, ids)| ids)
    }
}
