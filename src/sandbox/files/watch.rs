//! Being told when a file in a watched folder is closed after writing, or replaced. Nothing says by
//! whom.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::Root;
use crate::contract::Step;

/// The kernel merges equal events that follow each other, so writes are watched to keep closes
/// apart.
const WATCHED: WatchFlags = WatchFlags::CLOSE_WRITE
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::MOVED_TO)
    .union(WatchFlags::EXCL_UNLINK)
    .union(WatchFlags::ONLYDIR);

/// After this, a path may lead to another folder than the one that is watched.
const TRUSTED_FOR: Duration = Duration::from_millis(2);

pub(crate) enum FileEvent {
    /// Some file was written to.
    Written,
    /// One open for writing has ended, with all its copies and mappings.
    Closed(PathBuf),
    MovedHere(PathBuf),
    /// The kernel's queue was full.
    Missed,
}

/// An inotify instance, which is made only when the first folder is watched.
#[derive(Default)]
pub(crate) struct FolderWatch {
    inotify: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
    /// The folder that was added last, and when. Files are mostly written a folder at a time.
    latest: Option<(PathBuf, Instant)>,
}

impl FolderWatch {
    /// Says whether the folder is watched. The user's allowance of watches may be used up.
    pub(crate) fn add(&mut self, root: &Root, folder: &Path) -> bool {
        let is_latest = |(latest, added): &(PathBuf, Instant)| {
            latest.as_os_str() == folder.as_os_str() && added.elapsed() < TRUSTED_FOR
        };
        if self.latest.as_ref().is_some_and(is_latest) {
            return true;
        }
        if self.inotify.is_none() {
            self.inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let Some(inotify) = &self.inotify else {
            return false;
        };
        let Ok(watch) = inotify::add_watch(inotify, root.path().join(folder), WATCHED) else {
            return false;
        };
        self.folders.insert(watch, folder.to_owned());
        self.latest = Some((folder.to_owned(), Instant::now()));
        true
    }

    /// Keeps the file's next close apart from one that follows it with no write in between.
    pub(crate) fn separate_closes(&self, root: &Root, file: &Path) {
        if let Some(inotify) = &self.inotify {
            // The event of this watch has no name and is dropped. It only stands between the two.
            let once = WatchFlags::CLOSE_WRITE
                | WatchFlags::ONESHOT
                | WatchFlags::DONT_FOLLOW
                | WatchFlags::MASK_CREATE;
            let _ = inotify::add_watch(inotify, root.path().join(file), once);
        }
    }

    pub(crate) fn follow_move(&mut self, from: &Path, to: &Path) {
        self.latest = None;
        for folder in self.folders.values_mut() {
            if let Some(moved) = Step::moved_path(folder, from, to) {
                *folder = moved;
            }
        }
    }

    /// All that has happened since the last call. It does not wait.
    pub(crate) fn events(&mut self) -> Vec<FileEvent> {
        let mut events = Vec::new();
        let Some(inotify) = &self.inotify else {
            return events;
        };
        // A busy writer must not keep this from returning, so it reads only what is there now.
        let waiting = rustix::io::ioctl_fionread(inotify).unwrap_or_default() as usize;
        if waiting == 0 {
            return events;
        }
        let mut buffer = vec![MaybeUninit::uninit(); waiting + align_of::<u64>()];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            let kind = event.events();
            let name = event
                .file_name()
                .map(|name| OsStr::from_bytes(name.to_bytes()));
            let path = || Some(self.folders.get(&event.wd())?.join(name?));
            if kind.contains(ReadFlags::MODIFY) {
                events.push(FileEvent::Written);
            } else if kind.contains(ReadFlags::CLOSE_WRITE) {
                events.extend(path().map(FileEvent::Closed));
            } else if kind.contains(ReadFlags::MOVED_TO) {
                events.extend(path().map(FileEvent::MovedHere));
            } else if kind.contains(ReadFlags::QUEUE_OVERFLOW) {
                events.push(FileEvent::Missed);
            } else if kind.contains(ReadFlags::IGNORED) {
                let was_folder = self.folders.remove(&event.wd()).is_some();
                if was_folder {
                    self.latest = None;
                }
            }
            if reader.is_buffer_empty() {
                break;
            }
        }
        events
    }
}
