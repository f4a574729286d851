//! Taking the state in which a command has left a file, as soon as its writers are done.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use blake3::{Hash, Hasher};

use super::entry::{Closed, Known, State};
use super::ledger::Event;
use super::recorder::Recorder;
use crate::contract::{Kept, Node};
use crate::sandbox::files::git::index;
use crate::sandbox::files::{Found, OpenFile, Root, has_writer};

/// A file that is written again and again is hashed once it has rested for this long, and for a
/// nanosecond more for each byte. So hashing takes a bounded share of the time.
const REST: Duration = Duration::from_millis(10);
/// The files that are hashed, and so are open, at one time.
pub(super) const FILES_IN_BATCH: usize = 16;

/// A closed file that is to be hashed, which needs no lock on the recorder.
pub(super) struct Hashing {
    path: PathBuf,
    closed: Closed,
    /// The old length, if the old contents are kept as the start of the file.
    prefix: Option<u64>,
}

pub(super) struct Hashed {
    open: OpenFile,
    whole: Hash,
    prefix: Hash,
    staged: Option<Box<Hash>>,
}

/// What is staged in the file, if it is git's index or is about to be.
pub(super) fn staged_in(path: &Path, file: &mut File) -> Option<Box<Hash>> {
    if !path.ends_with("index") && !path.ends_with("index.lock") {
        return None;
    }
    let mut contents = Vec::new();
    file.rewind().ok()?;
    file.take(index::MAX_BYTES)
        .read_to_end(&mut contents)
        .ok()?;
    index::staged(&contents).map(Box::new)
}

pub(super) fn hash_all(batch: &[Hashing], root: &Root) -> Vec<io::Result<Hashed>> {
    batch.iter().map(|hashing| hashing.run(root)).collect()
}

impl Hashing {
    fn run(&self, root: &Root) -> io::Result<Hashed> {
        let mut open = root.open_file(&self.path)?;
        if !self.closed.is_like(&open.stamp) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let size = open.stamp.size();
        let start = self.prefix.unwrap_or(0).min(size);
        let mut hasher = Hasher::new();
        let mut prefix = Hash::from_bytes([0; 32]);
        if self.prefix.is_some() {
            prefix = hasher.update_reader((&open.file).take(start))?.finalize();
        }
        let whole = hasher
            .update_reader((&open.file).take(size - start))?
            .finalize();
        let staged = staged_in(&self.path, &mut open.file);
        Ok(Hashed {
            open,
            whole,
            prefix,
            staged,
        })
    }
}

impl Recorder {
    /// Whether a rename or the like may be changing the path right now.
    fn is_being_changed(&self, path: &Path) -> bool {
        self.paths_being_changed().any(|top| path.starts_with(top))
    }

    /// Whether an entry that is not settled has such a state.
    pub(super) fn has_any(&self, is_wanted: impl Fn(&State) -> bool) -> bool {
        self.ledger.unsettled().any(|(_, now)| is_wanted(now))
    }

    /// The paths of the entries that are not settled, and have such a state.
    pub(super) fn paths_where(&self, is_wanted: impl Fn(&State) -> bool) -> Vec<PathBuf> {
        let wanted = self.ledger.unsettled().filter(|(_, now)| is_wanted(now));
        wanted.map(|(path, _)| path.to_owned()).collect()
    }

    /// The paths that are not settled, and no longer as the command found them.
    pub(super) fn unsettled_changes(&self) -> Vec<PathBuf> {
        let mut paths = self.paths_where(|now| !now.is_settled());
        paths.retain(|path| {
            let stamp = self.stamp_at(path);
            let entry = self.ledger.entries.get(path);
            stamp
                .zip(entry)
                .is_some_and(|(stamp, entry)| !entry.before.has_stamp(&stamp))
        });
        paths
    }

    /// The command has the file open no longer.
    pub(super) fn close(&mut self, path: &Path) {
        let Some(entry) = self.ledger.entries.get(path) else {
            return;
        };
        let State::Open(writers) = entry.now else {
            return;
        };
        if self.is_being_changed(path) {
            return;
        }
        let state = match self.root.inspect(path) {
            Ok(Found {
                node,
                stamp: Some(stamp),
            }) if node.is_file() => State::Closed(writers.closed(stamp)),
            // The open has failed, or the person has taken the file away.
            Ok(_) if entry.is_new() || writers.inode.is_none() => State::ABSENT,
            _ => State::UNKNOWN,
        };
        self.leave(path, state);
    }

    /// Closes what no close was counted for: a failed open, a link, or a file that is not watched.
    pub(super) fn close_unused(&mut self) {
        let mut unused = self.paths_where(|now| matches!(now, State::Open(_)));
        unused.retain(|path| self.probe_is_unused(path));
        if unused.is_empty() {
            return;
        }
        // Their last closes are queued by now, and must not be taken for someone else's.
        self.catch_up(|_| false);
        for path in unused {
            self.close(&path);
        }
    }

    /// Whether a file that counts as open has no writer left. On the way, this learns a new file's
    /// inode, and has the watch keep further closes apart.
    fn probe_is_unused(&mut self, path: &Path) -> bool {
        if self.is_being_changed(path) {
            return false;
        }
        let Some(writers) = self.ledger.writers_mut(path) else {
            return false;
        };
        if writers.inode.is_none()
            && let Ok(stamp) = self.root.quick_stamp(path)
        {
            writers.inode = Some(stamp.inode().number);
        }
        let writers = *writers;
        if writers.count.is_some_and(|count| count > 0) {
            self.watch.separate_closes(&self.root, path);
            if writers.is_count_whole && writers.since.elapsed() < REST {
                return false;
            }
        }
        let is_opening = self
            .pending
            .iter()
            .any(|pending| pending.action.is_write_to(path));
        if is_opening {
            return false;
        }
        match self.has_writer(path) {
            Some(has_writer) => !has_writer,
            None => writers.count == Some(0),
        }
    }

