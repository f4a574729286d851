//! The journalled steps that an undo is asked to take back.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::cancelling::drop_cancelled_steps;
use super::path_filter::PathFilter;
use super::unit::{Barrier, Unit};
use crate::contract::{Gaps, Result};
use crate::store::{ChangeFilter, Journal, StoredChange, StoredStep};
use crate::tools::workspace::{Net, current_path};

/// Which steps an undo or a review is of.
#[derive(Clone)]
pub(in crate::tools::files) struct Wanted {
    pub changes: ChangeFilter,
    /// From the workspace root. Empty for all.
    pub paths: Vec<PathBuf>,
    /// The operator vouches that changes with no workspace of their own were made in this one.
    pub force: bool,
}

impl Wanted {
    pub(super) fn with_all_paths(&self) -> Self {
        Self {
            paths: Vec::new(),
            ..self.clone()
        }
    }

    fn concerns(&self, folder: &Path) -> bool {
        let overlaps = |path: &PathBuf| folder.starts_with(path) || path.starts_with(folder);
        self.paths.is_empty() || self.paths.iter().any(overlaps)
    }
}

pub(in crate::tools::files) struct Selection {
    /// Newest first.
    pub units: Vec<Unit>,
    /// The calls that the journal has, whether or not any of their steps is wanted.
    pub calls: HashSet<String>,
    pub newest_change: Option<i64>,
    /// For each command that has some, what it changed that is in none of its steps.
    pub gaps: Vec<(String, Gaps)>,
    /// The wanted paths that no selected step touches.
    pub unmatched: Vec<PathBuf>,
}

impl Selection {
    pub(in crate::tools::files) fn read(journal: &Journal, wanted: &Wanted) -> Result<Self> {
        let foreign = foreign_workspaces(journal)?;
        let mut filter = PathFilter::new(&wanted.paths);
        if !wanted.paths.is_empty() {
            let all = Self::read(journal, &wanted.with_all_paths())?;
            filter.widen(&all.net(|_, stored| stored.id));
        }
        let mut selection = Self {
            units: Vec::new(),
            calls: HashSet::new(),
            newest_change: None,
            gaps: Vec::new(),
            unmatched: Vec::new(),
        };
        // An undone step is selected only if its undo is. Undos are newer, and so are read first.
        let mut reversed: HashSet<i64> = HashSet::new();
        journal.for_each_change(&wanted.changes, |change| {
            selection.newest_change.get_or_insert(change.id);
            selection.calls.insert(change.call_id.clone());
            let barrier = barrier_of(&change, &foreign, wanted.force);
            let is_undone = change.is_undone();
            let mut gaps = change.gaps;
            gaps.skipped
                .retain(|folder| wanted.concerns(folder.as_ref()));
            if gaps != Gaps::default() {
                selection.gaps.push((change.call_id.clone(), gaps));
            }
            let mut steps = change.steps;
            let is_undo = steps.iter().any(|stored| !stored.reverses.is_empty());
            steps.retain(|stored| !stored.undone || reversed.contains(&stored.id));
            if barrier.as_ref().is_some_and(Barrier::is_foreign) {
                filter.narrow_foreign(&mut steps);
            } else {
                filter.narrow(&mut steps);
            }
            for stored in &steps {
                reversed.extend(&stored.reverses);
            }
            if !steps.is_empty() {
                selection.units.push(Unit {
                    call_id: change.call_id,
                    token: change.token,
                    session: change.session,
                    steps,
                    barrier,
                    by_command: change.by_command,
                    is_undo,
                    is_undone,
                });
            }
        })?;
        drop_cancelled_steps(&mut selection.units);
        selection.unmatched = filter.unmatched();
        Ok(selection)
    }

    /// The net change of the steps that were made in this workspace.
    pub(in crate::tools::files) fn net<'a, M>(
        &'a self,
        mark: impl Fn(&'a Unit, &'a StoredStep) -> M,
    ) -> Net<M> {
        let mut net = Net::default();
        for unit in self.units.iter().rev() {
            if unit.is_foreign() {
                continue;
            }
            for stored in &unit.steps {
                net.add(&stored.step, mark(unit, stored));
            }
        }
        net
    }

    /// A folder that was merely made is left out. It may hold other calls' work, and goes only if
    /// empty.
    pub(super) fn paths_to_lock(&self) -> impl Iterator<Item = &Path> {
        self.units
            .iter()
            .filter(|unit| unit.barrier.is_none())
            .flat_map(|unit| &unit.steps)
            .filter(|stored| !stored.step.makes_folder())
            .flat_map(|stored| stored.step.paths())
    }
}

/// For each workspace but this one, where it is now. Changes of format 1 have none.
fn foreign_workspaces(journal: &Journal) -> Result<HashMap<Option<i64>, Option<PathBuf>>> {
    let mut foreign = HashMap::from([(None, None)]);
    for workspace in journal.workspaces()? {
        if Some(workspace.id) != journal.workspace() {
            foreign.insert(Some(workspace.id), current_path(&workspace));
        }
    }
    Ok(foreign)
}

fn barrier_of(
    change: &StoredChange,
    foreign: &HashMap<Option<i64>, Option<PathBuf>>,
    force: bool,
) -> Option<Barrier> {
    match (foreign.get(&change.workspace), change.loss) {
        (Some(Some(path)), _) => Some(Barrier::Elsewhere(path.clone())),
        (_, Some(loss)) => Some(Barrier::Lost(loss)),
        (Some(None), None) if !force => Some(Barrier::Unclaimed),
        _ => None,
    }
}
