//! Leaving out an undo together with all that it undid, since the two cancel out.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::unit::Unit;
use crate::contract::Step;
use crate::store::StoredStep;

/// Taking back an undo that does not cancel out brings the steps that it reversed back into force.
pub(super) fn drop_cancelled_steps(units: &mut Vec<Unit>) {
    let all = || units.iter().flat_map(|unit| &unit.steps);
    if all().all(|stored| stored.reverses.is_empty()) {
        return;
    }
    let selected: HashSet<i64> = all().map(|stored| stored.id).collect();
    let has_all_it_reversed = |stored: &&StoredStep| {
        !stored.undone
            && !stored.reverses.is_empty()
            && stored.reverses.iter().all(|id| selected.contains(id))
    };
    let mut cancelled: HashSet<i64> = all()
        .filter(has_all_it_reversed)
        .map(|stored| stored.id)
        .collect();
    loop {
        let played = played_steps(units, &cancelled);
        let history = History::of(all(), &played, &cancelled);
        let cancelled_before = cancelled.len();
        for unit in units.iter() {
            let must_be_played = |stored: &StoredStep| {
                let is_revived = stored.undone && played.contains(&stored.id);
                is_revived || (cancelled.contains(&stored.id) && history.was_passed_over_by(stored))
            };
            // The steps of one undo build on each other, so it is played whole.
            if unit.steps.iter().any(must_be_played) {
                for stored in &unit.steps {
                    cancelled.remove(&stored.id);
                }
            }
        }
        if cancelled.len() == cancelled_before {
            for unit in units.iter_mut() {
                unit.steps.retain(|stored| played.contains(&stored.id));
            }
            units.retain(|unit| !unit.steps.is_empty());
            return;
        }
    }
}

/// The ids of the steps that are left to play. An undone step is among them if its undo is.
fn played_steps(units: &[Unit], cancelled: &HashSet<i64>) -> HashSet<i64> {
    let mut played = HashSet::new();
    let mut revived: HashSet<i64> = HashSet::new();
    for unit in units {
        for stored in &unit.steps {
            let is_left_out = if stored.undone {
                !revived.contains(&stored.id)
            } else {
                cancelled.contains(&stored.id)
            };
            if is_left_out {
                continue;
            }
            played.insert(stored.id);
            if unit.barrier.is_none() {
                revived.extend(&stored.reverses);
            }
        }
    }
    played
}

/// A step that is played, or one of an undo that cancels out.
#[derive(Clone, Copy)]
struct Event {
    id: i64,
    /// For one that cancels out, the oldest step that it took back.
    cancels_from: Option<i64>,
}

/// What happened at each path.
#[derive(Default)]
struct History {
    at: BTreeMap<PathBuf, Vec<Event>>,
    folders_moved_from: BTreeMap<PathBuf, Vec<Event>>,
}

impl History {
    fn of<'a>(
        steps: impl Iterator<Item = &'a StoredStep>,
        played: &HashSet<i64>,
        cancelled: &HashSet<i64>,
    ) -> Self {
        let mut history = Self::default();
        // Making a folder is in nobody's way, and stays in force for as long as the folder is in
        // use.
        for stored in steps.filter(|stored| !stored.step.makes_folder()) {
            let cancels_from = if played.contains(&stored.id) {
                None
            } else if cancelled.contains(&stored.id) {
                stored.reverses.iter().min().copied()
            } else {
                continue;
            };
            let event = Event {
                id: stored.id,
                cancels_from,
            };
            for path in stored.step.paths() {
                history.at.entry(path.to_owned()).or_default().push(event);
            }
            if let Step::Move { from, node, .. } = &stored.step
                && node.is_folder()
            {
                let events = history.folders_moved_from.entry(from.clone()).or_default();
                events.push(event);
            }
        }
        history
    }

    /// Whether `undoing` took back an older step, and left a newer one on the same files. That
    /// newer one can be played only from the state before the undo.
    fn was_passed_over_by(&self, undoing: &StoredStep) -> bool {
        let Some(&oldest) = undoing.reverses.iter().min() else {
            return false;
        };
        let is_between = |event: &Event| {
            let cancels_within = event.cancels_from.is_some_and(|first| first >= oldest);
            (oldest..undoing.id).contains(&event.id) && !cancels_within
        };
        undoing.step.paths().any(|path| {
            let mut moves_above = path
                .ancestors()
                .filter_map(|folder| self.folders_moved_from.get(folder))
                .flatten();
            let mut carried_along = self
                .below(path)
                .filter(|event| event.cancels_from.is_none());
            self.at.get(path).into_iter().flatten().any(is_between)
                || moves_above.any(is_between)
                || (undoing.step.moves_folder() && carried_along.any(is_between))
        })
    }

    fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Event> {
        self.at
            .range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded))
            .take_while(move |(path, _)| path.starts_with(folder))
            .flat_map(|(_, events)| events)
    }
}