    /// The closed files to hash now. With `at_once`, also those that have not rested.
    pub(super) fn due(&mut self, at_once: bool) -> Vec<Hashing> {
        let is_due = |now: &State| match now {
            State::Closed(closed) => {
                at_once || closed.since.elapsed() > REST + Duration::from_nanos(closed.stamp.size())
            }
            _ => false,
        };
        let paths = self.paths_where(is_due);
        paths
            .iter()
            .filter_map(|path| self.prepare_hashing(path))
            .collect()
    }

    /// The work of hashing a closed file. One that no undo could restore is settled here, unread.
    fn prepare_hashing(&mut self, path: &Path) -> Option<Hashing> {
        let entry = self.ledger.entries.get(path)?;
        let State::Closed(closed) = entry.now else {
            return None;
        };
        let before = &entry.before;
        if !self.keeps_contents() || (before.node.is_file() && before.kept == Kept::Nothing) {
            let state = if before.has_stamp(&closed.stamp) {
                State::known(before.node.clone(), Some(closed.stamp))
            } else {
                State::UNKNOWN
            };
            self.leave(path, state);
            return None;
        }
        Some(Hashing {
            path: path.to_owned(),
            closed,
            prefix: (before.kept == Kept::Prefix).then(|| before.node.size()),
        })
    }

    /// Takes each hash as what the command has left, unless someone else has had the file open
    /// since.
    pub(super) fn settle(&mut self, batch: &[Hashing], hashes: Vec<io::Result<Hashed>>) {
        // Whoever wrote before the hash either still has the file open, or has a close in the
        // queue. The queue is read second, or a writer could leave between the two looks.
        for (hashing, hashed) in batch.iter().zip(&hashes) {
            if let Ok(hashed) = hashed {
                self.reopen_if_in_use(hashing, &hashed.open.file);
            }
        }
        self.catch_up(|_| false);
        for (hashing, hashed) in batch.iter().zip(hashes) {
            if !self.is_current(hashing) {
                continue;
            }
            match hashed {
                Ok(hashed) => self.adopt(hashing, Some(hashed)),
                // The command may have moved it away and back.
                Err(_) => self.settle_now(&hashing.path),
            }
        }
    }

    /// Whether the entry is still as it was when its hash was asked for.
    fn is_current(&self, hashing: &Hashing) -> bool {
        let now = self.ledger.state_of(&hashing.path);
        matches!(now, Some(State::Closed(now)) if now.since == hashing.closed.since)
    }

    fn reopen_if_in_use(&mut self, hashing: &Hashing, file: &File) {
        let Hashing { path, closed, .. } = hashing;
        // Asking takes a lease, which must not meet an open that the command has begun since.
        if closed.is_shared || !self.is_current(hashing) || self.is_being_changed(path) {
            return;
        }
        if has_writer(file) == Some(true) {
            self.leave(path, State::Open(closed.reopened()));
        }
    }

    /// For when no process of the command is left.
    pub(super) fn settle_all(&mut self) {
        self.catch_up(|_| true);
        for path in self.paths_where(|now| matches!(now, State::Open(_))) {
            self.close(&path);
        }
        for batch in self.due(true).chunks(FILES_IN_BATCH) {
            self.settle(batch, hash_all(batch, &self.root));
        }
        // The files that are left have a writer, or had one just now, and it is not the command.
        for path in self.paths_where(|now| !now.is_settled()) {
            self.note_other_writer(&path);
            self.close(&path);
            self.settle_now(&path);
        }
    }

    /// For a closed file that cannot wait. It goes by what is known of other writers so far.
    pub(super) fn settle_now(&mut self, path: &Path) {
        if let Some(hashing) = self.prepare_hashing(path) {
            let hashed = hashing.run(&self.root);
            self.adopt(&hashing, hashed.ok());
        }
    }

    /// Settles a closed file by its hash, which is `None` if the file could not be read as it was.
    fn adopt(&mut self, hashing: &Hashing, hashed: Option<Hashed>) {
        let path = &hashing.path;
        if self.is_being_changed(path) {
            return;
        }
        let Some(entry) = self.ledger.entries.get(path) else {
            return;
        };
        let State::Closed(closed) = &entry.now else {
            return;
        };
        // For when someone else has written since. The stamp may show that the command had not.
        let unread = if entry.before.has_stamp(&closed.stamp) {
            State::known(entry.before.node.clone(), None)
        } else {
            State::UNKNOWN
        };
        let Some(hashed) = hashed else {
            return self.leave(path, unread);
        };
        let node = Node::File {
            hash: Some(hashed.whole),
            size: closed.stamp.size(),
            attributes: Some(closed.stamp.attributes()),
        };
        if closed.is_shared && !node.matches(&entry.before.node) {
            return self.leave(path, unread);
        }
        let known = Known {
            node,
            stamp: Some(hashed.open.stamp.with_mode(closed.stamp.attributes().mode)),
            staged: hashed.staged,
        };
        if entry.before.kept == Kept::Prefix && entry.before.node.hash() != Some(hashed.prefix) {
            self.apply(Event::Kept(path.clone(), Kept::Nothing));
        }
        self.leave(path, State::Known(known));
    }
}
