//! Walking a tree in parallel, by handle, with results in a stable order.
//!
//! Workers always take the task that comes first in that order. So the walk can stop as soon as the
//! first results fill the page, and its memory follows the depth of the tree and not its size.

mod page;
mod queue;

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

pub(crate) use page::{Findings, Position, Skip, Walked};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use self::page::Page;
use self::queue::Queue;

use super::ignore_rules::IgnoreRules;
use super::inspect::{READ_FILE, entries};
use super::{Kind, OpenFile, Root, Stamp};
use crate::sandbox::system;

const BATCH: usize = 64;
const MAX_THREADS: usize = 8;
const MAX_PATH_BYTES: usize = 4095;

/// One name in a folder.
pub(crate) struct Entry<'a> {
    folder: BorrowedFd<'a>,
    pub name: &'a OsStr,
    /// From the workspace root.
    pub path: &'a Path,
    pub kind: Kind,
    /// A folder that the ignore rules keep the walk out of.
    pub ignored: bool,
    /// Seen only by walks that ask for denied entries. Denied folders are never entered.
    pub denied: bool,
}

impl Entry<'_> {
    pub(crate) fn open(&self) -> Result<OpenFile, Errno> {
        OpenFile::checked(rustix::fs::openat(
            self.folder,
            self.name,
            READ_FILE | OFlags::CLOEXEC,
            Mode::empty(),
        )?)
    }

    pub(crate) fn stamp(&self) -> Option<Stamp> {
        let stat = rustix::fs::statat(self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW);
        stat.ok().map(Stamp::of)
    }

    pub(crate) fn size(&self) -> Option<u64> {
        self.stamp().map(|stamp| stamp.size())
    }
}

pub(crate) struct Walk<'a> {
    pub root: &'a Root,
    /// A checked folder, or one file.
    pub start: &'a Path,
    pub max_depth: usize,
    pub honour_ignore_files: bool,
    pub visit_denied: bool,
    /// Where an earlier page ended.
    pub from: Option<Position>,
    pub max_items: usize,
    pub max_bytes: usize,
    /// How many skipped paths are named for each reason.
    pub max_skipped: usize,
    pub deadline: Option<Instant>,
    pub cancel: &'a CancellationToken,
}

struct Folder {
    handle: OwnedFd,
    path: PathBuf,
    depth: usize,
    rules: IgnoreRules,
    /// Sorted by name.
    entries: Vec<(OsString, Kind)>,
}

enum Task {
    /// Read the folder that is this entry of the given one.
    Enter(Arc<Folder>, usize),
    /// Show these entries to the visitor.
    Visit(Arc<Folder>, Range<usize>),
}

impl<'a> Walk<'a> {
    /// A walk that sees everything below `start`, the tops of denied trees included.
    pub(crate) fn everything(
        root: &'a Root,
        start: &'a Path,
        cancel: &'a CancellationToken,
    ) -> Self {
        Self {
            root,
            start,
            max_depth: usize::MAX,
            honour_ignore_files: false,
            visit_denied: true,
            from: None,
            max_items: usize::MAX,
            max_bytes: usize::MAX,
            max_skipped: 10,
            deadline: None,
            cancel,
        }
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        self.cancel.is_cancelled()
            || self
                .deadline
                .is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Each thread gets a visitor of its own from `new_visitor`.
    pub(crate) fn run<T: Send, V: FnMut(&Entry<'_>, &mut Findings<T>)>(
        &self,
        new_visitor: impl Fn() -> V + Sync,
    ) -> Result<Walked<T>, Errno> {
        let shared = Shared {
            walk: self,
            queue: Queue::default(),
            page: Mutex::new(Page::new(self.max_items, self.max_bytes, self.max_skipped)),
        };
        let first = self.first_folder()?;
        let threads = self.threads_for(&first);
        shared.schedule(first);
        let work = || {
            let mut visitor = new_visitor();
            shared.queue.work(|position, task| {
                if shared.page.lock().ends_before(&position) {
                    return;
                }
                match task {
                    Task::Enter(parent, index) => shared.enter(&parent, index, position),
                    Task::Visit(folder, range) => shared.visit(&folder, range, &mut visitor),
                }
            });
        };
        std::thread::scope(|scope| {
            // The calling thread is one of the workers.
            for _ in 1..threads {
                // With no thread to spare, the walk is only slower.
                let _ = std::thread::Builder::new()
                    .name("walk".to_owned())
                    .spawn_scoped(scope, work);
            }
            work();
        });
        Ok(shared.page.into_inner().finish(self.from.as_ref()))
    }

    /// A walk that is a single task needs no further thread.
    fn threads_for(&self, first: &Folder) -> usize {
        let is_folder = |(_, kind): &(OsString, Kind)| *kind == Kind::Directory;
        let goes_deeper = || self.max_depth != 1 && first.entries.iter().any(is_folder);
        if first.entries.len() > BATCH || goes_deeper() {
            system::processors().min(MAX_THREADS)
        } else {
            1
        }
    }

    fn first_folder(&self) -> Result<Folder, Errno> {
        let kind = self.root.kind(self.start)?.ok_or(Errno::NOENT)?;
        if kind != Kind::Directory {
            let (handle, name) = self.root.open_parent(self.start)?;
            let path = self.start.parent().unwrap_or(self.start).to_owned();
            return Ok(Folder {
                handle,
                path,
                depth: 1,
                rules: IgnoreRules::default(),
                entries: vec![(name.into(), kind)],
            });
        }
        let rules = self.rules_above_start()?;
        let handle = self.root.open_folder(self.start)?;
        self.read_folder(handle, self.start.to_owned(), 1, &rules)
    }

    fn rules_above_start(&self) -> Result<IgnoreRules, Errno> {
        let mut rules = IgnoreRules::default();
        if !self.honour_ignore_files {
            return Ok(rules);
        }
        let above: Vec<_> = self.start.ancestors().skip(1).collect();
        for path in above.into_iter().rev() {
            let handle = self.root.handle_of(path)?;
            let holds =
                |name: &str| rustix::fs::statat(&handle, name, AtFlags::SYMLINK_NOFOLLOW).is_ok();
            rules = rules.entering(handle.as_fd(), path, holds);
        }
        Ok(rules)
    }

    fn read_folder(
        &self,
        handle: OwnedFd,
        path: PathBuf,
        depth: usize,
        outer: &IgnoreRules,
    ) -> Result<Folder, Errno> {
        let mut entries = entries(handle.as_fd())?;
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let holds = |name: &str| {
            entries
                .binary_search_by(|entry| entry.0.as_os_str().cmp(name.as_ref()))
                .is_ok()
        };
        let rules = if self.honour_ignore_files {
            outer.entering(handle.as_fd(), &path, holds)
        } else {
            outer.clone()
        };
        Ok(Folder {
            handle,
            path,
            depth,
            rules,
            entries,
        })
    }
}

struct Shared<'a, T> {
    walk: &'a Walk<'a>,
    queue: Queue<Position, Task>,
    page: Mutex<Page<T>>,
}

