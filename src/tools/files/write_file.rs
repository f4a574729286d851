//! `write_file`

use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contract::text::MASK;
use crate::contract::{Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec};
use crate::documents::Signature;
use crate::tools::text::{TextFile, cut_diff, named_encoding, only_crlf, unified_diff, with_crlf};
use crate::tools::workspace::LockedFile;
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
        super::changing_tool(
            "write_file",
            "Create a text file, replace one, or append to one. \
             To change part of a file, use edit_file.",
        )
        .text_form(super::plain::written)
        .example(json!({"path": "notes/todo.md", "content": "- Water the plants\n"}))
        .error(
            ErrorCode::Conflict,
            "`mode` is `create` and the file exists, or `expected_version` is out of date.",
        )
        .error(
            ErrorCode::TooLarge,
            "The file would be over `workspace.max_file_size_mb`.",
        )
        .error(
            ErrorCode::NotText,
            "The file to append to is not text in that encoding.",
        )
        .security(
            "The write is atomic and can be undone. A file that other programs run, such as a \
             Makefile, runs what the agent wrote.",
        )
    }

    async fn plan(&self, call: &Call, mut input: Input) -> Result<Plan<Self::Prepared>> {
        let existing = self
            .0
            .open_for_rewrite(call, &input.path, input.expected_version.take())
            .await?;
        if input.mode == Mode::Overwrite
            && input.content.contains(MASK)
            && holds_masked_secret(&existing, call)
        {
            return Err(ErrorCode::Conflict.with(format!(
                "The file holds a secret that you were shown as {MASK}, and this would replace it. \
                 Use edit_file on the text around it."
            )));
        }
        let may_read = call.permissions.contains(&Permission::Read);
        let diff_budget = may_read.then(|| call.output_budget().min(REPLY_DIFF_BYTES));
        existing
            .plan(move |existing| plan(existing, input, diff_budget))
            .await
    }

    async fn run(&self, call: &Call, (change, mut output): Self::Prepared) -> Result<Output> {
        if let Some(written) = change.commit(&self.0.journal, call).await? {
            output.call_id = Some(call.id.to_string());
            output.version = written.version();
        }
        Ok(output)
    }
}

fn holds_masked_secret(existing: &LockedFile, call: &Call) -> bool {
    let Ok(Some(bytes)) = existing.bytes() else {
        return false;
    };
    call.observer.hides_part_of(&String::from_utf8_lossy(bytes))
}

fn plan(
    existing: LockedFile,
    input: Input,
    diff_budget: Option<usize>,
) -> Result<Plan<(Change, Output)>> {
    let path = existing.path.clone();
    let existed = existing.exists();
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
    let old = match decode_old(&existing, encoding) {
        Ok(old) => old,
        Err(error) if input.mode == Mode::Append => return Err(error),
        // What is replaced whole need not be readable.
        Err(_) => None,
    };
    let new = NewContent::of(&input, old.as_ref(), encoding)?;
    let old_text = match &old {
        Some(old) => Some(old.text.as_str()),
        None if existed => Some(""),
        None => None,
    };
    let diff = unified_diff(&path.to_string(), old_text, Some(&new.text));

    let size = new.bytes.len();
    let version = existing.version().unwrap_or_default();
    let mut plan = existing.rewrite(new.bytes)?;
    if is_document && !Signature::is_document(&path.file_name(), new.text.as_bytes()) {
        plan = plan.warning(
            "This puts plain text in place of a document, which its programs will then not open.",
        );
    } else if existed && old.is_none() {
        plan = plan.warning(
            "The old contents are large or are not text in this encoding, \
             so the diff does not show them.",
        );
    }
    let done = if plan.prepared.is_empty() {
        "The file already had this content."
    } else if !existed {
        "Created the file."
    } else if input.mode == Mode::Append {
        "Appended to the file."
    } else {
        "Replaced the file."
    };
    let line_ends = new.keeps_crlf.then_some("It keeps its CRLF line ends.");
    let warnings = plan.intent.preview.warnings.iter().map(String::as_str);
    let sentences = [done].into_iter().chain(line_ends).chain(warnings);
    let message = super::note(sentences).unwrap_or_default();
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

/// `None` when there is no file yet.
fn decode_old(
    existing: &LockedFile,
    encoding: Option<&'static Encoding>,
) -> Result<Option<TextFile>> {
    let Some(bytes) = existing.bytes()? else {
        return Ok(None);
    };
    TextFile::decode(bytes, encoding, &existing.path).map(Some)
}

/// All that the file holds after the write.
struct NewContent {
    text: String,
    bytes: Vec<u8>,
    /// The line ends that were given became CRLF, like those of the old file.
    keeps_crlf: bool,
}

impl NewContent {
    fn of(
        input: &Input,
        old: Option<&TextFile>,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self> {
        let is_append = input.mode == Mode::Append;
        let fresh = TextFile::empty(encoding);
        let format = match old {
            Some(old) if is_append || encoding.is_none_or(|named| named == old.encoding) => old,
            _ => &fresh,
        };
        let old_text = old.map(|old| old.text.as_str());

        let mut given = input.content.as_str();
        if format.has_bom() {
            // Encoding adds the byte order mark, which must not come twice.
            given = given.strip_prefix('\u{feff}').unwrap_or(given);
        }
        let keeps_crlf = !input.exact_line_ends && old_text.is_some_and(only_crlf);
        let mut text = if keeps_crlf {
            with_crlf(given)
        } else {
            given.to_owned()
        };
        if is_append {
            text.insert_str(0, old_text.unwrap_or_default());
        }
        let bytes = format.encode(&text)?;
        Ok(Self {
            text,
            bytes,
            keeps_crlf,
        })
    }
}
