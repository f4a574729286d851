//! Plays steps on a picture of the workspace, so that every conflict is known before anything changes.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::later::LaterSteps;
use crate::contract::{Call, ErrorCode, Inode, Kept, Node, Step, ToolError, text};
use crate::sandbox::files::{Found, View, explain};
use crate::store::StoredStep;
use crate::tools::files::move_file::check_contents_keep_their_standing;
use crate::tools::workspace::{Piece, PlannedStep};

/// Why a step cannot be played.
#[derive(Clone)]
pub(in crate::tools::files) struct Obstacle {
    pub path: String,
    pub cause: ToolError,
}

enum State {
    /// Untouched so far, and still at this place on the disk.
    OnDisk(PathBuf),
    Made(Node),
}

/// One name in the picture.
struct Entry {
    state: State,
    children: BTreeMap<OsString, Entry>,
}

impl Entry {
    fn new(state: State) -> Self {
        Self {
            state,
            children: BTreeMap::new(),
        }
    }
}

/// How to take one edit of the picture back.
enum Edit {
    Replaced(PathBuf, Entry),
    Swapped(PathBuf, PathBuf),
}

pub(super) struct Rehearsal<'a> {
    view: &'a View,
    call: &'a Call,
    later: LaterSteps<'a>,
    top: Entry,
    /// The files that were hashed, by their place on the disk.
    hashed: HashMap<PathBuf, Found>,
    /// The edits of the change that is being played.
    edits: Vec<Edit>,
    steps: Vec<PlannedStep>,
    folders_in_use: Vec<PathBuf>,
}

impl<'a> Rehearsal<'a> {
    pub(super) fn new(view: &'a View, call: &'a Call, later: LaterSteps<'a>) -> Self {
        Self {
            view,
            call,
            later,
            top: Entry::new(State::OnDisk(PathBuf::new())),
            hashed: HashMap::new(),
            edits: Vec::new(),
            steps: Vec::new(),
            folders_in_use: Vec::new(),
        }
    }

    /// Starts again from the disk, without reading any file a second time.
    pub(super) fn restart(self) -> Self {
        Self {
            hashed: self.hashed,
            ..Self::new(self.view, self.call, self.later)
        }
    }

    /// Gives the steps to make, and the folders that the calls made and that stay because they hold
    /// something else.
    pub(super) fn finish(self) -> (Vec<PlannedStep>, Vec<PathBuf>) {
        (self.steps, self.folders_in_use)
    }

    /// Plays one change backwards, wholly or not at all.
    pub(super) fn reverse(&mut self, steps: &[&StoredStep]) -> Result<(), Obstacle> {
        let steps_before = self.steps.len();
        let folders_before = self.folders_in_use.len();
        self.steps.reserve(steps.len());
        self.edits.reserve(steps.len());
        let played = steps
            .iter()
            .rev()
            .try_for_each(|stored| self.reverse_step(stored));
        let edits = std::mem::take(&mut self.edits);
        if played.is_err() {
            self.steps.truncate(steps_before);
            self.folders_in_use.truncate(folders_before);
            for edit in edits.into_iter().rev() {
                match edit {
                    Edit::Replaced(path, entry) => *self.entry(&path) = entry,
                    Edit::Swapped(one, other) => self.swap(&one, &other),
                }
            }
        }
        played
    }

    fn reverse_step(&mut self, stored: &StoredStep) -> Result<(), Obstacle> {
        let step = &stored.step;
        let planned = match step {
            Step::Replace { path, .. } if step.makes_folder() && !self.may_remove(path)? => {
                return Ok(());
            }
            Step::Replace {
                path,
                before,
                after,
            } => {
                let contents = old_contents(stored.kept, before, after);
                let planned = self.replace(path, after, before)?;
                planned.map(|planned| PlannedStep {
                    contents,
                    revives: stored.inode.filter(|_| *after == Node::Absent),
                    had_links: before.hash().is_some()
                        && stored.inode.is_some_and(|inode| inode.links > 1),
                    ..planned
                })
            }
            Step::Move { from, to, node } => self.relocate(to, from, node, stored.inode)?,
            Step::Unchanged { .. } => None,
        };
        if planned.is_none() && self.is_owed_to_later_call(stored)? {
            // The calls can share a folder. The step stays in force, for the undo of the later one.
            if step.makes_or_removes_folder() {
                return Ok(());
            }
            return Err(self.conflict(step.target(), "was changed by another call"));
        }
        let unchanged = || {
            PlannedStep::of(Step::Unchanged {
                path: step.target().to_owned(),
            })
        };
        let mut planned = planned.unwrap_or_else(unchanged);
        planned.reverses = vec![stored.id];
        self.steps.push(planned);
        Ok(())
    }

