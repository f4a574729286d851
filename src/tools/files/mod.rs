//! The file tools.

mod delete_file;
mod deny_checks;
mod download;
mod edit_file;
mod glob;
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

/// One search keeps every core busy, so a token's further ones wait, instead of crowding out other tokens.
/// It is more than one so that a quick search need not wait for a slow one.
const SEARCHES_OF_A_TOKEN: usize = 4;

pub(super) fn tools(equipment: &Equipment<'_>) -> Vec<AnyTool> {
    let workspace = equipment.workspace;
    let calls = &equipment.store.calls;
    let documents = Arc::clone(equipment.documents);
    let uploads = Arc::clone(equipment.uploads);
    let limit = PerTokenLimit::new(SEARCHES_OF_A_TOKEN);
    vec![
        AnyTool::new(list_files::ListFiles(workspace.clone()))
            .with_form(ToolForm::ListFolder, sidebar::ListFolder(workspace.clone())),
        AnyTool::new(read_file::ReadFile(
            workspace.clone(),
            Arc::clone(&documents),
        ))
        .with_form(ToolForm::Raw, download::Download(workspace.clone()))
        .with_form(ToolForm::WholeText, sidebar::WholeText(workspace.clone()))
        .with_form(
            ToolForm::Compare,
            sidebar::Compare(workspace.clone(), documents),
        )
        .with_form(ToolForm::Archive, sidebar::ChooseArchive(workspace.clone()))
        .with_form(ToolForm::Skills, sidebar::Skills(workspace.clone())),
        AnyTool::new(write_file::WriteFile(workspace.clone()))
            .with_form(ToolForm::Raw, upload::Upload(workspace.clone(), uploads))
            .with_form(ToolForm::MakeFolder, sidebar::MakeFolder(workspace.clone())),
        AnyTool::new(edit_file::EditFile(workspace.clone())),
        AnyTool::new(move_file::MoveFile(workspace.clone())),
        AnyTool::new(delete_file::DeleteFile(workspace.clone())),
        AnyTool::new(undo::UndoChange {
            workspace: workspace.clone(),
            calls: calls.clone(),
        }),
        AnyTool::new(undo::UndoCalls {
            workspace: workspace.clone(),
            calls: calls.clone(),
        }),
        AnyTool::new(search_files::SearchFiles(workspace.clone(), limit.clone())).with_form(
            ToolForm::FindNames,
            sidebar::FindNames(workspace.clone(), limit.clone()),
        ),
        AnyTool::new(search::Search(workspace.clone(), limit.clone())).with_form(
            ToolForm::FindMatches,
            sidebar::FindMatches(workspace.clone(), limit),
        ),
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

/// Its time-out is long because a change that is dropped halfway is worse than a slow one.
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
         nothing was changed. Change it with a command and a library for its format, or write a new file.",
        path.quoted()
    ))
}

/// Sentences for a reply's `note`.
fn note<'a>(sentences: impl IntoIterator<Item = &'a str>) -> Option<String> {
    Some(sentences.into_iter().collect::<Vec<_>>().join(" ")).filter(|note| !note.is_empty())
}
