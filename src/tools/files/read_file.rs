//! `read_file`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contract::{Call, ErrorCode, Plan, Result, Tool, ToolSpec, WorkspacePath, blocking};
use crate::sandbox::files::{OpenFile, explain};
use crate::tools::Workspace;
use crate::tools::media::{Media, image_type};
use crate::tools::text::{Lines, named_encoding, not_text};
use crate::tools::workspace::too_large;

pub(super) struct ReadFile(pub Workspace);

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
    /// The next_cursor of a cut reply. It takes the place of offset and limit.
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    path: String,
    /// The lines as they are in the file. Empty for an image.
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    media: Vec<Media>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

impl Tool for ReadFile {
    type Input = Input;
    type Output = Output;
    type Prepared = (WorkspacePath, Input);

    fn spec(&self) -> ToolSpec {
        super::reading_tool(
            "read_file",
            "Read a text file, whole or a range of lines, or an image (PNG, JPEG, GIF, WebP).",
        )
        .example(json!({"path": "README.md", "offset": 1, "limit": 40}))
        .error(ErrorCode::NotText, "The file is binary, or is not valid in its encoding.")
        .error(ErrorCode::TooLarge, "The file is over `workspace.max_file_size_mb` and no range is given.")
        .error(ErrorCode::Conflict, "The text before `cursor` has changed.")
        .security(
            "The contents reach the agent unmasked, since it would write a mask back. Keep secrets on the deny list.",
        )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let path = self.0.existing_file(call, &input.path).await?;
        Ok(Plan::new(()).reads(&path).map(|()| (path, input)))
    }

    async fn run(&self, call: &Call, (path, input): Self::Prepared) -> Result<Output> {
        // An image is published, which blocks.
        if let Some((open, bytes)) = self
            .0
            .root
            .read_cached(path.real())
            .filter(|(_, bytes)| memchr::memchr(0, bytes).is_none())
        {
            return read(&self.0, call, &path, &input, &open, bytes);
        }
        let (workspace, call) = (self.0.clone(), call.clone());
        blocking(move || {
            let open = workspace
                .root
                .open_file(path.real())
                .map_err(|errno| explain(&path, errno))?;
            read(&workspace, &call, &path, &input, &open, Vec::new())
        })
        .await
    }
}

fn read(
    workspace: &Workspace,
    call: &Call,
    path: &WorkspacePath,
    input: &Input,
    open: &OpenFile,
    known: Vec<u8>,
) -> Result<Output> {
    let root = &workspace.root;
    let lines = Lines::of(
        open,
        path,
        &call.cancel,
        known,
        named_encoding(input.encoding.as_deref())?,
    )?;
    let mut output = Output {
        path: path.to_string(),
        content: String::new(),
        size: open.stamp.size(),
        version: open.stamp.version(),
        truncated: false,
        next_offset: None,
        next_cursor: None,
        media: Vec::new(),
        note: None,
    };
    if lines.looks_binary() {
        image_type(lines.head()).ok_or_else(|| not_text(path, encoding_rs::UTF_8, true))?;
        output.media.push(workspace.publish(call, path, None)?);
        return Ok(output);
    }
    let range = match (
        input.cursor.as_deref().filter(|cursor| !cursor.is_empty()),
        input.offset,
        input.limit,
    ) {
        (Some(cursor), ..) => lines.resume(cursor)?,
        (None, None, None) if output.size > root.max_file_size => {
            return Err(too_large(
                root,
                path,
                output.size,
                "Read a range of it with offset and limit, or use search.",
            ));
        }
        (None, offset, limit) => lines.range(offset.unwrap_or(1), limit)?,
    };
    let excerpt = lines.excerpt(range, call.output_budget())?;
    output.note = match (&excerpt.cursor, excerpt.next_line) {
        (Some(_), None) => Some(
            "This line is too long for one reply. Call again with next_cursor as cursor for the rest of it.",
        ),
        (None, _) if excerpt.text.is_empty() && output.size > 0 && input.offset > Some(1) => {
            Some("The file ends before that line. A negative offset counts from the end.")
        }
        _ => None,
    };
    let truncated = excerpt.cursor.is_some();
    Ok(Output {
        content: excerpt.text,
        truncated,
        next_offset: excerpt.next_line,
        next_cursor: excerpt.cursor,
        ..output
    })
}
