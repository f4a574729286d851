//! The steps that came after the chosen ones, and that an undo leaves in force.
//!
//! A path can be as an undo wants it because the person put it back, or because a later call did.
//! Only the first makes the step undone. After the second, undoing that later call would bring
//! back what nothing could take away again.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::unit::Unit;
use crate::contract::{Result, Step};
use crate::store::{ChangeFilter, Journal, StoredStep};

pub(super) struct LaterSteps<'a> {
    journal: &'a Journal,
    units: &'a [Unit],
    /// Read on first use, since most undos find no path as it should be already.
    by_path: Option<HashMap<PathBuf, Vec<LaterStep>>>,
}

struct LaterStep {
    id: i64,
    /// For a step of an undo, the oldest step that it took back.
    oldest_reversed: Option<i64>,
    moves_folder: bool,
}

impl LaterStep {
    /// An undo of steps that all came after `step` leaves things as `step` left them.
    fn follows(&self, step: i64) -> bool {
        self.id > step && self.oldest_reversed.is_none_or(|oldest| oldest < step)
    }
}

impl<'a> LaterSteps<'a> {
    pub(super) fn new(journal: &'a Journal, units: &'a [Unit]) -> Self {
        Self {
            journal,
            units,
            by_path: None,
        }
    }

    /// Whether a later step changed a path of `stored`, or moved a folder above it.
    pub(super) fn touch(&mut self, stored: &StoredStep) -> Result<bool> {
        let by_path = match &self.by_path {
            Some(by_path) => by_path,
            None => self.by_path.insert(self.read()?),
        };
        for path in stored.step.paths() {
            for place in path.ancestors() {
                let reaches_path = |step: &LaterStep| place == path || step.moves_folder;
                let mut steps = by_path.get(place).into_iter().flatten();
                if steps.any(|step| step.follows(stored.id) && reaches_path(step)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn read(&self) -> Result<HashMap<PathBuf, Vec<LaterStep>>> {
        let chosen = || self.units.iter().flat_map(|unit| &unit.steps);
        let chosen_ids: HashSet<i64> = chosen().map(|stored| stored.id).collect();
        let places: HashSet<&Path> = chosen()
            .flat_map(|stored| stored.step.paths())
            .flat_map(Path::ancestors)
            .collect();
        let filter = ChangeFilter {
            workspace: Some(self.journal.workspace()),
            since_step: chosen_ids.iter().min().copied(),
            ..ChangeFilter::default()
        };
        let mut by_path: HashMap<PathBuf, Vec<LaterStep>> = HashMap::new();
        self.journal.for_each_change(&filter, |change| {
            for stored in &change.steps {
                let is_idle = matches!(stored.step, Step::Unchanged { .. });
                if stored.undone || is_idle || chosen_ids.contains(&stored.id) {
                    continue;
                }
                for path in stored.step.paths().filter(|path| places.contains(path)) {
                    by_path.entry(path.to_owned()).or_default().push(LaterStep {
                        id: stored.id,
                        oldest_reversed: stored.reverses.iter().min().copied(),
                        moves_folder: stored.step.moves_folder(),
                    });
                }
            }
        })?;
        Ok(by_path)
    }
}
