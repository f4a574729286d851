//! One step of a change that has yet to be made, with all that making it needs.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use blake3::Hash;

use crate::contract::{Inode, Node, PackSlot, Result, Step};
use crate::sandbox::files::{Found, NewFile, Stamp, View, explain};
use crate::store::Contents;

/// A part of the contents that a step writes. Only the first part can be `Existing`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    Bytes(Vec<u8>),
    /// This many bytes from the start of the file that the step replaces.
    Existing(u64),
    /// This many bytes from the start of a file in the journal.
    Kept(Hash, u64),
    /// This many bytes from a command's pack.
    Packed(PackSlot, u64),
}

impl Piece {
    pub(crate) fn length(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Existing(length) | Self::Kept(_, length) | Self::Packed(_, length) => *length,
        }
    }

    /// The journal's file, positioned at the piece. Other pieces have none.
    pub(crate) fn open(&self, contents: &Contents) -> io::Result<File> {
        match self {
            Self::Kept(hash, _) => contents.read(hash),
            Self::Packed(slot, _) => contents.read_packed(*slot),
            Self::Bytes(_) | Self::Existing(_) => Err(io::ErrorKind::NotFound.into()),
        }
    }

    pub(crate) fn shortened(self, length: u64) -> Self {
        match self {
            Self::Bytes(mut bytes) => {
                bytes.truncate(length as usize);
                Self::Bytes(bytes)
            }
            Self::Existing(_) => Self::Existing(length),
            Self::Kept(hash, _) => Self::Kept(hash, length),
            Self::Packed(slot, _) => Self::Packed(slot, length),
        }
    }
}

#[derive(Debug)]
pub(crate) struct PlannedStep {
    pub step: Step,
    /// What the step replaces, as the plan saw it.
    pub seen: Option<Stamp>,
    pub contents: Vec<Piece>,
    /// A file of the daemon's own that holds the new contents, in place of pieces.
    pub upload: Option<File>,
    /// The file, link or folder that the step brings back.
    pub revives: Option<Inode>,
    /// What comes back gets its old time. Changed contents get a new one, or `make` would keep a stale build.
    pub keeps_time: bool,
    /// A file of which the step makes a further name instead of a copy, if its contents are right.
    pub link_to: Option<PathBuf>,
    /// The journalled steps that this step takes back.
    pub reverses: Vec<i64>,
}

/// What the journal needs in order to reverse a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Nothing,
    Whole,
    /// The step appends, so the old length is enough.
    Length,
    /// The step shortens the file to this length.
    TailFrom(u64),
}

impl PlannedStep {
    pub(crate) fn of(step: Step) -> Self {
        Self {
            step,
            seen: None,
            contents: Vec::new(),
            upload: None,
            revives: None,
            keeps_time: false,
            link_to: None,
            reverses: Vec::new(),
        }
    }

    pub(crate) fn replace(path: &Path, found: Found, after: Node) -> Self {
        let step = Step::Replace {
            path: path.to_owned(),
            before: found.node,
            after,
        };
        Self {
            seen: found.stamp,
            ..Self::of(step)
        }
    }

    pub(crate) fn moving(from: &Path, to: &Path, found: Found) -> Self {
        let step = Step::Move {
            from: from.to_owned(),
            to: to.to_owned(),
            node: found.node,
        };
        Self {
            seen: found.stamp,
            ..Self::of(step)
        }
    }

    pub(crate) fn make_folder(path: &Path) -> Self {
        Self::replace(path, Found::ABSENT, Node::Folder(None))
    }

    /// Makes the folders above `path` that are missing.
    pub(crate) fn make_parents(view: &View, path: &Path) -> Result<Vec<Self>> {
        let mut steps = Vec::new();
        for folder in path.ancestors().skip(1) {
            let kind = view
                .root
                .kind(folder)
                .map_err(|errno| explain(&view.show(path), errno))?;
            if kind.is_some() {
                break;
            }
            steps.insert(0, Self::make_folder(folder));
        }
        Ok(steps)
    }

    pub(crate) fn with_contents(self, contents: Vec<Piece>) -> Self {
        Self { contents, ..self }
    }

    /// Whether the step is an undo's, and puts back what was deleted or moved away.
    pub(super) fn brings_back(&self) -> bool {
        let fills_a_place = match &self.step {
            Step::Replace { before, after, .. } => *before == Node::Absent && after.is_file(),
            Step::Move { .. } => true,
            Step::Unchanged { .. } => false,
        };
        fills_a_place && !self.reverses.is_empty()
    }

    /// The file that the step writes, if it writes one.
    pub(super) fn new_file(&self) -> Option<NewFile<'_>> {
        let Step::Replace {
            path,
            before,
            after: Node::File { attributes, .. },
        } = &self.step
        else {
            return None;
        };
        // A file with other names is parted from them, since those may be meant to keep their mode.
        let has_one_name = self.seen.is_some_and(|seen| seen.hard_links() == 1);
        if has_one_name && self.link_to.is_none() && self.step.new_mode_alone().is_some() {
            return None;
        }
        Some(NewFile {
            path,
            attributes: *attributes,
            replaces: *before != Node::Absent,
        })
    }

    /// The size of the file that the step replaces or deletes.
    pub(crate) fn old_size(&self) -> u64 {
        match &self.step {
            Step::Replace { before, .. } => before.size(),
            _ => 0,
        }
    }

    pub(super) fn new_size(&self) -> u64 {
        match &self.step {
            Step::Replace { after, .. } => after.size(),
            _ => 0,
        }
    }

    pub(super) fn need(&self) -> Need {
        let Step::Replace {
            before: Node::File { size, .. },
            ..
        } = self.step
        else {
            return Need::Nothing;
        };
        if self.step.new_mode_alone().is_some() {
            return Need::Length;
        }
        match self.contents[..] {
            [Piece::Existing(length), ..] if length == size => Need::Length,
            [Piece::Existing(length)] => Need::TailFrom(length),
            _ => Need::Whole,
        }
    }

    pub(super) fn bytes_to_keep(&self) -> u64 {
        match self.need() {
            Need::Nothing | Need::Length => 0,
            Need::Whole => self.old_size(),
            Need::TailFrom(length) => self.old_size() - length,
        }
    }

    /// The inode of what the step deletes, of a folder that it moves, or of a file that it parts
    /// from its other names.
    pub(super) fn inode_to_record(&self) -> Option<Inode> {
        let inode = self.seen?.inode();
        let is_needed = match &self.step {
            Step::Replace { after, .. } => *after == Node::Absent || inode.links > 1,
            step => step.moves_folder(),
        };
        is_needed.then_some(inode)
    }
}
