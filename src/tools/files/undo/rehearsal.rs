//! Plays steps on a picture of the workspace, so that every conflict is known before anything changes.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::contract::{Call, ErrorCode, Node, Step, ToolError};
use crate::sandbox::files::{Found, View, explain};
use crate::tools::files::move_file::check_contents_keep_their_standing;
use crate::tools::workspace::PlannedStep;

/// Why a step cannot be played.
pub(in crate::tools::files) struct Obstacle {
    pub path: String,
    pub cause: ToolError,
}

#[derive(Clone)]
enum State {
    /// Untouched so far, and still at this place on the disk.
    OnDisk(PathBuf),
    Made(Node),
}

#[derive(Clone)]
struct Spot {
    state: State,
    children: BTreeMap<OsString, Spot>,
}

impl Spot {
    fn new(state: State) -> Self {
        Self {
            state,
            children: BTreeMap::new(),
        }
    }
}

pub(super) struct Rehearsal {
    view: View,
    call: Call,
    top: Spot,
    steps: Vec<PlannedStep>,
    /// What the change being played has replaced in the picture, for taking it back.
    replaced: Vec<(PathBuf, Spot)>,
}

impl Rehearsal {
    pub(super) fn new(view: View, call: Call) -> Self {
        Self {
            view,
            call,
            top: Spot::new(State::OnDisk(PathBuf::new())),
            steps: Vec::new(),
            replaced: Vec::new(),
        }
    }

    /// Plays one change backwards, wholly or not at all.
    pub(super) fn reverse(&mut self, steps: Vec<Step>) -> Result<(), Obstacle> {
        let planned = self.steps.len();
        let played = steps
            .into_iter()
            .rev()
            .try_for_each(|step| match step.reversed() {
                Step::Replace {
                    path,
                    before,
                    after,
                } => self.replace(&path, &before, after),
                Step::Move { from, to, node } => self.relocate(&from, &to, &node),
            });
        let replaced = std::mem::take(&mut self.replaced);
        if played.is_err() {
            self.steps.truncate(planned);
            for (path, spot) in replaced.into_iter().rev() {
                *self.spot(&path) = spot;
            }
        }
        played
    }

    /// The steps, with runs of them on one file merged, so that the file is written once.
    pub(super) fn finish(self) -> Vec<PlannedStep> {
        let (mut merged, mut latest) = (Vec::<PlannedStep>::new(), HashMap::new());
        let is_plain = |node: &Node| matches!(node, Node::File { .. } | Node::Absent);
        for planned in self.steps {
            match &planned.step {
                Step::Replace {
                    path,
                    before,
                    after,
                } if is_plain(before) && is_plain(after) => {
                    let index = *latest.entry(path.clone()).or_insert(merged.len());
                    if let Some(PlannedStep {
                        step: Step::Replace { after: last, .. },
                        ..
                    }) = merged.get_mut(index)
                    {
                        last.clone_from(after);
                        continue;
                    }
                }
                _ => latest.clear(),
            }
            merged.push(planned);
        }
        merged.retain(|planned| !matches!(&planned.step, Step::Replace { before, after, .. } if *before == Node::Absent && before == after));
        merged
    }

    fn replace(&mut self, path: &Path, expected: &Node, wanted: Node) -> Result<(), Obstacle> {
        self.view
            .check_change(path, expected.is_folder() || wanted.is_folder())
            .map_err(|cause| self.obstacle(path, cause))?;
        let (found, on_disk) = self.look(path, &[expected, &wanted])?;
        // A folder that the call made stays if others have put something in it.
        let is_in_use =
            expected.is_folder() && found.node.is_folder() && !self.is_empty_folder(path)?;
        if found.node.matches(&wanted) || wanted == Node::Special || is_in_use {
            return Ok(());
        }
        if !found.node.matches(expected) {
            return Err(self.changed(path, &found.node, expected));
        }
        self.make_parents(path)?;
        self.set(path, Spot::new(State::Made(wanted.clone())));
        let seen = found.stamp.zip(on_disk);
        self.steps.push(PlannedStep {
            seen,
            ..PlannedStep::replace(path, found, wanted)
        });
        Ok(())
    }

