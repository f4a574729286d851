//! A change to the workspace, as steps that can be played backwards. The journal stores this form.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use blake3::Hash;
use serde::{Deserialize, Serialize};

use super::{CallId, random_id};

const SWAP_PREFIX: &str = ".toolbooth-swap";

/// Paths are relative to the workspace root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    Replace {
        #[serde(with = "raw_path")]
        path: PathBuf,
        before: Node,
        after: Node,
    },
    Move {
        #[serde(with = "raw_path")]
        from: PathBuf,
        #[serde(with = "raw_path")]
        to: PathBuf,
        node: Node,
    },
    /// An undo found the path as it should be. The step only carries the marks of what it reverses.
    Unchanged {
        #[serde(with = "raw_path")]
        path: PathBuf,
    },
}

/// How the contents of a file that a step replaced can be had again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kept {
    Nothing,
    /// They are in the journal, under this hash.
    Whole(Hash),
    /// The step only appended, so they are the start of the new file.
    Prefix,
    /// The step only shortened the file. What it cut off is in the journal, under this hash.
    Tail(Hash),
    /// They are in the pack of the command that made the step.
    Packed(PackSlot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct PackSlot {
    pub call: CallId,
    pub offset: u64,
}

/// What a command changed that is in none of its steps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gaps {
    /// The folders of `undo.skip` that it touched, from the workspace root.
    pub skipped: BTreeSet<String>,
    /// Why it may have changed anything else too.
    pub unseen: Option<String>,
}

impl Gaps {
    pub(crate) fn add(&mut self, more: Self) {
        self.skipped.extend(more.skipped);
        self.unseen = self.unseen.take().or(more.unseen);
    }
}

impl Kept {
    /// The journal's file that it needs.
    pub(crate) fn content(self) -> Option<Hash> {
        match self {
            Self::Whole(hash) | Self::Tail(hash) => Some(hash),
            Self::Nothing | Self::Prefix | Self::Packed(_) => None,
        }
    }

    /// Whether `step` can be reversed with it.
    pub(crate) fn suffices_for(self, step: &Step) -> bool {
        let needs_contents = matches!(
            step,
            Step::Replace {
                before: Node::File { .. },
                ..
            }
        );
        !needs_contents || self != Self::Nothing
    }
}

/// What is known of something deleted besides its contents, so that it comes back as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Inode {
    pub number: u64,
    /// How many names it had.
    pub links: u64,
    pub modified: FileTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FileTime {
    pub secs: i64,
    pub nanos: u32,
}

/// What stands at a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Node {
    Absent,
    File {
        /// Unknown until the file is kept, and so for one that is too large to keep.
        #[serde(with = "hex_hash")]
        hash: Option<Hash>,
        size: u64,
        /// Unknown for a new file, which gets what the system gives it.
        attributes: Option<Attributes>,
    },
    Folder(Option<Attributes>),
    Link(#[serde(with = "raw_path")] PathBuf),
    /// A pipe, a socket or a device.
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attributes {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

impl Step {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        let (first, second) = match self {
            Self::Replace { path, .. } | Self::Unchanged { path } => (path, None),
            Self::Move { from, to, .. } => (from, Some(to.as_path())),
        };
        std::iter::once(first.as_path()).chain(second)
    }

    pub(crate) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let (first, second) = match self {
            Self::Replace { path, .. } | Self::Unchanged { path } => (path, None),
            Self::Move { from, to, .. } => (from, Some(to)),
        };
        std::iter::once(first).chain(second)
    }

    /// Where its result stands.
    pub(crate) fn target(&self) -> &Path {
        match self {
            Self::Replace { path, .. } | Self::Unchanged { path } => path,
            Self::Move { to, .. } => to,
        }
    }

    /// The name that `path` has after `from` was moved to `to`, if the move took it along.
    pub(crate) fn moved_path(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
        let below = path.strip_prefix(from).ok()?;
        Some(to.components().chain(below.components()).collect())
    }

    /// A swap is recorded as three moves, through a name that never existed.
    pub(crate) fn swap_name(beside: &Path) -> PathBuf {
        beside.with_file_name(random_id(SWAP_PREFIX))
    }

    pub(crate) fn is_swap_name(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(SWAP_PREFIX.as_bytes())
    }

    pub(crate) fn deletes_special(&self) -> bool {
        matches!(
            self,
            Self::Replace {
                before: Node::Special,
                ..
            }
        )
    }

    pub(crate) fn makes_folder(&self) -> bool {
        matches!(
            self,
            Self::Replace {
                before: Node::Absent,
                after: Node::Folder(_),
                ..
            }
        )
    }

    pub(crate) fn makes_or_removes_folder(&self) -> bool {
        match self {
            Self::Replace { before, after, .. } => before.is_folder() || after.is_folder(),
            Self::Move { .. } | Self::Unchanged { .. } => false,
        }
    }

    /// The new mode, if that is all that the step changes.
    pub(crate) fn new_mode_alone(&self) -> Option<u32> {
        let Self::Replace { before, after, .. } = self else {
            return None;
        };
        let has_same_contents = before.hash().is_some() && before.hash() == after.hash();
        let is_same_thing = has_same_contents || (before.is_folder() && after.is_folder());
        let old_mode = before.mode()?;
        let new_mode = after.mode()?;
        (is_same_thing && old_mode != new_mode).then_some(new_mode)
    }

    pub(crate) fn moves_folder(&self) -> bool {
        matches!(self, Self::Move { node, .. } if node.is_folder())
    }

    pub(crate) fn reversed(self) -> Self {
        match self {
            Self::Unchanged { .. } => self,
            Self::Replace {
                path,
                before,
                after,
            } => Self::Replace {
                path,
                before: after,
                after: before,
            },
            Self::Move { from, to, node } => Self::Move {
                from: to,
                to: from,
                node,
            },
        }
    }
}

