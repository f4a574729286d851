//! A system call that the gate has let go on. The kernel does not say how it ended, so that is
//! told from the disk.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::contract::{Inode, Node, raw_path};
use crate::sandbox::commands::{Caller, Operation};
use crate::sandbox::files::Root;

/// How long another thread's call on the same paths waits for one that may merely have failed.
const SHORT_WAIT: Duration = Duration::from_millis(20);
/// How long it waits for one that should show on the disk.
const LONG_WAIT: Duration = Duration::from_millis(500);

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
    /// It will fail, unless another thread changes the path first.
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

    /// Whether the disk can show that it has been made.
    pub(super) fn shows(&self) -> bool {
        !matches!(self, Self::Write(_) | Self::Idle(_))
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
    pub since: Instant,
}

impl Pending {
    /// Whether there is no more reason to look for it.
    pub(super) fn is_over(&self) -> bool {
        (!self.action.shows() && self.since.elapsed() > LONG_WAIT) || self.caller.has_returned()
    }

    /// Whether `next` must wait, since it is not known yet which of the two comes first.
    pub(super) fn holds_up(&self, next: &Operation) -> bool {
        let is_write = matches!(next, Operation::Open { .. } | Operation::Truncate(_));
        let wait = match self.action {
            Action::Write(_) if is_write || next.is_idle() => return false,
            Action::Idle(_) if next.is_idle() => return false,
            Action::Write(_) | Action::Idle(_) => SHORT_WAIT,
            _ => LONG_WAIT,
        };
        let overlaps = |own: &Path| {
            next.paths()
                .any(|path| own.starts_with(path) || (self.action.shows() && path.starts_with(own)))
        };
        self.action.paths().any(overlaps) && self.since.elapsed() < wait
    }
}
