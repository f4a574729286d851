//! Plays steps on a picture of the workspace, so that every conflict is known before anything
//! changes.

mod folders;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::later::LaterSteps;
use super::picture::Picture;
use crate::contract::{Call, ErrorCode, Inode, Kept, Node, Step, ToolError, text};
use crate::sandbox::files::{Found, View, explain, git};
use crate::store::{Journal, StoredStep};
use crate::tools::files::deny_checks::check_move_against_deny_list;
use crate::tools::workspace::{Piece, PlannedStep};

/// Why a step cannot be played.
#[derive(Clone)]
pub(in crate::tools::files) struct Obstacle {
    pub path: String,
    pub cause: ToolError,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub steps: Vec<PlannedStep>,
    /// Folders that the calls made, and that stay because they hold something else.
    pub folders_in_use: Vec<PathBuf>,
    /// Git indexes that stay because something else was staged in them.
    pub indexes_left: Vec<PathBuf>,
}

pub(super) struct Rehearsal<'a> {
    view: &'a View,
    call: &'a Call,
    journal: &'a Journal,
    later: LaterSteps<'a>,
    picture: Picture<'a>,
    /// The step that is being played may lie on a denied path.
    reaches_denied: bool,
    /// The change that is being played is a command's, or an undo that may have reversed one.
    may_be_by_command: bool,
    /// The read-only folders that were made writable for the current step, with their modes.
    opened: Vec<(PathBuf, u32)>,
    outcome: Outcome,
}

impl<'a> Rehearsal<'a> {
    pub(super) fn new(
        view: &'a View,
        call: &'a Call,
        journal: &'a Journal,
        later: LaterSteps<'a>,
    ) -> Self {
        Self {
            view,
            call,
            journal,
            later,
            picture: Picture::new(&view.root, &call.cancel),
            reaches_denied: false,
            may_be_by_command: false,
            opened: Vec::new(),
            outcome: Outcome::default(),
        }
    }

    pub(super) fn restart(&mut self) {
        self.picture.reset();
        self.outcome = Outcome::default();
    }

    pub(super) fn finish(mut self) -> Outcome {
        // At worst an empty folder stays.
        drop(self.remove_passed_folders());
        let picture = &mut self.picture;
        let stays = |folder: &PathBuf| {
            picture
                .look(folder, &[])
                .is_ok_and(|found| found.node.is_folder())
        };
        self.outcome.folders_in_use.retain(stays);
        self.outcome.indexes_left.dedup();
        self.outcome
    }

    /// Plays one change backwards, wholly or not at all. A command's may lie on denied paths.
    pub(super) fn reverse(
        &mut self,
        steps: &[&StoredStep],
        may_be_by_command: bool,
    ) -> Result<(), Obstacle> {
        let steps_before = self.outcome.steps.len();
        let folders_before = self.outcome.folders_in_use.len();
        let indexes_before = self.outcome.indexes_left.len();
        self.outcome.steps.reserve(steps.len());
        self.picture.expect_edits(steps.len());
        self.may_be_by_command = may_be_by_command;
        let played = self.reverse_all(steps);
        if played.is_err() {
            self.outcome.steps.truncate(steps_before);
            self.outcome.folders_in_use.truncate(folders_before);
            self.outcome.indexes_left.truncate(indexes_before);
            self.picture.roll_back();
        }
        self.picture.commit();
        played
    }

    fn reverse_all(&mut self, steps: &[&StoredStep]) -> Result<(), Obstacle> {
        // A later call that was played already has left its own files in the picture.
        let is_first = |stored: &&StoredStep| self.picture.is_untouched(stored.step.target());
        let first: Vec<_> = steps.iter().copied().filter(is_first).collect();
        for stored in steps.iter().rev() {
            self.reaches_denied = self.may_be_by_command && self.may_reach_denied(&stored.step);
            self.opened.clear();
            self.reverse_step(stored)?;
            while let Some((folder, mode)) = self.opened.pop() {
                self.set_mode(&folder, mode)?;
            }
        }
        let is_untouched = |path: &Path| self.picture.is_untouched(path);
        match super::git::ref_in_use(&self.view.root, &first, is_untouched) {
            Some(path) => Err(self.conflict(path, "was checked out or packed by git")),
            None => Ok(()),
        }
    }

    /// By a move, an agent could reveal a secret or put a hook in place. Git moves its own refs.
    fn may_reach_denied(&self, step: &Step) -> bool {
        let Step::Move { node, .. } = step else {
            return true;
        };
        let is_plain_git_file = |path: &Path| {
            path.parent().is_some_and(git::is_in_dot_git)
                && self.view.root.git_control(path).is_none()
        };
        self.call.context.token.is_operator()
            || (node.is_file() && step.paths().all(is_plain_git_file))
    }

