//! A system call that the gate has let go on. The kernel does not say how it ended, so that is
//! told from the disk.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::contract::{Inode, Node, raw_path};
use crate::sandbox::commands::{Caller, Operation};
use crate::sandbox::files::Root;

/// The longest that a pending call holds up another thread's call on the same paths.
const MAX_WAIT: Duration = Duration::from_millis(500);
/// A thread that has run for this long is past an open, and past a call that failed.
const CALL_TIME: Duration = Duration::from_millis(1);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Action {
    /// An open or a truncation.
    Write(#[serde(with = "raw_path")] PathBuf),
    SetMode {
        #[serde(with = "raw_path")]
        path: PathBuf,
        old_mode: Option<u32>,
    },
    /// What is there goes, be it to a place that is not kept.
    Remove {
        #[serde(with = "raw_path")]
        path: PathBuf,
        inode: Inode,
        is_folder: bool,
    },
    /// Something new takes the path, be it from a place that is not kept.
    Arrive {
        #[serde(with = "raw_path")]
        path: PathBuf,
        replaced: Option<u64>,
        with_contents: bool,
    },
    Move {
        #[serde(with = "raw_path")]
        from: PathBuf,
        #[serde(with = "raw_path")]
        to: PathBuf,
        node: Node,
        inode: Inode,
        /// What goes the other way, if the two are swapped.
        other: Option<(Node, Inode)>,
    },
    /// It changes nothing at this path, but would act otherwise if another thread changed that
    /// first.
    Idle(#[serde(with = "raw_path")] PathBuf),
}

impl Action {
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        let (first, second) = match self {
            Self::Write(path)
            | Self::Idle(path)
            | Self::SetMode { path, .. }
            | Self::Remove { path, .. }
            | Self::Arrive { path, .. } => (path, None),
            Self::Move { from, to, .. } => (from, Some(to.as_path())),
        };
        std::iter::once(first.as_path()).chain(second)
    }

    /// Whether the disk can show that the action has been made.
    pub(super) fn shows_on_disk(&self) -> bool {
        !matches!(self, Self::Write(_) | Self::Idle(_))
    }

    pub(super) fn is_write_to(&self, path: &Path) -> bool {
        matches!(self, Self::Write(open) if open == path)
    }

    pub(super) fn is_made(&self, root: &Root) -> bool {
        let stamp = |path: &Path| root.quick_stamp(path).ok();
        let number = |path: &Path| stamp(path).map(|stamp| stamp.inode().number);
        match self {
            Self::Write(_) | Self::Idle(_) => false,
            Self::SetMode { path, old_mode } => {
                stamp(path).is_some_and(|stamp| Some(stamp.attributes().mode) != *old_mode)
            }
            Self::Remove {
                path,
                inode,
                is_folder: true,
            } => number(path) != Some(inode.number),
            // A file that the person has put there since can have the same number.
            Self::Remove { path, inode, .. } => stamp(path).is_none_or(|stamp| {
                stamp.inode().number != inode.number || stamp.inode().modified != inode.modified
            }),
            Self::Arrive { path, replaced, .. } => {
                number(path).is_some_and(|now| Some(now) != *replaced)
            }
            Self::Move { from, inode, .. } => number(from) != Some(inode.number),
        }
    }
}

pub(super) struct Pending {
    pub caller: Caller,
    pub action: Action,
    since: Instant,
    /// How long the caller's thread had run when `is_over` first asked.
    run_time: OnceCell<Duration>,
}

impl Pending {
    pub(super) fn new(caller: Caller, action: Action) -> Self {
        Self {
            caller,
            action,
            since: Instant::now(),
            run_time: OnceCell::new(),
        }
    }

    /// Whether there is no more reason to wait for the action.
    pub(super) fn is_over(&self) -> bool {
        let has_run_on = || {
            let now = self.caller.run_time().unwrap_or_default();
            now > *self.run_time.get_or_init(|| now) + CALL_TIME
        };
        self.caller.has_returned()
            || (!self.action.shows_on_disk() && (self.since.elapsed() > MAX_WAIT || has_run_on()))
    }

    /// Whether `next` must wait, since it is not known yet which of the two comes first.
    pub(super) fn holds_up(&self, next: &Operation) -> bool {
        let is_write = matches!(next, Operation::Open { .. } | Operation::Truncate(_));
        let depends = |own: &Path, path: &Path| match self.action {
            // The file that `next` misses may be about to appear.
            Action::Write(_) if next.is_idle() => own == path,
            Action::Write(_) => !is_write && own.starts_with(path),
            Action::Idle(_) => !next.is_idle() && own.starts_with(path),
            _ => own.starts_with(path) || path.starts_with(own),
        };
        let redirects = |own: &Path| {
            self.action.shows_on_disk() && next.links().any(|link| link.starts_with(own))
        };
        let overlaps = |own: &Path| next.paths().any(|path| depends(own, path)) || redirects(own);
        self.action.paths().any(overlaps) && self.since.elapsed() < MAX_WAIT
    }
}
