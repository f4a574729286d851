//! The forms of the file tools that serve Open WebUI's sidebar. Their outputs are its replies, with
//! absolute paths.

mod archive;
mod compare;
mod find_matches;
mod find_names;
mod front_matter;
mod hunks;
mod list_folder;
mod make_folder;
mod skills;
mod tree_search;
mod whole_text;

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use self::archive::Archive;
pub(super) use self::archive::ChooseArchive;
pub(super) use self::compare::Compare;
pub(super) use self::find_matches::FindMatches;
pub(super) use self::find_names::FindNames;
pub(super) use self::list_folder::ListFolder;
pub(super) use self::make_folder::MakeFolder;
pub(crate) use self::skills::SKILL_FOLDERS;
pub(super) use self::skills::Skills;
pub(super) use self::whole_text::WholeText;
use crate::sandbox::files::{Entry, Kind, Stamp, View};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum EntryType {
    File,
    Directory,
}

/// What the sidebar shows of a file or a folder.
#[derive(Serialize, JsonSchema)]
struct Row {
    name: String,
    r#type: EntryType,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    /// Unix seconds.
    modified: i64,
}

impl Row {
    /// A link is shown as what it leads to. `None` for what the caller could not open.
    fn of(view: &View, entry: &Entry<'_>) -> Option<Self> {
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
