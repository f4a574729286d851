//! What the recorder could not keep.
//! The gate refuses that to a command that only auto mode let through.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::contract::Refused;

/// A reply names no more.
const MAX_PATHS: usize = 100;

/// Why the recorder could not keep what a call would destroy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    TooLarge,
    NoRoom,
    Unreadable,
    /// It cannot be told what the call would do.
    Unseen,
}

impl Refusal {
    pub(super) fn of(error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::FileTooLarge => Self::TooLarge,
            io::ErrorKind::QuotaExceeded => Self::NoRoom,
            _ => Self::Unreadable,
        }
    }

    /// In words that follow "because".
    fn cause(self) -> &'static str {
        match self {
            Self::TooLarge => "it is more than the journal keeps for one call (undo.max_change_mb)",
            Self::NoRoom => "the journal is full of recent changes (undo.max_size_mb)",
            Self::Unreadable => "the old contents could not be read or saved",
            Self::Unseen => "a program could not be looked into, or worked over 4,096 bytes deep",
        }
    }
}

#[derive(Default)]
pub(super) struct Refusals {
    /// The first, since the later ones often follow from it.
    cause: Option<Refusal>,
    paths: BTreeSet<PathBuf>,
}

impl Refusals {
    pub(super) fn add(&mut self, cause: Refusal, path: Option<&Path>) {
        self.cause.get_or_insert(cause);
        if self.paths.len() < MAX_PATHS {
            self.paths.extend(path.map(Path::to_owned));
        }
    }

    /// `None` if there are none.
    pub(super) fn report(&self) -> Option<Refused> {
        Some(Refused {
            cause: self.cause?.cause(),
            paths: self.paths.iter().cloned().collect(),
        })
    }
}
