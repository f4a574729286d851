//! What the recorder does once calls have gone on: it finds out what they did, and what others did.

use std::path::Path;

use super::action::{Action, Pending};
use super::entry::{Closed, Known, State, Writers};
use super::ledger::Event;
use super::log::Line;
use super::recorder::Recorder;
use crate::contract::{Inode, Node, Step};
use crate::sandbox::files::{FileEvent, Found};

impl Recorder {
    /// `is_over` says of a call that it has returned, whether or not it has done anything.
    /// The result says whether any file was written or closed.
    pub(super) fn catch_up(&mut self, is_over: impl Fn(&Pending) -> bool) -> bool {
        // An event names a file as it is called after the renames that came before it.
        let events = self.watch.events();
        for pending in std::mem::take(&mut self.pending) {
            // In this order, or a call could be made and return between the two looks.
            let is_over = is_over(&pending);
            let is_made = pending.action.is_made(&self.root);
            if !is_made && !is_over {
                self.pending.push(pending);
            } else if pending.action.shows_on_disk() {
                self.add_line(&Line::Ended(pending.caller.thread));
                self.conclude(pending.action, is_made);
            }
        }
        let has_events = !events.is_empty();
        for event in events {
            self.note_event(event);
        }
        has_events
    }

    pub(super) fn conclude(&mut self, action: Action, is_made: bool) {
        if !is_made {
            for path in action.paths() {
                self.own_renames.remove(path);
            }
            return;
        }
        match action {
            Action::Write(_) | Action::Idle(_) => {}
            Action::SetMode { path, .. } => self.adopt_mode(&path),
            Action::Remove { path, .. } => self.apply(Event::Removed(path)),
            Action::Arrive {
                path,
                with_contents,
                ..
            } => self.adopt_arrival(&path, with_contents),
            Action::Move {
                from,
                to,
                node,
                inode,
                other: None,
            } => self.note_move(&from, &to, node, inode),
            Action::Move {
                from,
                to,
                node,
                inode,
                other: Some((other_node, other_inode)),
            } => {
                let aside = Step::swap_name(&from);
                self.note_move(&from, &aside, node.clone(), inode);
                self.note_move(&to, &from, other_node, other_inode);
                self.note_move(&aside, &to, node, inode);
            }
        }
    }

    fn note_move(&mut self, from: &Path, to: &Path, node: Node, inode: Inode) {
        if node.is_folder() {
            self.watch.follow_move(from, to);
            self.hard_links.follow_move(from, to);
        }
        let from = from.to_owned();
        let to = to.to_owned();
        self.apply(Event::Moved {
            from,
            to,
            node,
            inode,
        });
    }

    /// Only the mode is taken from the disk, where the person may have written since.
    fn adopt_mode(&mut self, path: &Path) {
        let Some(stamp) = self.stamp_at(path) else {
            return;
        };
        let Some(entry) = self.ledger.entries.get(path) else {
            return;
        };
        let mode = stamp.attributes().mode;
        let state = match entry.now.clone() {
            State::Open(_) => return,
            State::Closed(closed) => State::Closed(Closed {
                stamp: closed.stamp.with_mode(mode),
                ..closed
            }),
            State::Known(known) => State::Known(Known {
                node: known.node.with_mode(mode),
                stamp: known.stamp.map(|stamp| stamp.with_mode(mode)),
                ..known
            }),
        };
        self.leave(path, state);
    }

    fn adopt_arrival(&mut self, top: &Path, with_contents: bool) {
        self.apply(Event::Removed(top.to_owned()));
        let found = self.root.inspect(top).unwrap_or(Found::ABSENT);
        let mut arrived = vec![(top.to_owned(), found)];
        if with_contents {
            arrived.extend(self.covered_below(top));
        }
        for (path, found) in arrived {
            // The command may have a file open under the name that it came from.
            let state = if found.node.is_file() {
                let is_watched = self.watch_folder_of(&path);
                State::Open(Writers::of(found.stamp, is_watched.then_some(1)))
            } else {
                State::known(found.node, None)
            };
            self.leave(&path, state);
        }
    }

