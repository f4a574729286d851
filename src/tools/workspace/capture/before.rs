//! What the recorder does while a call is held: it keeps what the call is about to destroy.

use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::io::Errno;

use super::action::{Action, Pending};
use super::entry::{State, Writers};
use super::keeping::Need;
use super::log::Line;
use super::recorder::Recorder;
use crate::sandbox::commands::{Caller, Operation, Target};
use crate::sandbox::files::{Found, has_writer};

/// A file up to this size is kept whole also for an append, which costs no more than hashing it.
const SMALL_FILE_BYTES: u64 = 4096;

/// One end of a rename, with its path in the workspace.
struct Side<'a> {
    path: &'a Path,
    target: &'a Target,
}

impl<'a> Side<'a> {
    fn new(path: &'a Path, target: &'a Target) -> Self {
        Self { path, target }
    }
}

impl Recorder {
    /// Says whether the call may go on. What the daemon does in the command's name always may.
    pub(super) fn before(&mut self, caller: Caller, operation: &Operation) -> bool {
        self.is_strict = self.author.is_by_auto_mode && caller.thread != Caller::DAEMON.thread;
        let mut actions: Vec<_> = if operation.is_idle() {
            operation
                .paths()
                .map(|path| Action::Idle(path.to_owned()))
                .collect()
        } else {
            self.prepare(operation)
        };
        self.is_strict = false;
        let is_refused = std::mem::take(&mut self.must_refuse);
        if is_refused {
            // A file that counts as open by now is settled as after any open that failed.
            for action in actions.extract_if(.., |action| !matches!(action, Action::Write(_))) {
                self.conclude(action, false);
            }
        }
        actions.extend(operation.links().map(|link| Action::Idle(link.to_owned())));
        for action in actions {
            if action.shows_on_disk() {
                self.add_line(&Line::Begun(caller.thread, &action));
            }
            self.pending.push(Pending::new(caller, action));
        }
        self.write_log();
        !is_refused
    }

    fn prepare(&mut self, operation: &Operation) -> Vec<Action> {
        let action = match operation {
            Operation::Open {
                target,
                only_appends,
                is_for_writing,
                ..
            } => {
                let need = if *only_appends {
                    Need::Length
                } else {
                    Need::Whole
                };
                return self.prepare_write(target, need, *is_for_writing);
            }
            Operation::Truncate(target) => return self.prepare_write(target, Need::Whole, false),
            Operation::SetMode(target) => return self.prepare_mode(target),
            Operation::Remove { target, .. } => self.prepare_removal(target),
            Operation::MakeFolder(target) => self.prepare_arrival(target, true, false),
            Operation::MakeNode(target) => self.prepare_arrival(target, false, false),
            Operation::Link { from, to } => {
                self.note_names(from, to);
                self.prepare_arrival(to, false, false)
            }
            Operation::Rename {
                from, to, swaps, ..
            } => return self.prepare_rename(from, to, *swaps),
        };
        Vec::from_iter(action)
    }

