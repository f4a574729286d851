//! The journalled steps that an undo is asked to take back, and why some of them cannot be.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::cancelling::drop_cancelled_steps;
use super::git;
use super::path_filter::PathFilter;
use crate::contract::{Call, ErrorCode, Gaps, Kept, Node, PathMap, Result, Step, stream};
use crate::sandbox::files::Root;
use crate::store::{ChangeFilter, Journal, Loss, StoredChange, StoredStep};
use crate::tools::workspace::{Net, whereabouts};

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

/// Why steps cannot be taken back, whatever the disk holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::tools::files) enum Barrier {
    Lost(Loss),
    Damaged,
    /// A command went on past what the journal keeps, or changed a file that could not be read.
    NotKept,
    Special,
    /// An agent's undo would put back one of git's hooks, or config that can run a program.
    GitControl,
    /// They were made in the workspace that is now at this path.
    Elsewhere(PathBuf),
    /// Their workspace is gone or unknown, and this one does not match them.
    Unclaimed,
}

impl Barrier {
    pub(in crate::tools::files) fn reason(&self, is_operator: bool) -> String {
        let reason = match self {
            Self::Lost(Loss::TooLarge) => "It was too large for the journal (undo.max_change_mb).",
            Self::Lost(Loss::Evicted) => {
                "It has left the journal, to make room for later changes (undo.max_size_mb)."
            }
            Self::Lost(Loss::Expired) => "It has left the journal with age (undo.retention_days).",
            Self::Damaged => "The old contents are missing from the journal, or damaged there.",
            Self::NotKept => {
                "The old contents were not kept: they were too large for the journal \
                 (undo.max_change_mb), or could not be read or saved."
            }
            Self::GitControl => {
                "Only the operator can put back git's hooks, or config that can run a program."
            }
            Self::Special => "Pipes, sockets and devices do not come back.",
            Self::Elsewhere(_) | Self::Unclaimed if !is_operator => {
                "It was made in another workspace."
            }
            Self::Elsewhere(path) => &format!(
                "It was made in another workspace. To undo it, start the daemon on {}.",
                path.display()
            ),
            Self::Unclaimed => {
                "Nothing shows that it was made in this workspace. If it was, undo it with force."
            }
        };
        reason.to_owned()
    }

    /// Whether it holds for some files of a change, and leaves the rest free.
    pub(super) fn is_for_single_files(&self) -> bool {
        matches!(self, Self::Damaged | Self::NotKept | Self::GitControl)
    }

    pub(super) fn is_foreign(&self) -> bool {
        matches!(self, Self::Elsewhere(_) | Self::Unclaimed)
    }
}

/// Steps of one change, which are taken back together or not at all.
pub(in crate::tools::files) struct Unit {
    pub call_id: String,
    pub token: String,
    pub session: Option<String>,
    /// In the order in which they were made.
    pub steps: Vec<StoredStep>,
    pub barrier: Option<Barrier>,
    pub by_command: bool,
    /// It is an undo itself, so it may have taken back a command's steps.
    pub is_undo: bool,
    /// The change is undone as things stand, so leaving it out loses nothing.
    pub is_undone: bool,
}

impl Unit {
    /// If the person changed a file between two of a command's steps on it, the earlier steps
    /// conflict. Apart from those, the later ones can still bring back what the person wrote.
    fn take_overtaken(&mut self) -> Option<Self> {
        if !self.by_command || self.barrier.is_some() {
            return None;
        }
        let mut so_far: PathMap<(&Node, Vec<i64>)> = PathMap::default();
        let mut overtaken = HashSet::new();
        for stored in self.steps.iter().filter(|stored| !stored.is_on_git_index()) {
            let Step::Replace {
                path,
                before,
                after,
            } = &stored.step
            else {
                stored
                    .step
                    .paths()
                    .for_each(|path| drop(so_far.take_tree(path)));
                continue;
            };
            let (left, mut ids) = so_far.remove(path).unwrap_or((before, Vec::new()));
            if left.is_file() && before.is_file() && !left.matches(before) {
                overtaken.extend(ids.drain(..));
            }
            ids.push(stored.id);
            so_far.insert(path.clone(), (after, ids));
        }
        let steps: Vec<_> = self
            .steps
            .extract_if(.., |stored| overtaken.contains(&stored.id))
            .collect();
        (!steps.is_empty()).then(|| self.part(steps, None))
    }

