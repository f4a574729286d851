//! The file tools, each in a file of its name, and `undo`, `review` and `sidebar`.
//!
//! `download` and `upload` are the raw forms of reading and writing, and `uploads` keeps the
//! bodies. The tools share `listing` (walks and paging), `glob`, `query` and `line_search`
//! (matching), `deny_checks`, and `plain` (text replies).

mod delete_file;
mod deny_checks;
mod download;
mod edit_file;
mod glob;
mod line_search;
mod list_files;
mod listing;
mod move_file;
mod plain;
mod query;
mod read_file;
mod review;
mod search;
mod search_files;
mod sidebar;
mod undo;
mod upload;
mod uploads;
mod write_file;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::download::Downloaded;
pub(crate) use self::review::Reviewer;
pub(crate) use self::sidebar::{Archive, SKILL_FOLDERS};
pub(crate) use self::uploads::Uploads;
use super::Equipment;
use crate::contract::{
    AnyTool, Approval, ErrorCode, GrantLimit, PerTokenLimit, Permission, ToolError, ToolForm,
    ToolSpec, WorkspacePath,
};

/// One search keeps every core busy, so a token's further ones wait, instead of crowding out other
/// tokens. It is more than one so that a quick search need not wait for a slow one.
const SEARCHES_PER_TOKEN: usize = 4;

pub(super) fn tools(equipment: &Equipment<'_>) -> Vec<AnyTool> {
    let workspace = || equipment.workspace.clone();
    let documents = || Arc::clone(equipment.documents);
    let calls = || equipment.store.calls.clone();
    let search_limit = PerTokenLimit::new(SEARCHES_PER_TOKEN);

    let compare = sidebar::Compare {
        workspace: workspace(),
        documents: documents(),
    };
    let upload = upload::Upload {
        workspace: workspace(),
        uploads: Arc::clone(equipment.uploads),
    };
    let search_files = search_files::SearchFiles {
        workspace: workspace(),
        limit: search_limit.clone(),
    };
    let find_names = sidebar::FindNames {
        workspace: workspace(),
        limit: search_limit.clone(),
    };
    let search = search::Search {
        workspace: workspace(),
        limit: search_limit.clone(),
    };
    let find_matches = sidebar::FindMatches {
        workspace: workspace(),
        limit: search_limit,
    };
    vec![
        AnyTool::new(list_files::ListFiles(workspace()))
            .with_form(ToolForm::ListFolder, sidebar::ListFolder(workspace())),
        AnyTool::new(read_file::ReadFile {
            workspace: workspace(),
            documents: documents(),
        })
        .with_form(ToolForm::Raw, download::Download(workspace()))
        .with_form(ToolForm::WholeText, sidebar::WholeText(workspace()))
        .with_form(ToolForm::Compare, compare)
        .with_form(ToolForm::Archive, sidebar::ChooseArchive(workspace()))
        .with_form(ToolForm::Skills, sidebar::Skills(workspace())),
        AnyTool::new(write_file::WriteFile(workspace()))
            .with_form(ToolForm::Raw, upload)
            .with_form(ToolForm::MakeFolder, sidebar::MakeFolder(workspace())),
        AnyTool::new(edit_file::EditFile(workspace())),
        AnyTool::new(move_file::MoveFile(workspace())),
        AnyTool::new(delete_file::DeleteFile(workspace())),
        AnyTool::new(undo::UndoChange {
            workspace: workspace(),
            calls: calls(),
        }),
        AnyTool::new(undo::UndoCalls {
            workspace: workspace(),
            calls: calls(),
        }),
        AnyTool::new(search_files).with_form(ToolForm::FindNames, find_names),
        AnyTool::new(search).with_form(ToolForm::FindMatches, find_matches),
    ]
}

fn reading_tool(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description)
        .category("files")
        .sandboxed()
        .permissions([Permission::Read])
        .grant_limits(&[GrantLimit::Paths])
        .approval(Approval::Never)
        .timeout(Duration::from_secs(3600))
        .error(
            ErrorCode::AccessDenied,
            "The path is outside the workspace or on the deny list.",
        )
        .error(ErrorCode::NotFound, "The path does not exist.")
}

/// The time-out is long because a change that is dropped halfway is worse than a slow one.
fn changing_tool(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description)
        .category("files")
        .sandboxed()
        .permissions([Permission::Write])
        .grant_limits(&[GrantLimit::Paths])
        .timeout(Duration::from_secs(3600))
        .error(
            ErrorCode::AccessDenied,
            "A path is outside the workspace, on the deny list, or not writable.",
        )
}

fn document_error(path: &WorkspacePath) -> ToolError {
    ErrorCode::NotText.with(format!(
        "{} is a document. read_file gives a conversion of it, which cannot be written back, so \
         nothing was changed. Change it with a command and a library for its format, \
         or write a new file.",
        path.quoted()
    ))
}

/// Sentences for a reply's `note`.
fn note<'a>(sentences: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let note = Vec::from_iter(sentences).join(" ");
    if note.is_empty() { None } else { Some(note) }
}