    /// The target's path, if a change there is kept. `is_folder` is for what is to be there.
    fn covered<'a>(&mut self, target: &'a Target, is_folder: bool) -> Option<&'a Path> {
        let path = target.path.as_deref()?;
        if !target.found.node.is_file() && !is_folder {
            self.judge_marker(path);
        }
        let is_covered = self.covers(path, is_folder, target.exists());
        is_covered.then_some(path)
    }

    /// Each name at which a change to the target shows, and is kept.
    fn covered_names(&mut self, target: &Target) -> Vec<(PathBuf, Found)> {
        let own = self.covered(target, target.is_folder());
        let mut names = Vec::from_iter(own.map(|path| (path.to_owned(), target.found.clone())));
        if let Some(stamp) = target.found.stamp.filter(|_| target.has_other_names) {
            for (name, found) in self.hard_links.find(&self.root, &self.base, &stamp) {
                if Some(&*name) != own
                    && self.root.is_writable(&name)
                    && self.covers(&name, false, true)
                {
                    names.push((name, found));
                }
            }
        }
        names
    }

    fn note_names(&mut self, from: &Target, to: &Target) {
        if let Some(stamp) = from.found.stamp {
            for name in from.path.iter().chain(&to.path) {
                self.hard_links.add(stamp.inode().number, name);
            }
        }
    }

    /// With `will_close`, the call opens the file for writing, so a close will be reported.
    fn prepare_write(&mut self, target: &Target, need: Need, will_close: bool) -> Vec<Action> {
        let mut actions = Vec::new();
        for (path, found) in self.covered_names(target) {
            let is_small = found.node.size() <= SMALL_FILE_BYTES;
            self.touch(&path, &found, if is_small { Need::Whole } else { need });
            if self.must_refuse {
                break;
            }
            let is_watched = self.watch_folder_of(&path);
            let mut writers = self.writers_before_open(&path, &found);
            // A close is reported only for the name that was opened.
            let is_counted = will_close && target.path.as_ref() == Some(&path);
            // Someone else's close could otherwise merge with the command's, and go unnoticed.
            if is_watched && is_counted && found.node.is_file() {
                self.watch.separate_closes(&self.root, &path);
            }
            if !is_watched {
                writers.count = None;
            } else if is_counted && let Some(count) = &mut writers.count {
                *count += 1;
            }
            writers.is_count_whole &= !target.has_other_names;
            writers.is_reopened = false;
            writers.since = Instant::now();
            self.leave(&path, State::Open(writers));
            actions.push(Action::Write(path));
        }
        actions
    }

    /// Who has the file open for writing, without the held call.
    fn writers_before_open(&self, path: &Path, found: &Found) -> Writers {
        let state = self.ledger.state_of(path);
        if let Some(State::Open(writers)) = state {
            return *writers;
        }
        // A close is reported a moment before the kernel stops counting that writer.
        let was_just_closed = matches!(state, Some(State::Closed(_)));
        let is_shared =
            found.node.is_file() && !was_just_closed && self.has_writer(path) == Some(true);
        Writers {
            is_count_whole: true,
            is_shared,
            ..Writers::of(found.stamp, Some(0))
        }
    }

    /// Whether anyone has the file open for writing. `None` where the kernel does not tell.
    pub(super) fn has_writer(&self, path: &Path) -> Option<bool> {
        match self.root.open_file(path) {
            Ok(open) => has_writer(&open.file),
            Err(Errno::ACCESS) => None,
            Err(_) => Some(false),
        }
    }

    fn prepare_mode(&mut self, target: &Target) -> Vec<Action> {
        let mut actions = Vec::new();
        for (path, found) in self.covered_names(target) {
            self.touch(&path, &found, Need::Length);
            // The mode of an open file is taken when it is closed.
            if let Some(State::Open(_)) = self.ledger.state_of(&path) {
                actions.push(Action::Write(path));
            } else {
                let old_mode = found.node.mode();
                actions.push(Action::SetMode { path, old_mode });
            }
        }
        actions
    }

    fn prepare_removal(&mut self, target: &Target) -> Option<Action> {
        let covered = self.covered(target, target.is_folder());
        if target.is_folder() {
            self.skipped.forget(target.path.as_deref()?);
        }
        let path = covered?;
        self.touch(path, &target.found, Need::Whole);
        Some(Action::Remove {
            path: path.to_owned(),
            inode: target.found.stamp?.inode(),
            is_folder: target.is_folder(),
        })
    }

    fn prepare_arrival(
        &mut self,
        target: &Target,
        is_folder: bool,
        with_contents: bool,
    ) -> Option<Action> {
        let path = self.covered(target, is_folder)?;
        self.touch(path, &target.found, Need::Whole);
        Some(Action::Arrive {
            path: path.to_owned(),
            replaced: target.found.stamp.map(|stamp| stamp.inode().number),
            with_contents,
        })
    }

    fn prepare_rename(&mut self, from: &Target, to: &Target, swaps: bool) -> Vec<Action> {
        if from.has_other_names {
            self.note_names(from, to);
        }
        if swaps && to.has_other_names {
            self.note_names(to, from);
        }
        let is_folder = from.is_folder();
        let source = self.covered(from, is_folder);
        let is_marked = |path: &Path| source.is_none() && is_folder && self.is_marked(path);
        if from.path.as_deref().is_some_and(is_marked) && !swaps {
            return self.prepare_marked_move(from, to);
        }
        let destination = self.covered(to, is_folder);
        let action = match (source, destination) {
            (Some(source), Some(destination)) => {
                self.prepare_move(Side::new(source, from), Side::new(destination, to), swaps)
            }
            (None, Some(destination)) => match from.path.as_deref() {
                // All that is in a skipped folder can be had again by moving it back.
                Some(source)
                    if is_folder && !swaps && self.skipped_folder(source, true) == Some(source) =>
                {
                    self.prepare_move(Side::new(source, from), Side::new(destination, to), false)
                }
                _ => self.prepare_exchange(destination, to),
            },
            (Some(source), None) if swaps => self.prepare_exchange(source, from),
            (Some(source), None) => {
                self.keep_contents_of(source);
                self.prepare_removal(from)
            }
            (None, None) => None,
        };
        if is_folder || to.is_folder() {
            if !matches!(action, Some(Action::Move { .. })) {
                self.hard_links.note_new_tree();
            }
            for path in from.path.iter().chain(&to.path) {
                self.skipped.forget(path);
            }
        }
        Vec::from_iter(action)
    }

    /// Whether a skipped tree starts here, by its marker.
    fn is_marked(&self, folder: &Path) -> bool {
        self.gaps.skipped.contains(&*folder.to_string_lossy())
            && !self.root.is_skipped_by_name(folder)
    }

    /// The marker goes along, so the folder is skipped under its new name too.
    fn prepare_marked_move(&mut self, from: &Target, to: &Target) -> Vec<Action> {
        let Some(source) = &from.path else {
            return Vec::new();
        };
        let Some(destination) = &to.path else {
            return Vec::new();
        };
        let removal = if to.exists() {
            self.prepare_removal(to)
        } else {
            None
        };
        self.skipped.forget(source);
        self.skipped.forget(destination);
        // cargo and pytest make theirs under a temporary name, which is of no interest.
        if self.newly_marked.remove(source) {
            self.gaps.skipped.remove(&*source.to_string_lossy());
        }
        let outer = self.skipped_folder(destination, false);
        self.note_skipped(outer.unwrap_or(destination));
        Vec::from_iter(removal)
    }

    fn prepare_move(&mut self, from: Side<'_>, to: Side<'_>, swaps: bool) -> Option<Action> {
        let describe =
            |target: &Target| Some((target.found.node.clone(), target.found.stamp?.inode()));
        let (node, inode) = describe(from.target)?;
        self.check_for_outside_change(from.path, &from.target.found);
        self.expect_rename(to.path);
        if swaps {
            self.check_for_outside_change(to.path, &to.target.found);
            self.expect_rename(from.path);
        } else {
            self.touch(to.path, &to.target.found, Need::Whole);
        }
        Some(Action::Move {
            from: from.path.to_owned(),
            to: to.path.to_owned(),
            node,
            inode,
            other: if swaps { describe(to.target) } else { None },
        })
    }

    /// Something from a place that is not kept takes `path`.
    fn prepare_exchange(&mut self, path: &Path, target: &Target) -> Option<Action> {
        self.keep_contents_of(path);
        self.expect_rename(path);
        self.prepare_arrival(target, target.is_folder(), true)
    }

    /// Keeps the watch's report of the rename from being taken for someone else's.
    fn expect_rename(&mut self, to: &Path) {
        let is_watched = self.watch_folder_of(to);
        if is_watched {
            self.own_renames.insert(to.to_owned());
        }
    }
}
