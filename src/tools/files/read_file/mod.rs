//! `read_file`

mod document;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contract::{
    Call, ErrorCode, Plan, Result, Tool, ToolError, ToolSpec, WorkspacePath, blocking,
};
use crate::documents::Signature;
use crate::sandbox::files::{OpenFile, explain};
use crate::tools::Workspace;
use crate::tools::documents::{Choice, Documents, Overview, TextOrNumber};
use crate::tools::media::{Media, image_type};
use crate::tools::text::{Lines, named_encoding, not_text};
use crate::tools::workspace::too_large;

pub(super) struct ReadFile {
    pub workspace: Workspace,
    pub documents: Arc<Documents>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// The file to read.
    path: String,
    /// The first line to give, from 1. A negative one counts from the end: -20 gives the last 20 lines.
    offset: Option<i64>,
    /// How many lines to give. Without it, as many as fit.
    #[schemars(range(min = 1))]
    limit: Option<u64>,
    /// Needed only for text that is not UTF-8 and has no byte order mark, such as "windows-1252".
    encoding: Option<String>,
    /// The pages of a PDF or the slides to give, such as "3-5" or "1,4". A scanned page comes as a picture.
    pages: Option<TextOrNumber>,
    /// The sheet of a spreadsheet to give, by name or number. Without it, all.
    sheet: Option<TextOrNumber>,
    /// Give a notebook or RTF as Markdown, and not as its source.
    #[serde(default)]
    as_text: bool,
    /// Give the pages of a PDF as pictures too, to see charts or layout. At most 4.
    #[serde(default)]
    as_image: bool,
    /// The next_cursor of a cut reply. It takes the place of offset, limit, pages and sheet.
    cursor: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Output {
    path: String,
    /// The lines as they are in the file, or a document as Markdown. Empty for an image.
    content: String,
    /// Of the whole file, in bytes.
    size: u64,
    /// Pass it as `expected_version` to change the file only if nobody else has.
    version: String,
    /// Less was given than was asked for, and `next_cursor` reaches the rest.
    truncated: bool,
    /// The `offset` of the line after these, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    #[serde(flatten)]
    overview: Overview,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    media: Vec<Media>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

/// What a first look at the file gives.
enum Reading {
    Done(Box<Output>),
    Document(OpenFile, Signature),
}

impl Tool for ReadFile {
    type Input = Input;
    type Output = Output;
    type Prepared = (WorkspacePath, Input);

    fn spec(&self) -> ToolSpec {
        super::reading_tool(
            "read_file",
            "Read a text file, whole or a range of lines; a document as Markdown (PDF, Word, \
             Excel, PowerPoint, OpenDocument, EPUB); or an image (PNG, JPEG, GIF, WebP).",
        )
        .text_form(super::plain::file)
        .example(json!({"path": "README.md", "offset": 1, "limit": 40}))
        .error(
            ErrorCode::NotText,
            "The file is binary, or is not valid in its encoding. A document has a password or no \
             text, or is damaged.",
        )
        .error(
            ErrorCode::TooLarge,
            "A text file is over `workspace.max_file_size_mb` and no range is given, or a document \
             is over a cap of `[documents]`.",
        )
        .error(
            ErrorCode::Timeout,
            "A document takes over `documents.timeout_secs` to convert.",
        )
        .error(ErrorCode::Conflict, "The text before `cursor` has changed.")
        .security(
            "The contents reach the agent unmasked, since it would write a mask back. Keep secrets \
             on the deny list. Hidden sheets, hidden slides and speaker notes are read too.",
        )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let path = self.workspace.existing_file(call, &input.path).await?;
        let plan = Plan::new(()).reads(&path);
        Ok(plan.map(|()| (path, input)))
    }

    async fn run(&self, call: &Call, (path, input): Self::Prepared) -> Result<Output> {
        let cached = self.workspace.root.read_cached(path.real());
        // A file with a NUL may be an image, and publishing an image blocks.
        let cached = cached.filter(|(_, bytes)| memchr::memchr(0, bytes).is_none());
        let (reading, path, input) = if let Some((open, bytes)) = cached {
            let reading = read(&self.workspace, call, &path, &input, open, bytes);
            (reading, path, input)
        } else {
            let workspace = self.workspace.clone();
            let call = call.clone();
            blocking(move || {
                let reading = match workspace.root.open_file(path.real()) {
                    Ok(open) => read(&workspace, &call, &path, &input, open, Vec::new()),
                    Err(errno) => Err(explain(&path, errno)),
                };
                (reading, path, input)
            })
            .await
        };
        match reading? {
            Reading::Done(output) => Ok(*output),
            // Boxed, so that a plain read does not carry this future's state.
            Reading::Document(open, signature) => {
                Box::pin(self.read_document(call, path, input, open, signature)).await
            }
        }
    }
}

impl Input {
    fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref().filter(|cursor| !cursor.is_empty())
    }

    fn choice(&self) -> Result<Choice> {
        Choice::new(self.pages.as_ref(), self.sheet.as_ref())
    }
}

impl Output {
    fn about(path: &WorkspacePath, open: &OpenFile) -> Self {
        Self {
            path: path.to_string(),
            size: open.stamp.size(),
            version: open.stamp.version(),
            ..Self::default()
        }
    }