impl<T> Shared<'_, T> {
    fn schedule(&self, folder: Folder) {
        let folder = Arc::new(folder);
        let count = folder.entries.len();
        for start in (0..count).step_by(BATCH) {
            let (first_name, _) = &folder.entries[start];
            let position = Position::of(&folder.path.join(first_name));
            let batch = start..count.min(start + BATCH);
            let task = Task::Visit(Arc::clone(&folder), batch);
            self.queue.push(position, task);
        }
    }

    fn enter(&self, parent: &Folder, index: usize, position: Position) {
        if self.walk.is_out_of_time() {
            self.page.lock().time_out_at(position);
            return;
        }
        let (name, _) = &parent.entries[index];
        let path = parent.path.join(name);
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = if path.as_os_str().len() < MAX_PATH_BYTES {
            rustix::fs::openat(&parent.handle, name, flags, Mode::empty())
        } else {
            Err(Errno::NAMETOOLONG)
        };
        let folder = handle.and_then(|handle| {
            self.walk
                .read_folder(handle, path.clone(), parent.depth + 1, &parent.rules)
        });
        match folder {
            Ok(folder) => self.schedule(folder),
            Err(Errno::NOENT) => {}
            Err(_) => self.page.lock().skip(&path, Skip::Unreadable),
        }
    }

    fn visit(
        &self,
        folder: &Arc<Folder>,
        range: Range<usize>,
        visitor: &mut impl FnMut(&Entry<'_>, &mut Findings<T>),
    ) {
        let walk = self.walk;
        let mut path = PathBuf::new();
        for index in range {
            let (ref name, kind) = folder.entries[index];
            path.clone_from(&folder.path);
            path.push(name);
            let is_folder = kind == Kind::Directory;
            let first_line = match &walk.from {
                Some(from) => from.resumes(&path),
                None => Some(0),
            };
            // An earlier page had this entry, but may have ended inside it.
            let leads_to_cursor = || walk.from.as_ref().is_some_and(|from| from.is_below(&path));
            if first_line.is_none() && !leads_to_cursor() {
                continue;
            }
            // The deny list is asked before time can run out, so no cursor holds a denied name.
            let denied = walk.root.deny.denies_entry(&path, is_folder);
            if denied && !walk.visit_denied {
                continue;
            }
            let ignored = folder.rules.ignores(&path, is_folder);
            if is_folder && !denied && !ignored && folder.depth < walk.max_depth {
                self.queue.push(
                    Position::inside(&path),
                    Task::Enter(Arc::clone(folder), index),
                );
            }
            let Some(first_line) = first_line else {
                continue;
            };
            if ignored && !is_folder {
                self.page.lock().skip(&path, Skip::IgnoredFile);
                continue;
            }
            if ignored {
                self.page.lock().skip(&path, Skip::IgnoredFolder);
            }
            let entry = Entry {
                folder: folder.handle.as_fd(),
                name,
                path: &path,
                kind,
                ignored,
                denied,
            };
            let mut findings = Findings::new(first_line, walk.max_items, walk.max_bytes);
            visitor(&entry, &mut findings);
            if findings.is_empty() {
                continue;
            }
            let has_room = self.page.lock().add(&path, findings);
            if !has_room {
                return;
            }
        }
    }
}