    /// Whether a later call, and not the person, may have left the paths as this undo wants them.
    fn is_owed_to_later_call(&mut self, stored: &StoredStep) -> Result<bool, Obstacle> {
        if let Step::Unchanged { .. } = stored.step {
            return Ok(false);
        }
        let is_touched = self.later.touch(stored);
        is_touched.map_err(|cause| self.obstacle(stored.step.target(), cause))
    }

    /// A folder that a call made stays if others have put something in it, or in its place.
    fn may_remove(&mut self, folder: &Path) -> Result<bool, Obstacle> {
        match self.look(folder, &[])?.node {
            Node::Absent => Ok(true),
            Node::Folder(_) if self.is_empty_folder(folder)? => Ok(true),
            Node::Folder(_) => {
                self.folders_in_use.push(folder.to_owned());
                Ok(false)
            }
            _ => Ok(false),
        }
    }

    /// `None` when the path is as wanted already.
    fn replace(
        &mut self,
        path: &Path,
        expected: &Node,
        wanted: &Node,
    ) -> Result<Option<PlannedStep>, Obstacle> {
        self.check_change(path, expected.is_folder() || wanted.is_folder())?;
        let found = self.look(path, &[expected, wanted])?;
        if found.node.matches(wanted) {
            return Ok(None);
        }
        if !found.node.matches(expected) {
            return Err(self.changed(path, &found.node, expected));
        }
        self.prepare_parent(path)?;
        self.set(path, wanted.clone());
        Ok(Some(PlannedStep::replace(path, found, wanted.clone())))
    }

    /// `None` when it is back already. `inode` tells the folder that was moved from any other.
    fn relocate(
        &mut self,
        from: &Path,
        to: &Path,
        expected: &Node,
        inode: Option<Inode>,
    ) -> Result<Option<PlannedStep>, Obstacle> {
        self.check_change(from, expected.is_folder())?;
        self.check_change(to, expected.is_folder())?;
        let source = self.look(from, &[expected])?;
        let target = self.look(to, &[expected])?;
        let is_another = inode
            .zip(target.stamp)
            .is_some_and(|(inode, stamp)| inode.number != stamp.inode().number);
        if source.node == Node::Absent && target.node.matches(expected) && !is_another {
            return Ok(None);
        }
        if !source.node.matches(expected) {
            return Err(self.changed(from, &source.node, expected));
        }
        if target.node != Node::Absent {
            return Err(self.changed(to, &target.node, &Node::Absent));
        }
        if let Some(folder) = self.place_on_disk(from).filter(|_| expected.is_folder()) {
            check_contents_keep_their_standing(self.view, self.call, &folder, to)
                .map_err(|cause| self.obstacle(from, cause))?;
        }
        self.prepare_parent(from)?;
        self.prepare_parent(to)?;
        self.set(to, Node::Absent);
        self.swap(from, to);
        self.edits
            .push(Edit::Swapped(from.to_owned(), to.to_owned()));
        Ok(Some(PlannedStep::moving(from, to, source)))
    }

    /// Makes the folders above `path` that are missing, and checks that the nearest takes changes.
    fn prepare_parent(&mut self, path: &Path) -> Result<(), Obstacle> {
        let Some(parent) = path.parent() else {
            return Ok(());
        };
        match self.look(parent, &[])?.node {
            Node::Folder(_) => self.check_writable(parent),
            Node::Absent => {
                self.prepare_parent(parent)?;
                self.set(parent, Node::Folder(None));
                self.steps.push(PlannedStep::make_folder(parent));
                Ok(())
            }
            other => Err(self.changed(parent, &other, &Node::Folder(None))),
        }
    }

    /// Found now, a read-only folder is a conflict instead of stopping the undo halfway.
    fn check_writable(&mut self, folder: &Path) -> Result<(), Obstacle> {
        let place = self.place_on_disk(folder);
        let Some(place) = place.filter(|place| place.file_name().is_some()) else {
            return Ok(());
        };
        let checked = self.view.root.check_write_permission(&place);
        checked.map_err(|errno| self.obstacle(folder, explain(&self.view.show(folder), errno)))
    }