    fn reverse_step(&mut self, stored: &StoredStep) -> Result<(), Obstacle> {
        let step = &stored.step;
        let planned = match step {
            Step::Replace {
                path,
                before,
                after,
            } if before.is_folder() && after.is_folder() => {
                self.restore_mode(path, after, before)?
            }
            Step::Replace {
                path,
                before,
                after,
            } => {
                if step.makes_folder() && !self.prepare_removal(path)? {
                    return Ok(());
                }
                let contents = old_contents(stored.kept, before, after);
                let planned = if stored.is_on_git_index() {
                    self.replace_index(stored, before)?
                } else {
                    self.replace(path, after, before)?
                };
                planned.map(|planned| PlannedStep {
                    contents,
                    revives: stored.inode,
                    keeps_time: *after == Node::Absent,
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
        self.outcome.steps.push(planned);
        Ok(())
    }

    /// Whether a later call, and not the person, may have left the paths as this undo wants them.
    fn is_owed_to_later_call(&mut self, stored: &StoredStep) -> Result<bool, Obstacle> {
        if matches!(stored.step, Step::Unchanged { .. }) || stored.is_on_git_index() {
            return Ok(false);
        }
        let is_touched = self.later.touch(stored);
        is_touched.map_err(|cause| self.obstacle(stored.step.target(), cause))
    }

    /// Editors rewrite git's index all day, so it is never a conflict. `None` when the index stays.
    fn replace_index(
        &mut self,
        stored: &StoredStep,
        wanted: &Node,
    ) -> Result<Option<PlannedStep>, Obstacle> {
        let path = stored.step.target();
        self.check_change(path, false)?;
        let found = self.look(path, &[wanted])?;
        if found.node.matches(wanted) || found.node.is_folder() {
            return Ok(None);
        }
        let staged_now = self.picture.staged(path);
        if let Some(staged_by_call) = stored.staged.as_deref()
            && staged_now.is_some_and(|now| now != *staged_by_call)
        {
            self.outcome.indexes_left.push(path.to_owned());
            return Ok(None);
        }
        self.prepare_parent(path)?;
        let staged = super::git::staged_before(self.journal, stored);
        self.picture.set_index(path, wanted.clone(), staged);
        Ok(Some(PlannedStep::replace(path, found, wanted.clone())))
    }

    /// `None` when the path is as wanted already.
    fn replace(
        &mut self,
        path: &Path,
        expected: &Node,
        wanted: &Node,
    ) -> Result<Option<PlannedStep>, Obstacle> {
        self.check_change(path, expected.is_folder() || wanted.is_folder())?;
        if self.may_be_by_command && *expected == Node::Absent && !wanted.is_folder() {
            self.clear_skipped(path)?;
        }
        let found = self.look_for_either(path, expected, wanted)?;
        if found.node.matches(wanted) {
            return Ok(None);
        }
        if *expected == Node::UNKNOWN_FILE {
            if found.node != Node::Absent {
                return Err(self.last_writer_unknown(path));
            }
        } else if !found.node.matches(expected) {
            return Err(self.changed(path, &found.node, expected));
        }
        self.prepare_parent(path)?;
        self.picture.set(path, wanted.clone());
        Ok(Some(PlannedStep::replace(path, found, wanted.clone())))
    }

    fn look_for_either(
        &mut self,
        path: &Path,
        expected: &Node,
        wanted: &Node,
    ) -> Result<Found, Obstacle> {
        let error = match self.picture.look(path, &[expected, wanted]) {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        // A mode that closes the file can be taken back unread, since its contents stay.
        if error.kind() == io::ErrorKind::PermissionDenied && expected.hash() == wanted.hash() {
            let mut unread = self.look(path, &[])?;
            unread.node = unread.node.with_hash(expected.hash());
            return Ok(unread);
        }
        Err(self.unreadable(path, error))
    }

    /// `None` when what was moved is back already. `inode` tells the folder that was moved from any
    /// other.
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
        if self.may_be_by_command && source.node.matches(expected) {
            self.clear_skipped(to)?;
        }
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
        if let Some(folder) = self.picture.place_on_disk(from)
            && expected.is_folder()
            && !self.reaches_denied
        {
            check_move_against_deny_list(self.view, self.call, &folder, to)
                .map_err(|cause| self.obstacle(from, cause))?;
        }
        self.prepare_parent(from)?;
        self.prepare_parent(to)?;
        if expected.is_folder() && from.parent() != to.parent() {
            // The kernel must rewrite its `..`.
            self.check_writable(from)?;
        }
        self.picture.rename(from, to);
        for (folder, _) in self.opened.iter_mut().filter(|(folder, _)| folder == from) {
            to.clone_into(folder);
        }
        Ok(Some(PlannedStep::moving(from, to, source)))
    }

    fn look(&mut self, path: &Path, candidates: &[&Node]) -> Result<Found, Obstacle> {
        let found = self.picture.look(path, candidates);
        found.map_err(|error| self.unreadable(path, error))
    }

    fn names_in(&mut self, folder: &Path) -> Result<Vec<OsString>, Obstacle> {
        let names = self.picture.names_in(folder);
        names.map_err(|error| self.unreadable(folder, error))
    }

    fn check_change(&self, path: &Path, is_folder: bool) -> Result<(), Obstacle> {
        let checked = if self.reaches_denied {
            self.view.check_command_may_change(path)
        } else {
            self.view.check_change(path, is_folder)
        };
        checked.map_err(|cause| self.obstacle(path, cause))
    }

    fn unreadable(&self, path: &Path, error: io::Error) -> Obstacle {
        self.obstacle(path, explain(&self.view.show(path), error))
    }

    fn last_writer_unknown(&self, path: &Path) -> Obstacle {
        let shown = text::quoted(&self.view.show(path));
        let cause = ErrorCode::Conflict.with(format!(
            "{shown} may have been changed by someone else while that command had it. \
             To undo the command all the same, move the file away first."
        ));
        self.obstacle(path, cause)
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
        Kept::Packed(slot) => vec![Piece::Packed(slot, before.size())],
        Kept::Prefix => vec![Piece::Existing(before.size())],
        Kept::Tail(hash) => vec![
            Piece::Existing(after.size()),
            Piece::Kept(hash, before.size().saturating_sub(after.size())),
        ],
    }
}