impl Node {
    /// A file that a command wrote, and of which it cannot be told what the command left in it.
    /// It matches no real file.
    pub(crate) const UNKNOWN_FILE: Self = Self::File {
        hash: Some(Hash::from_bytes([0; 32])),
        size: 0,
        attributes: None,
    };

    pub(crate) fn is_file(&self) -> bool {
        matches!(self, Self::File { .. })
    }

    pub(crate) fn mode(&self) -> Option<u32> {
        match self {
            Self::File { attributes, .. } | Self::Folder(attributes) => Some((*attributes)?.mode),
            _ => None,
        }
    }

    pub(crate) fn with_mode(mut self, mode: u32) -> Self {
        if let Self::File {
            attributes: Some(attributes),
            ..
        }
        | Self::Folder(Some(attributes)) = &mut self
        {
            attributes.mode = mode;
        }
        self
    }

    pub(crate) fn with_hash(mut self, found: Option<Hash>) -> Self {
        if let Self::File { hash, .. } = &mut self {
            *hash = found;
        }
        self
    }

    pub(crate) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }

    /// Zero for all but files.
    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::File { size, .. } => *size,
            _ => 0,
        }
    }

    pub(crate) fn hash(&self) -> Option<Hash> {
        match self {
            Self::File { hash, .. } => *hash,
            _ => None,
        }
    }

    /// Stricter than `matches`: a hash or a mode that only one of them has is a difference.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.matches(other) && self.hash() == other.hash() && self.mode() == other.mode()
    }

    /// Whether the two agree in all that is known of both.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { .. }, Self::File { .. }) => {
                self.size() == other.size()
                    && agree_where_known(self.hash(), other.hash())
                    && agree_where_known(self.mode(), other.mode())
            }
            (Self::Folder(_), Self::Folder(_)) => true,
            _ => self == other,
        }
    }
}

fn agree_where_known<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.is_none() || other.is_none() || one == other
}

/// Percent-encoded, since a name on disk need not be UTF-8.
pub(crate) mod raw_path {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
    use serde::{Deserialize, Deserializer, Serializer};

    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

    pub(crate) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&percent_encode(path.as_os_str().as_bytes(), ESCAPED))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<PathBuf, D::Error> {
        let encoded = String::deserialize(deserializer)?;
        let bytes = percent_decode_str(&encoded).collect();
        Ok(OsString::from_vec(bytes).into())
    }
}

mod hex_hash {
    use blake3::Hash;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(
        hash: &Option<Hash>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        hash.map(|hash| hash.to_string()).serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Hash>, D::Error> {
        Option::<String>::deserialize(deserializer)?
            .map(Hash::from_hex)
            .transpose()
            .map_err(serde::de::Error::custom)
    }
}
