//! What the recorder does while a call is held: it keeps what the call is about to destroy.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::action::{Action, Pending};
use super::entry::{Original, State, Writers};
use super::ledger::Event;
use super::log::Line;
use super::recorder::Recorder;
use super::refusal::Refusal;
use super::settling::staged_in;
use crate::contract::{Kept, Node, stream};
use crate::sandbox::commands::{Caller, Operation, Target};
use crate::sandbox::files::{Found, has_writer};

/// A file up to this size is kept whole also for an append, which costs no more than hashing it.
const SMALL_FILE_BYTES: u64 = 4096;

/// What an undo will need of a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Whole,
    /// The present contents stay, so their length and their hash are enough.
    Length,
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
            if action.shows() {
                self.add_line(&Line::Begun(caller.thread, &action));
            }
            self.pending.push(Pending::new(caller, action));
        }
        self.write_log();
        !is_refused
    }

    fn refuse(&mut self, cause: Refusal, path: &Path) {
        self.must_refuse = true;
        self.refusals.add(cause, Some(path));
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
                return self.prepare_write(target, need, (*is_for_writing).into());
            }
            Operation::Truncate(target) => return self.prepare_write(target, Need::Whole, 0),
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
        self.covers(path, is_folder, target.exists())
            .then_some(path)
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

    /// `opens` is 1 if a close will follow.
    fn prepare_write(&mut self, target: &Target, need: Need, opens: u32) -> Vec<Action> {
        let mut actions = Vec::new();
        for (path, found) in self.covered_names(target) {
            let is_small = found.node.size() <= SMALL_FILE_BYTES;
            self.touch(&path, &found, if is_small { Need::Whole } else { need });
            if self.must_refuse {
                break;
            }
            let is_watched = path
                .parent()
                .is_some_and(|folder| self.watch.add(&self.root, folder));
            let mut writers = match self.ledger.entries.get(&path).map(|entry| &entry.now) {
                Some(State::Open(writers)) => *writers,
                now => {
                    // A close is reported a moment before the kernel stops counting that writer.
                    let was_just_closed = matches!(now, Some(State::Closed(_)));
                    Writers {
                        is_count_whole: true,
                        is_shared: found.node.is_file()
                            && !was_just_closed
                            && self.has_writer(&path) == Some(true),
                        ..Writers::of(found.stamp, Some(0))
                    }
                }
            };
            // A close is reported only for the name that was opened.
            let opens = if target.path.as_ref() == Some(&path) {
                opens
            } else {
                0
            };
            // Someone else's close could otherwise merge with the command's, and go unnoticed.
            if is_watched && opens > 0 && found.node.is_file() {
                self.watch.separate_closes(&self.root, &path);
            }
            writers.count = writers
                .count
                .filter(|_| is_watched)
                .map(|count| count + opens);
            writers.is_count_whole &= !target.has_other_names;
            writers.is_reopened = false;
            writers.since = Instant::now();
            self.leave(&path, State::Open(writers));
            actions.push(Action::Write(path));
        }
        actions
    }

    /// `None` where the kernel does not tell.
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
            if let Some(State::Open(_)) = self.ledger.entries.get(&path).map(|entry| &entry.now) {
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
        self.touch(covered?, &target.found, Need::Whole);
        Some(Action::Remove {
            path: covered?.to_owned(),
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
        let actions = match (source, self.covered(to, is_folder)) {
            (Some(source), Some(destination)) => {
                self.prepare_move((source, from), (destination, to), swaps)
            }
            (None, Some(destination)) => match from.path.as_deref() {
                // All that is in it can be had again by moving it back.
                Some(source)
                    if is_folder && !swaps && self.skipped_folder(source, true) == Some(source) =>
                {
                    self.prepare_move((source, from), (destination, to), false)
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
            if !matches!(actions, Some(Action::Move { .. })) {
                self.hard_links.note_new_tree();
            }
            for path in from.path.iter().chain(&to.path) {
                self.skipped.forget(path);
            }
        }
        Vec::from_iter(actions)
    }

    /// Whether a skipped tree starts here, by its marker.
    fn is_marked(&self, folder: &Path) -> bool {
        self.gaps.skipped.contains(&*folder.to_string_lossy())
            && !self.root.is_skipped_by_name(folder)
    }

    /// The marker goes along, so the folder is skipped under its new name too.
    fn prepare_marked_move(&mut self, from: &Target, to: &Target) -> Vec<Action> {
        let (Some(source), Some(destination)) = (&from.path, &to.path) else {
            return Vec::new();
        };
        let removal = to.exists().then(|| self.prepare_removal(to)).flatten();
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

    fn prepare_move(
        &mut self,
        from: (&Path, &Target),
        to: (&Path, &Target),
        swaps: bool,
    ) -> Option<Action> {
        let describe =
            |target: &Target| Some((target.found.node.clone(), target.found.stamp?.inode()));
        let (node, inode) = describe(from.1)?;
        self.look_again(from.0, &from.1.found);
        self.expect_rename(to.0);
        if swaps {
            self.look_again(to.0, &to.1.found);
            self.expect_rename(from.0);
        } else {
            self.touch(to.0, &to.1.found, Need::Whole);
        }
        Some(Action::Move {
            from: from.0.to_owned(),
            to: to.0.to_owned(),
            node,
            inode,
            other: describe(to.1).filter(|_| swaps),
        })
    }

    /// Something from a place that is not kept takes `path`.
    fn prepare_exchange(&mut self, path: &Path, target: &Target) -> Option<Action> {
        self.keep_contents_of(path);
        self.expect_rename(path);
        self.prepare_arrival(target, target.is_folder(), true)
    }

    fn expect_rename(&mut self, to: &Path) {
        if to
            .parent()
            .is_some_and(|folder| self.watch.add(&self.root, folder))
        {
            self.own_renames.insert(to.to_owned());
        }
    }

    fn keep_contents_of(&mut self, folder: &Path) {
        for (path, found) in self.covered_below(folder) {
            self.touch(&path, &found, Need::Whole);
            if self.must_refuse {
                return;
            }
        }
    }

    /// Each folder comes before what it holds.
    pub(super) fn covered_below(&mut self, top: &Path) -> Vec<(PathBuf, Found)> {
        let mut covered = Vec::new();
        let mut folders = vec![top.to_owned()];
        while let Some(folder) = folders.pop() {
            let names = self.root.names_in(&folder);
            if names == Err(Errno::ACCESS) && self.is_strict {
                self.refuse(Refusal::Unreadable, &folder);
            } else if names == Err(Errno::ACCESS) {
                self.losses.add(Refusal::Unreadable, Some(&folder));
                self.note_unseen("It moved a folder that the daemon may not read.");
            }
            for path in names
                .unwrap_or_default()
                .iter()
                .map(|name| folder.join(name))
            {
                let found = self.root.inspect(&path).unwrap_or(Found::ABSENT);
                if found.node == Node::Absent || !self.covers(&path, found.node.is_folder(), true) {
                    continue;
                }
                if found.node.is_folder() {
                    folders.push(path.clone());
                }
                covered.push((path, found));
            }
        }
        covered
    }

    /// Gives the path an entry that has what an undo will need. What cannot be kept is named in the
    /// reply, and the command goes on. Where the recorder is strict, the call is refused instead.
    fn touch(&mut self, path: &Path, found: &Found, need: Need) {
        self.look_again(path, found);
        let Some(entry) = self.ledger.entries.get(path) else {
            let mut original = Original::of(found);
            if found.node.is_file()
                && let Some(log) = &mut self.log
            {
                log.begin();
                match self.keep(path, &mut original, need) {
                    Ok(()) => {}
                    Err(error) if self.is_strict => return self.refuse(Refusal::of(&error), path),
                    Err(error) => self.losses.add(Refusal::of(&error), Some(path)),
                }
            }
            return self.apply(Event::Found(path.to_owned(), original, found.stamp));
        };
        if entry.before.kept == Kept::Prefix && need == Need::Whole {
            let mut original = entry.before.clone();
            let kept = match self.keep(path, &mut original, need) {
                Ok(()) => original.kept,
                Err(error) if self.is_strict => return self.refuse(Refusal::of(&error), path),
                Err(error) => {
                    self.losses.add(Refusal::of(&error), Some(path));
                    Kept::Nothing
                }
            };
            self.apply(Event::Kept(path.to_owned(), kept));
        } else if self.is_strict
            && entry.before.node.is_file()
            && entry.before.kept == Kept::Nothing
        {
            // The job touched it with the operator's approval, before unasked input came.
            self.refuse(Refusal::TooLarge, path);
        }
    }

    /// If `original` has a hash already, the start of the file must still have it.
    fn keep(&mut self, path: &Path, original: &mut Original, need: Need) -> io::Result<()> {
        let mut file = self.root.open_file(path)?.file;
        let size = original.node.size();
        if need == Need::Whole && self.is_strict {
            self.pack.reserve(size)?;
        }
        let (kept, hash) = match need {
            Need::Whole => self.pack.keep(&file, size)?,
            Need::Length => (
                Kept::Prefix,
                stream::hash((&file).take(size), &CancellationToken::new())?,
            ),
        };
        if original.node.hash().is_some_and(|earlier| earlier != hash) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        original.node = original.node.clone().with_hash(Some(hash));
        original.kept = kept;
        original.staged = staged_in(path, &mut file);
        Ok(())
    }
}
