//! A file or a folder, as the sidebar's listings and searches show it.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use crate::sandbox::files::{Entry, Kind, Stamp, View};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum EntryType {
    File,
    Directory,
}

/// What the sidebar shows of a file or a folder.
#[derive(Serialize, JsonSchema)]
pub(super) struct Row {
    name: String,
    pub r#type: EntryType,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    /// Unix seconds.
    modified: i64,
}

impl Row {
    /// A link is shown as what it leads to. `None` for what the caller could not open.
    pub(super) fn of(view: &View, entry: &Entry<'_>) -> Option<Self> {
        let (kind, stamp) = if entry.kind == Kind::Symlink {
            follow(view, entry.path)?
        } else {
            (entry.kind, entry.stamp()?)
        };
        let r#type = match kind {
            Kind::RegularFile => EntryType::File,
            Kind::Directory => EntryType::Directory,
            _ => return None,
        };
        Some(Self {
            name: entry.name.to_string_lossy().into_owned(),
            r#type,
            size: (r#type == EntryType::File).then(|| stamp.size()),
            modified: stamp.inode().modified.secs,
        })
    }
}

fn follow(view: &View, link: &Path) -> Option<(Kind, Stamp)> {
    let place = view.follow(link).ok()?;
    let stamp = view.root.inspect(place.path.real()).ok()?.stamp?;
    Some((place.kind?, stamp))
}