    fn relocate(&mut self, from: &Path, to: &Path, expected: &Node) -> Result<(), Obstacle> {
        for path in [from, to] {
            self.view
                .check_change(path, expected.is_folder())
                .map_err(|cause| self.obstacle(path, cause))?;
        }
        let ((source, on_disk), (target, _)) =
            (self.look(from, &[expected])?, self.look(to, &[expected])?);
        if source.node == Node::Absent && target.node.matches(expected) {
            return Ok(());
        }
        if !source.node.matches(expected) {
            return Err(self.changed(from, &source.node, expected));
        }
        if target.node != Node::Absent {
            return Err(self.changed(to, &target.node, &Node::Absent));
        }
        if let Some(folder) = on_disk.filter(|_| expected.is_folder()) {
            check_contents_keep_their_standing(&self.view, &self.call, &folder, to)
                .map_err(|cause| self.obstacle(from, cause))?;
        }
        self.make_parents(to)?;
        let moved = self.spot(from).clone();
        self.set(from, Spot::new(State::Made(Node::Absent)));
        self.set(to, moved);
        self.steps.push(PlannedStep::moving(from, to, source.node));
        Ok(())
    }

    fn make_parents(&mut self, path: &Path) -> Result<(), Obstacle> {
        let Some(parent) = path.parent() else {
            return Ok(());
        };
        match self.look(parent, &[])?.0.node {
            Node::Folder(_) => Ok(()),
            Node::Absent => {
                self.make_parents(parent)?;
                self.set(parent, Spot::new(State::Made(Node::Folder(None))));
                self.steps.push(PlannedStep::make_folder(parent));
                Ok(())
            }
            other => Err(self.changed(parent, &other, &Node::Folder(None))),
        }
    }

    fn spot(&mut self, path: &Path) -> &mut Spot {
        path.iter().fold(&mut self.top, |spot, name| {
            let Spot { state, children } = spot;
            children.entry(name.to_owned()).or_insert_with(|| {
                Spot::new(match state {
                    State::OnDisk(folder) => State::OnDisk(folder.join(name)),
                    State::Made(_) => State::Made(Node::Absent),
                })
            })
        })
    }

    fn set(&mut self, path: &Path, spot: Spot) {
        let old = std::mem::replace(self.spot(path), spot);
        self.replaced.push((path.to_owned(), old));
    }

    /// What stands at `path` in the picture, and where that is on the disk. A file is hashed only if it is
    /// small enough to be one of `candidates`.
    fn look(
        &mut self,
        path: &Path,
        candidates: &[&Node],
    ) -> Result<(Found, Option<PathBuf>), Obstacle> {
        let hash_limit = candidates
            .iter()
            .filter_map(|node| node.contents())
            .map(|(_, size)| size)
            .max()
            .unwrap_or_default();
        match self.spot(path).state.clone() {
            State::Made(node) => Ok((Found { node, stamp: None }, None)),
            State::OnDisk(place) => match self.view.root.inspect(&place, hash_limit) {
                Ok(found) => Ok((found, Some(place))),
                Err(error) => Err(self.obstacle(path, explain(&self.view.show(path), error))),
            },
        }
    }

    fn is_empty_folder(&mut self, path: &Path) -> Result<bool, Obstacle> {
        let mut names: Vec<_> = self.spot(path).children.keys().cloned().collect();
        if let State::OnDisk(folder) = self.spot(path).state.clone() {
            let on_disk = self.view.root.names_in(&folder);
            names.extend(
                on_disk
                    .map_err(|errno| self.obstacle(path, explain(&self.view.show(path), errno)))?,
            );
        }
        for name in names {
            if self.look(&path.join(name), &[])?.0.node != Node::Absent {
                return Ok(false);
            }
        }
        Ok(true)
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
        let shown = crate::contract::text::quoted(&self.view.show(path));
        self.obstacle(
            path,
            ErrorCode::Conflict.with(format!("{shown} {what} after that call.")),
        )
    }
}