    fn note_event(&mut self, event: FileEvent) {
        match event {
            FileEvent::Written => {}
            FileEvent::Closed(path) => self.note_close(&path),
            FileEvent::MovedHere(path) => {
                let is_own = self.own_renames.remove(&path);
                if !is_own {
                    self.note_other_writer(&path);
                }
            }
            FileEvent::Missed => {
                self.own_renames.clear();
                for path in self.paths_where(|now| matches!(now, State::Open(_))) {
                    if let Some(writers) = self.ledger.writers_mut(&path) {
                        writers.count = None;
                    }
                }
            }
        }
    }

    /// Each of the command's opens ends with one close. Any further close is someone else's.
    fn note_close(&mut self, path: &Path) {
        let Some(entry) = self.ledger.entries.get_mut(path) else {
            return;
        };
        let State::Open(writers) = &mut entry.now else {
            return self.note_other_writer(path);
        };
        match &mut writers.count {
            None => {}
            Some(0) => self.note_other_writer(path),
            Some(count) => {
                *count -= 1;
                if *count == 0 && writers.is_count_whole {
                    self.pending
                        .retain(|pending| !pending.action.is_write_to(path));
                    self.close(path);
                }
            }
        }
    }

    pub(super) fn note_other_writer(&mut self, path: &Path) {
        let Some(entry) = self.ledger.entries.get(path) else {
            return;
        };
        let state = match &entry.now {
            State::Open(writers) => State::Open(Writers {
                is_shared: true,
                ..*writers
            }),
            State::Closed(closed) => State::Closed(closed.shared()),
            // The file may look the same, so it must be read before it is trusted again.
            State::Known(known) if known.node.hash().is_some() && known.stamp.is_some() => {
                State::Known(Known {
                    stamp: None,
                    ..known.clone()
                })
            }
            State::Known(_) => return,
        };
        self.leave(path, state);
    }

    pub(super) fn is_reopened(&self, path: &Path) -> bool {
        let now = self.ledger.state_of(path);
        matches!(now, Some(State::Open(writers)) if writers.is_reopened)
    }

    /// Ends the path's entry if someone else has changed what is there. The next one starts afresh.
    pub(super) fn check_for_outside_change(&mut self, path: &Path, found: &Found) {
        // The command is back at the file, so a writer that is still there is not its last close.
        if self.is_reopened(path) && self.has_writer(path) == Some(true) {
            self.note_other_writer(path);
        }
        let Some(entry) = self.ledger.entries.get(path) else {
            return;
        };
        if self.is_as_left(path, &entry.now, found) {
            return;
        }
        let unsettled: Vec<_> = self
            .ledger
            .entries
            .tree(path)
            .filter(|(_, entry)| !entry.now.is_settled())
            .map(|(path, _)| path.to_owned())
            .collect();
        for path in unsettled {
            self.close(&path);
            self.settle_now(&path);
        }
        self.apply(Event::Interrupted(path.to_owned()));
    }

    /// Whether what was `found` at the path is the `state` in which the command left it.
    fn is_as_left(&self, path: &Path, state: &State, found: &Found) -> bool {
        match state {
            State::Open(writers) => !writers.is_shared_with_other(found.stamp),
            State::Closed(closed) => {
                !closed.is_shared && found.stamp.is_some_and(|now| closed.is_like(&now))
            }
            State::Known(known) if known.node.is_file() => {
                let has_stamp = known
                    .stamp
                    .zip(found.stamp)
                    .is_some_and(|(left, now)| left.is_same_file(&now));
                has_stamp || (known.node.hash().is_some() && self.root.holds(path, &known.node))
            }
            State::Known(known) => {
                known.node.matches(&found.node) && known.node.mode() == found.node.mode()
            }
        }
    }
}
