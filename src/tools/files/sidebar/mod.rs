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
mod row;
mod skills;
mod tree_search;
mod whole_text;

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
