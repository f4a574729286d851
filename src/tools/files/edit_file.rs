//! `edit_file`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::document_error;
use crate::contract::{Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec};
use crate::tools::text::{
    Replacement, TextFile, cut_diff, named_encoding, replace_each, unified_diff,
};
use crate::tools::workspace::LockedFile;
use crate::tools::{Change, Workspace};

const MAX_EDITS: usize = 1000;

pub(super) struct EditFile(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// The file to change.
    path: String,
    /// Up to 1000 replacements, each made on the result of the one before. If one fails, none is made.
    edits: Vec<Edit>,
    /// Only give the diff.
    #[serde(default)]
    dry_run: bool,
    /// Needed only for text that is not UTF-8 and has no byte order mark, such as "windows-1252".
    encoding: Option<String>,
    /// The version from read_file. The edit is refused if the file has changed since.
    expected_version: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Edit {
    /// The exact text to replace, long enough to be found only once.
    old_text: String,
    /// The text to put in its place.
    new_text: String,
    /// Replace it wherever it is found.
    #[serde(default)]
    replace_all: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    path: String,
    /// The change as a unified diff.
    diff: String,
    version: String,
    /// How many places were replaced.
    replacements: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// Pass it to `undo_change` to reverse this. Absent when nothing changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    call_id: Option<String>,
}

pub(super) struct PlannedEdit {
    /// `None` for a dry run.
    change: Option<Change>,
    output: Output,
}

impl Tool for EditFile {
    type Input = Input;
    type Output = Output;
    type Prepared = PlannedEdit;

    fn spec(&self) -> ToolSpec {
        super::changing_tool(
            "edit_file",
            "Replace exact pieces of text in a file. All else stays as it is, \
             line ends and encoding included.",
        )
        .permissions([Permission::Read, Permission::Write])
        .text_form(super::plain::edited)
        .example(json!({"path": "README.md", "edits": [{"old_text": "teh", "new_text": "the"}]}))
        .error(ErrorCode::NotFound, "The file does not exist.")
        .error(
            ErrorCode::Conflict,
            "`old_text` is missing or ambiguous, or `expected_version` is out of date.",
        )
        .error(
            ErrorCode::NotText,
            "The file is a document or binary, or is not valid in its encoding.",
        )
        .error(
            ErrorCode::TooLarge,
            "The file is over `workspace.max_file_size_mb`.",
        )
        .security("The edit is atomic and can be undone. A dry run needs no approval.")
    }

    async fn plan(&self, call: &Call, mut input: Input) -> Result<Plan<Self::Prepared>> {
        if input.edits.is_empty() || input.edits.len() > MAX_EDITS {
            return Err(ErrorCode::InvalidArguments
                .with(format!("edits must hold 1 to {MAX_EDITS} replacements.")));
        }
        let path = input.path.clone();
        let version = input.expected_version.take();
        let own_call = call.clone();
        let plan = move |existing| plan(existing, &input, &own_call);
        self.0.with_existing(call, &path, version, plan).await
    }

    async fn run(&self, call: &Call, edit: PlannedEdit) -> Result<Output> {
        let PlannedEdit { change, mut output } = edit;
        if let Some(change) = change
            && let Some(written) = change.commit(&self.0.journal, call).await?
        {
            output.call_id = Some(call.id.to_string());
            output.version = written.version();
        }
        Ok(output)
    }
}

fn plan(existing: LockedFile, input: &Input, call: &Call) -> Result<Plan<PlannedEdit>> {
    let path = existing.path.clone();
    let version = existing.version().unwrap_or_default();
    if existing.is_document() {
        return Err(document_error(&path));
    }
    let bytes = existing.bytes()?.ok_or_else(|| existing.not_found())?;
    let encoding = named_encoding(input.encoding.as_deref())?;
    let old = TextFile::decode(bytes, encoding, &path)?;
    let edits = input.edits.iter().map(|edit| Replacement {
        old: &edit.old_text,
        new: &edit.new_text,
        all: edit.replace_all,
    });
    let edits: Vec<_> = edits.collect();
    let (text, replacements) = replace_each(&old.text, &edits, existing.max_size(), &call.cancel)?;
    let diff = unified_diff(&path.to_string(), Some(&old.text), Some(&text));
    let plan = existing.rewrite(old.encode(&text)?)?;

    let mut sentences = Vec::new();
    if input.dry_run {
        sentences.push("This was a dry run: nothing was written.");
    }
    if plan.prepared.is_empty() {
        sentences.push("The edits leave the file as it is.");
    }
    sentences.extend(plan.intent.preview.warnings.iter().map(String::as_str));
    let note = super::note(sentences);
    let output = Output {
        path: path.to_string(),
        diff: cut_diff(&diff, call.output_budget()),
        version,
        replacements,
        note,
        call_id: None,
    };
    if input.dry_run {
        let edit = PlannedEdit {
            change: None,
            output,
        };
        return Ok(Plan::new(edit).reads(&path).exempt("dry_run"));
    }
    Ok(plan.diff(Some(diff)).map(|change| PlannedEdit {
        change: Some(change),
        output,
    }))
}