    fn part(&self, steps: Vec<StoredStep>, barrier: Option<Barrier>) -> Self {
        Self {
            call_id: self.call_id.clone(),
            token: self.token.clone(),
            session: self.session.clone(),
            steps,
            barrier,
            ..*self
        }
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
        let mut reversed = HashSet::new();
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
            reversed.extend(
                steps
                    .iter()
                    .flat_map(|stored| stored.reverses.iter().copied()),
            );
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

    /// Of the changes that were made in this workspace.
    pub(in crate::tools::files) fn net<'a, M>(
        &'a self,
        mark: impl Fn(&'a Unit, &'a StoredStep) -> M,
    ) -> Net<M> {
        let mut net = Net::default();
        for unit in self.units.iter().rev() {
            if unit.barrier.as_ref().is_some_and(Barrier::is_foreign) {
                continue;
            }
            for stored in &unit.steps {
                net.add(&stored.step, mark(unit, stored));
            }
        }
        net
    }

    /// A folder that was merely made is left out. It may hold other calls' work, and goes only if empty.
    pub(super) fn paths_to_lock(&self) -> impl Iterator<Item = &Path> {
        self.units
            .iter()
            .filter(|unit| unit.barrier.is_none())
            .flat_map(|unit| &unit.steps)
            .filter(|stored| !stored.step.makes_folder())
            .flat_map(|stored| stored.step.paths())
    }

    /// Reads all the old contents. A step that cannot come back becomes a unit of its own, so that
    /// one damaged file does not cost the rest of a deleted folder.
    pub(super) fn set_aside_unsound(
        &mut self,
        root: &Root,
        journal: &Journal,
        call: &Call,
    ) -> Result<()> {
        let cancel = &call.cancel;
        let mut verdicts = HashMap::new();
        let mut is_damaged = |stored: &StoredStep| match stored.kept.content() {
            Some(hash) => !*verdicts
                .entry(hash)
                .or_insert_with(|| journal.contents.is_sound(&hash, cancel).unwrap_or(false)),
            None => {
                !stored.kept.suffices_for(&stored.step)
                    || is_damaged_in_pack(stored, journal, cancel)
            }
        };
        for mut unit in std::mem::take(&mut self.units) {
            if unit.barrier.is_none() {
                if unit.by_command {
                    self.split_off(&mut unit, Barrier::NotKept, |stored| {
                        !stored.kept.suffices_for(&stored.step)
                    });
                }
                self.split_off(&mut unit, Barrier::Damaged, &mut is_damaged);
                if !call.context.token.is_operator() {
                    self.split_off(&mut unit, Barrier::GitControl, |stored| {
                        git::would_arm(root, journal, stored)
                    });
                }
                self.split_off(&mut unit, Barrier::Special, |stored| {
                    stored.step.deletes_special()
                });
            }
            let overtaken = unit.take_overtaken();
            self.units.push(unit);
            self.units.extend(overtaken);
        }
        if cancel.is_cancelled() {
            return Err(
                ErrorCode::Cancelled.with("The undo was stopped before it changed anything.")
            );
        }
        Ok(())
    }

    fn split_off(
        &mut self,
        unit: &mut Unit,
        barrier: Barrier,
        mut is_barred: impl FnMut(&StoredStep) -> bool,
    ) {
        let mut ids = HashSet::new();
        let mut files = HashSet::new();
        for stored in unit.steps.iter().filter(|stored| is_barred(stored)) {
            ids.insert(stored.id);
            files.insert(stored.step.target().to_owned());
        }
        // A command can have several steps on one file, and they build on each other.
        let is_on_same_file = |step: &Step| {
            barrier.is_for_single_files()
                && matches!(step, Step::Replace { path, .. } if files.contains(path))
        };
        let steps: Vec<_> = unit
            .steps
            .extract_if(.., |stored| {
                ids.contains(&stored.id) || is_on_same_file(&stored.step)
            })
            .collect();
        if !steps.is_empty() {
            self.units.push(unit.part(steps, Some(barrier)));
        }
    }
}

fn is_damaged_in_pack(stored: &StoredStep, journal: &Journal, cancel: &CancellationToken) -> bool {
    let (Kept::Packed(slot), Step::Replace { before, .. }) = (stored.kept, &stored.step) else {
        return false;
    };
    let pack = journal.contents.read_packed(slot);
    let hash = pack.and_then(|pack| stream::hash(pack.take(before.size()), cancel));
    hash.ok() != before.hash()
}

/// For each workspace but this one, where it is now. Changes of format 1 have none.
fn foreign_workspaces(journal: &Journal) -> Result<HashMap<Option<i64>, Option<PathBuf>>> {
    let mut foreign = HashMap::from([(None, None)]);
    for workspace in journal.workspaces()? {
        if Some(workspace.id) != journal.workspace() {
            foreign.insert(Some(workspace.id), whereabouts(&workspace));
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
