//! `write_file`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contract::text::MASK;
use crate::contract::{Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec};
use crate::documents::Signature;
use crate::tools::text::{TextFile, cut_diff, named_encoding, only_crlf, unified_diff, with_crlf};
use crate::tools::workspace::Existing;
use crate::tools::{Change, Workspace};

/// The agent has just sent this text, so it needs little of it back.
const REPLY_DIFF_BYTES: usize = 4096;

pub(super) struct WriteFile(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// The file to write. Missing folders are made.
    path: String,
    /// The text to write.
    content: String,
    /// "create" refuses to replace a file, and "append" adds to its end.
    #[serde(default)]
    mode: Mode,
    /// Such as "windows-1252". Without it, a file keeps its byte order mark and encoding, and a new one is UTF-8.
    encoding: Option<String>,
    /// Write line ends exactly as given. Otherwise a file with CRLF line ends keeps them.
    #[serde(default)]
    exact_line_ends: bool,
    /// The version from read_file. The write is refused if the file has changed since.
    expected_version: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Overwrite,
    Create,
    Append,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    path: String,
    /// Of the file now, in bytes.
    size: usize,
    version: String,
    /// What was done, and anything to know about it.
    message: String,
    /// The start of the change as a unified diff. It needs the `read` permission.
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    /// Pass it to `undo_change` to reverse this. Absent when nothing changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    call_id: Option<String>,
}

impl Tool for WriteFile {
    type Input = Input;
    type Output = Output;
    type Prepared = (Change, Output);

    fn spec(&self) -> ToolSpec {
        super::changing_tool("write_file", "Create a text file, replace one, or append to one. To change part of a file, use edit_file.")
            .text_form(super::plain::written)
            .example(json!({"path": "notes/todo.md", "content": "- Water the plants\n"}))
            .error(ErrorCode::Conflict, "`mode` is `create` and the file exists, or `expected_version` is out of date.")
            .error(ErrorCode::TooLarge, "The file would be over `workspace.max_file_size_mb`.")
            .error(ErrorCode::NotText, "The file to append to is not text in that encoding.")
            .security("The write is atomic and can be undone. A file that other programs run, such as a Makefile, runs what the agent wrote.")
    }

    async fn plan(&self, call: &Call, mut input: Input) -> Result<Plan<Self::Prepared>> {
        let existing = self
            .0
            .open_for_rewrite(call, &input.path, input.expected_version.take())
            .await?;
        let is_masked = || {
            existing
                .bytes()
                .ok()
                .flatten()
                .is_some_and(|old| call.observer.hides_part_of(&String::from_utf8_lossy(old)))
        };
        if input.mode == Mode::Overwrite && input.content.contains(MASK) && is_masked() {
            return Err(ErrorCode::Conflict.with(format!("The file holds a secret that you were shown as {MASK}, and this would replace it. Use edit_file on the text around it.")));
        }
        let diff_budget = call
            .permissions
            .contains(&Permission::Read)
            .then(|| call.output_budget().min(REPLY_DIFF_BYTES));
        existing
            .plan(move |existing| plan(existing, input, diff_budget))
            .await
    }

    async fn run(&self, call: &Call, (change, output): Self::Prepared) -> Result<Output> {
        let written = change.commit(&self.0.journal, call).await?;
        let call_id = written.map(|_| call.id.to_string());
        Ok(Output {
            call_id,
            version: written.map_or(output.version, |stamp| stamp.version()),
            ..output
        })
    }
}

fn plan(
    existing: Existing,
    input: Input,
    diff_budget: Option<usize>,
) -> Result<Plan<(Change, Output)>> {
    let (path, existed) = (existing.path.clone(), existing.exists());
    if existed && input.mode == Mode::Create {
        let path = path.quoted();
        return Err(ErrorCode::Conflict.with(format!(
            "{path} exists already. Use another name, or set mode to \"overwrite\"."
        )));
    }
    let is_document = existing.is_document();
    if is_document && input.mode == Mode::Append {
        return Err(super::document_error(&path));
    }
    let encoding = named_encoding(input.encoding.as_deref())?;
    let old = existing.bytes().and_then(|bytes| {
        bytes
            .map(|bytes| TextFile::decode(bytes, encoding, &path))
            .transpose()
    });
    // What is replaced whole need not be readable.
    let old = if input.mode == Mode::Append {
        old?
    } else {
        old.ok().flatten()
    };
    let fresh = TextFile::empty(encoding);
    let is_converted = |old: &TextFile| {
        input.mode != Mode::Append && encoding.is_some_and(|named| named != old.encoding)
    };
    let format = old
        .as_ref()
        .filter(|old| !is_converted(old))
        .unwrap_or(&fresh);
    let old_text = old.as_ref().map(|old| old.text.as_str());

    let keeps_crlf = !input.exact_line_ends && old_text.is_some_and(only_crlf);
    let given = input
        .content
        .strip_prefix('\u{feff}')
        .filter(|_| format.has_mark())
        .unwrap_or(&input.content);
    let mut text = if keeps_crlf {
        with_crlf(given)
    } else {
        given.to_owned()
    };
    if input.mode == Mode::Append {
        text.insert_str(0, old_text.unwrap_or_default());
    }
    let content = format.encode(&text)?;
    let diff = unified_diff(
        &path.to_string(),
        old_text.or(existed.then_some("")),
        Some(&text),
    );

    let (size, version) = (content.len(), existing.version().unwrap_or_default());
    let mut plan = existing.rewrite(content)?;
    if is_document && !Signature::is_document(&path.file_name(), text.as_bytes()) {
        plan = plan.warning(
            "This puts plain text in place of a document, which its programs will then not open.",
        );
    } else if existed && old.is_none() {
        plan = plan
            .warning("The old contents are large or are not text in this encoding, so the diff does not show them.");
    }
    let done = match input.mode {
        _ if plan.prepared.is_empty() => "The file already had this content.",
        _ if !existed => "Created the file.",
        Mode::Append => "Appended to the file.",
        _ => "Replaced the file.",
    };
    let sentences = [done]
        .into_iter()
        .chain(keeps_crlf.then_some("It keeps its CRLF line ends."));
    let message =
        super::note(sentences.chain(plan.intent.preview.warnings.iter().map(String::as_str)))
            .unwrap_or_default();
    let output = Output {
        path: path.to_string(),
        size,
        version,
        message,
        call_id: None,
        diff: diff_budget.map(|budget| cut_diff(&diff, budget)),
    };
    Ok(plan.diff(Some(diff)).map(|change| (change, output)))
}