    fn add_note(&mut self, sentence: &str) {
        self.note = super::note(self.note.as_deref().into_iter().chain([sentence]));
    }

    /// `budget` is for the lines alone.
    fn add_lines(
        &mut self,
        lines: &Lines<'_>,
        input: &Input,
        cursor: Option<&str>,
        budget: usize,
    ) -> Result<()> {
        let range = match cursor {
            Some(cursor) => lines.resume(cursor)?,
            None => lines.range(input.offset.unwrap_or(1), input.limit)?,
        };
        let excerpt = lines.excerpt(range, budget)?;
        self.truncated = excerpt.cursor.is_some();
        if self.truncated && excerpt.next_line.is_none() {
            self.add_note(
                "This line is too long for one reply. \
                 Call again with next_cursor as cursor for the rest of it.",
            );
        } else if excerpt.text.is_empty() && self.size > 0 && input.offset > Some(1) {
            self.add_note("The file ends before that line. A negative offset counts from the end.");
        }
        self.content = excerpt.text;
        self.next_offset = excerpt.next_line;
        self.next_cursor = excerpt.cursor;
        Ok(())
    }
}

/// `known` is as much of the file's start as has been read already.
fn read(
    workspace: &Workspace,
    call: &Call,
    path: &WorkspacePath,
    input: &Input,
    open: OpenFile,
    known: Vec<u8>,
) -> Result<Reading> {
    let encoding = named_encoding(input.encoding.as_deref())?;
    let lines = Lines::of(&open, path, &call.cancel, known, encoding)?;
    let name = path.file_name();
    let has_choice = input.choice()? != Choice::Whole;
    // A notebook or RTF is text, and is given as its source unless Markdown is wanted.
    let text_document = Signature::of_text(&name, lines.head());
    let wants_markdown =
        input.as_text || has_choice || input.cursor().and_then(Choice::in_cursor).is_some();
    let signature = match Signature::of_binary(&name, lines.head()) {
        None if wants_markdown => text_document,
        binary_document => binary_document,
    };
    if let Some(signature) = signature {
        return Ok(Reading::Document(open, signature));
    }
    let mut output = Output::about(path, &open);
    if lines.looks_binary() {
        if image_type(lines.head()).is_none() {
            return Err(unknown_binary(path));
        }
        output.media.push(workspace.publish(call, path, None)?);
        return Ok(Reading::Done(output.into()));
    }
    if has_choice {
        return Err(ErrorCode::InvalidArguments.with(format!(
            "{} is plain text, with no pages or sheets. Use offset and limit.",
            path.quoted()
        )));
    }
    let is_whole = input.cursor().is_none() && input.offset.is_none() && input.limit.is_none();
    if is_whole && output.size > workspace.root.max_file_size {
        let advice = if text_document.is_some() {
            "Set as_text, or read a range of it with offset and limit."
        } else {
            "Read a range of it with offset and limit, or use search."
        };
        return Err(too_large(&workspace.root, path, output.size, advice));
    }
    output.add_lines(&lines, input, input.cursor(), call.output_budget())?;
    if output.size == 0 && Signature::is_named_as_document(&name) {
        output.add_note("The file is empty, so it is no document. Ask the user for another copy.");
    }
    if is_whole && output.truncated && text_document.is_some() {
        output.add_note("This is the file's source. Set as_text for a shorter, readable form.");
    }
    Ok(Reading::Done(output.into()))
}

fn unknown_binary(path: &WorkspacePath) -> ToolError {
    if Signature::is_named_as_document(&path.file_name()) {
        return ErrorCode::NotText.with(format!(
            "{} is binary, but does not start as such a document does. \
             It is damaged, or of another kind than its name says.",
            path.quoted()
        ));
    }
    not_text(path, encoding_rs::UTF_8, true)
}
