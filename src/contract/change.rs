//! A change to the workspace, as steps that can be played backwards. The journal stores this form.

use std::path::{Path, PathBuf};

use blake3::Hash;
use serde::{Deserialize, Serialize};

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
}

/// What stands at a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Node {
    Absent,
    File {
        /// Unknown for a file that is too large to journal.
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
            Self::Replace { path, .. } => (path, None),
            Self::Move { from, to, .. } => (from, Some(to.as_path())),
        };
        std::iter::once(first.as_path()).chain(second)
    }

    pub(crate) fn reversed(self) -> Self {
        match self {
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
    pub(crate) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }

    /// The hash and size of a file's contents.
    pub(crate) fn contents(&self) -> Option<(Hash, u64)> {
        match self {
            Self::File { hash, size, .. } => Some(((*hash)?, *size)),
            _ => None,
        }
    }

    /// Whether the two agree in all that is known of both.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::File {
                    hash,
                    size,
                    attributes,
                },
                Self::File {
                    hash: h,
                    size: s,
                    attributes: a,
                },
            ) => {
                size == s
                    && hash.zip(*h).is_none_or(|(one, other)| one == other)
                    && attributes
                        .zip(*a)
                        .is_none_or(|(one, other)| one.mode == other.mode)
            }
            (Self::Folder(_), Self::Folder(_)) => true,
            _ => self == other,
        }
    }
}

/// Percent-encoded, since a name on disk need not be UTF-8.
mod raw_path {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
    use serde::{Deserialize, Deserializer, Serializer};

    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

    pub(super) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&percent_encode(path.as_os_str().as_bytes(), ESCAPED))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<PathBuf, D::Error> {
        Ok(
            OsString::from_vec(percent_decode_str(&String::deserialize(deserializer)?).collect())
                .into(),
        )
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