    fn entry(&mut self, path: &Path) -> &mut Entry {
        path.iter().fold(&mut self.top, |entry, name| {
            let Entry { state, children } = entry;
            children.entry(name.to_owned()).or_insert_with(|| {
                Entry::new(match state {
                    State::OnDisk(folder) => State::OnDisk(folder.join(name)),
                    State::Made(_) => State::Made(Node::Absent),
                })
            })
        })
    }

    fn set(&mut self, path: &Path, node: Node) {
        let old = std::mem::replace(self.entry(path), Entry::new(State::Made(node)));
        self.edits.push(Edit::Replaced(path.to_owned(), old));
    }

    fn swap(&mut self, one: &Path, other: &Path) {
        let first = std::mem::replace(self.entry(one), Entry::new(State::Made(Node::Absent)));
        let second = std::mem::replace(self.entry(other), first);
        *self.entry(one) = second;
    }

    fn place_on_disk(&mut self, path: &Path) -> Option<PathBuf> {
        match &self.entry(path).state {
            State::OnDisk(place) => Some(place.clone()),
            State::Made(_) => None,
        }
    }

    /// What stands at `path` in the picture. A file is hashed only if it could be one of `candidates`.
    fn look(&mut self, path: &Path, candidates: &[&Node]) -> Result<Found, Obstacle> {
        let place = match &self.entry(path).state {
            State::Made(node) => {
                return Ok(Found {
                    node: node.clone(),
                    stamp: None,
                });
            }
            State::OnDisk(place) => place.clone(),
        };
        if let Some(found) = self.hashed.get(&place) {
            return Ok(found.clone());
        }
        let is_candidate = |size| {
            candidates
                .iter()
                .any(|node| node.hash().is_some() && node.size() == size)
        };
        let found = self
            .view
            .root
            .inspect_contents(&place, is_candidate, &self.call.cancel)
            .map_err(|error| self.obstacle(path, explain(&self.view.show(path), error)))?;
        if found.node.hash().is_some() {
            self.hashed.insert(place, found.clone());
        }
        Ok(found)
    }

    fn is_empty_folder(&mut self, path: &Path) -> Result<bool, Obstacle> {
        let mut names: Vec<_> = self.entry(path).children.keys().cloned().collect();
        if let Some(folder) = self.place_on_disk(path) {
            let on_disk = self.view.root.names_in(&folder);
            let failed = |errno| self.obstacle(path, explain(&self.view.show(path), errno));
            names.extend(on_disk.map_err(failed)?);
        }
        for name in names {
            if self.look(&path.join(name), &[])?.node != Node::Absent {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn check_change(&self, path: &Path, is_folder: bool) -> Result<(), Obstacle> {
        let checked = self.view.check_change(path, is_folder);
        checked.map_err(|cause| self.obstacle(path, cause))
    }

    fn obstacle(&self, path: &Path, cause: ToolError) -> Obstacle {
        Obstacle {
            path: self.view.show(path),
            cause,
        }
    }

    fn changed(&self, path: &Path, found: &Node, expected: &Node) -> Obstacle {
        let what = match (found, expected) {
            (Node::Absent, _) => "was moved or deleted",
            (_, Node::Absent) => "was made anew",
            _ => "was changed",
        };
        self.conflict(path, what)
    }

    fn conflict(&self, path: &Path, what: &str) -> Obstacle {
        let shown = text::quoted(&self.view.show(path));
        self.obstacle(
            path,
            ErrorCode::Conflict.with(format!("{shown} {what} after that call.")),
        )
    }
}

/// How to get `before` back, given a file that holds `after`.
fn old_contents(kept: Kept, before: &Node, after: &Node) -> Vec<Piece> {
    match kept {
        Kept::Nothing => Vec::new(),
        Kept::Whole(hash) => vec![Piece::Kept(hash, before.size())],
        Kept::Prefix => vec![Piece::Existing(before.size())],
        Kept::Tail(hash) => vec![
            Piece::Existing(after.size()),
            Piece::Kept(hash, before.size().saturating_sub(after.size())),
        ],
    }
}
