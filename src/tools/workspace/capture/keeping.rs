//! Putting aside what an undo will need of a path, and refusing a call where that cannot be done.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::entry::Original;
use super::ledger::Event;
use super::recorder::Recorder;
use super::refusal::Refusal;
use super::settling::staged_in;
use crate::contract::{Kept, Node, stream};
use crate::sandbox::files::Found;

/// What an undo will need of a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Whole,
    /// The present contents stay, so their length and their hash are enough.
    Length,
}

impl Recorder {
    fn refuse(&mut self, cause: Refusal, path: &Path) {
        self.must_refuse = true;
        self.refusals.add(cause, Some(path));
    }

    pub(super) fn keep_contents_of(&mut self, folder: &Path) {
        for (path, found) in self.covered_below(folder) {
            self.touch(&path, &found, Need::Whole);
            if self.must_refuse {
                return;
            }
        }
    }

    /// The paths below `top` whose changes are kept. Each folder comes before what it holds.
    pub(super) fn covered_below(&mut self, top: &Path) -> Vec<(PathBuf, Found)> {
        let mut covered = Vec::new();
        let mut folders = vec![top.to_owned()];
        while let Some(folder) = folders.pop() {
            let names = self.root.names_in(&folder);
            if names == Err(Errno::ACCESS) {
                self.note_unreadable(&folder);
            }
            for name in names.unwrap_or_default() {
                let path = folder.join(name);
                let found = self.root.inspect(&path).unwrap_or(Found::ABSENT);
                if found.node == Node::Absent {
                    continue;
                }
                if !self.covers(&path, found.node.is_folder(), true) {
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

    fn note_unreadable(&mut self, folder: &Path) {
        if self.is_strict {
            self.refuse(Refusal::Unreadable, folder);
        } else {
            self.losses.add(Refusal::Unreadable, Some(folder));
            self.note_unseen("It moved a folder that the daemon may not read.");
        }
    }

    /// Gives the path an entry that has what an undo will need. What cannot be kept is named in the
    /// reply, and the command goes on. Where the recorder is strict, the call is refused instead.
    pub(super) fn touch(&mut self, path: &Path, found: &Found, need: Need) {
        self.check_for_outside_change(path, found);
        let Some(entry) = self.ledger.entries.get(path) else {
            return self.add_entry(path, found, need);
        };
        if entry.before.kept == Kept::Prefix && need == Need::Whole {
            self.keep_whole(path, entry.before.clone());
        } else if self.is_strict
            && entry.before.node.is_file()
            && entry.before.kept == Kept::Nothing
        {
            // The job touched the file with the operator's approval, before unasked input came.
            self.refuse(Refusal::TooLarge, path);
        }
    }

    fn add_entry(&mut self, path: &Path, found: &Found, need: Need) {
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
        self.apply(Event::Found(path.to_owned(), original, found.stamp));
    }

    /// For a file of which only the length was kept so far.
    fn keep_whole(&mut self, path: &Path, mut original: Original) {
        let kept = match self.keep(path, &mut original, Need::Whole) {
            Ok(()) => original.kept,
            Err(error) if self.is_strict => return self.refuse(Refusal::of(&error), path),
            Err(error) => {
                self.losses.add(Refusal::of(&error), Some(path));
                Kept::Nothing
            }
        };
        self.apply(Event::Kept(path.to_owned(), kept));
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
