//! The folders of a rehearsal: which may go, which must be made or opened up, and their modes.

use std::collections::HashSet;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::geteuid;

use super::{Obstacle, Rehearsal};
use crate::contract::{Attributes, Node};
use crate::tools::workspace::PlannedStep;

impl Rehearsal<'_> {
    /// Says whether a folder that a call made can go. It stays if others have put something in it,
    /// or in its place.
    pub(super) fn prepare_removal(&mut self, folder: &Path) -> Result<bool, Obstacle> {
        match self.look(folder, &[])?.node {
            Node::Absent => return Ok(true),
            Node::Folder(_) => {}
            _ => return Ok(false),
        }
        let names = self.names_in(folder)?;
        if names.is_empty() {
            return Ok(true);
        }
        if names == ["objects"] && self.was_git_dir(folder) {
            // Later commands' objects are not journalled, and nothing is left that names them.
            self.remove_tree(&folder.join("objects"))?;
            return Ok(true);
        }
        let has_branches = names
            .iter()
            .any(|name| name == "refs" || name == "worktrees");
        if has_branches && self.was_git_dir(folder) {
            return Err(self.conflict(folder, "got further branches or work trees"));
        }
        self.outcome.folders_in_use.push(folder.to_owned());
        Ok(false)
    }

    fn was_git_dir(&mut self, folder: &Path) -> bool {
        let place = self.picture.place_on_disk(folder);
        place.is_some_and(|place| self.view.root.is_git_dir(&place))
    }

    /// Clears a path that the undo needs, if only skipped folders are there, such as a
    /// `__pycache__`.
    pub(super) fn clear_skipped(&mut self, top: &Path) -> Result<(), Obstacle> {
        let mut pending = vec![top.to_owned()];
        while let Some(path) = pending.pop() {
            let place = self.picture.place_on_disk(&path);
            let is_folder = self.look(&path, &[])?.node.is_folder();
            if is_folder && place.is_some_and(|place| self.view.root.is_skipped(&place)) {
                continue;
            }
            if !is_folder || !self.outcome.folders_in_use.contains(&path) {
                return Ok(());
            }
            pending.extend(self.names_in(&path)?.iter().map(|name| path.join(name)));
        }
        self.remove_tree(top)
    }

    fn remove_tree(&mut self, top: &Path) -> Result<(), Obstacle> {
        let mut found = Vec::new();
        let mut pending = vec![top.to_owned()];
        while let Some(path) = pending.pop() {
            let here = self.look(&path, &[])?;
            if here.node.is_folder() {
                pending.extend(self.names_in(&path)?.iter().map(|name| path.join(name)));
            }
            found.push((path, here));
        }
        for (path, here) in found.into_iter().rev() {
            self.picture.set(&path, Node::Absent);
            self.outcome
                .steps
                .push(PlannedStep::replace(&path, here, Node::Absent));
        }
        Ok(())
    }

    /// `None` when the folder has that mode already.
    pub(super) fn restore_mode(
        &mut self,
        folder: &Path,
        expected: &Node,
        wanted: &Node,
    ) -> Result<Option<PlannedStep>, Obstacle> {
        self.check_change(folder, true)?;
        let found = self.look(folder, &[])?;
        let Some(mode) = wanted.mode() else {
            return Ok(None);
        };
        if found.node.mode() == Some(mode) {
            return Ok(None);
        }
        if !found.node.is_folder() || found.node.mode() != expected.mode() {
            return Err(self.changed(folder, &found.node, expected));
        }
        self.picture.set_mode(folder, mode);
        Ok(Some(PlannedStep::replace(folder, found, wanted.clone())))
    }

    /// Makes the folders above `path` that are missing, and checks that the nearest takes changes.
    pub(super) fn prepare_parent(&mut self, path: &Path) -> Result<(), Obstacle> {
        let Some(parent) = path.parent() else {
            return Ok(());
        };
        match self.look(parent, &[])?.node {
            Node::Folder(_) => self.check_writable(parent),
            Node::Absent => {
                self.prepare_parent(parent)?;
                self.picture.set(parent, Node::Folder(None));
                self.outcome.steps.push(PlannedStep::make_folder(parent));
                Ok(())
            }
            other => Err(self.changed(parent, &other, &Node::Folder(None))),
        }
    }

    /// Removes the folders that were made only so that a file could pass through them.
    pub(super) fn remove_passed_folders(&mut self) -> Result<(), Obstacle> {
        let (reversing, own): (Vec<_>, Vec<_>) = self
            .outcome
            .steps
            .iter()
            .partition(|planned| !planned.reverses.is_empty());
        let wanted: HashSet<_> = reversing
            .iter()
            .map(|planned| planned.step.target())
            .collect();
        let made = own.iter().filter(|planned| planned.step.makes_folder());
        let made: Vec<_> = made
            .map(|planned| planned.step.target())
            .filter(|folder| !wanted.contains(folder))
            .map(Path::to_owned)
            .collect();
        for folder in made.iter().rev() {
            if self.look(folder, &[])?.node == Node::Folder(None)
                && self.names_in(folder)?.is_empty()
            {
                self.remove_tree(folder)?;
            }
        }
        Ok(())
    }

    /// Found now, a read-only folder is a conflict instead of stopping the undo halfway. A command
    /// can write to a file in one, so for its steps the folder is opened up.
    pub(super) fn check_writable(&mut self, folder: &Path) -> Result<(), Obstacle> {
        let root = &self.view.root;
        let checked = match self.picture.changed_mode(folder) {
            Some(mode) if mode & libc::S_IWUSR == 0 => Err(Errno::ACCESS),
            Some(_) => Ok(()),
            None => match self.picture.place_on_disk(folder) {
                Some(place) if place.file_name().is_some() => root.check_write_permission(&place),
                _ => Ok(()),
            },
        };
        let Err(errno) = checked else {
            return Ok(());
        };
        match self.look(folder, &[])?.node {
            Node::Folder(Some(Attributes { mode, uid, .. }))
                if self.may_be_by_command
                    && errno == Errno::ACCESS
                    && uid == geteuid().as_raw() =>
            {
                self.opened.push((folder.to_owned(), mode));
                self.set_mode(folder, mode | libc::S_IWUSR)
            }
            _ => Err(self.unreadable(folder, errno.into())),
        }
    }

    pub(super) fn set_mode(&mut self, folder: &Path, mode: u32) -> Result<(), Obstacle> {
        let found = self.look(folder, &[])?;
        let changed = found.node.clone().with_mode(mode);
        self.picture.set_mode(folder, mode);
        self.outcome
            .steps
            .push(PlannedStep::replace(folder, found, changed));
        Ok(())
    }
}
