//! `read_file` for the sidebar's comparison of two files. A document is compared by its text.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hunks::Difference;
use crate::contract::{Call, Plan, Result, Tool, ToolSpec, WorkspacePath, blocking};
use crate::documents::Signature;
use crate::sandbox::files::{OpenFile, Root, explain};
use crate::tools::files::reading_tool;
use crate::tools::text::{TextFile, only_crlf};
use crate::tools::workspace::too_large;
use crate::tools::{Documents, Workspace};

pub(in crate::tools::files) struct Compare {
    pub workspace: Workspace,
    pub documents: Arc<Documents>,
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::files) struct Input {
    original: String,
    revised: String,
    #[serde(default)]
    ignore_whitespace: bool,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::files) struct Output {
    original: Side,
    revised: Side,
    #[serde(flatten)]
    difference: Difference,
}

#[derive(Serialize, JsonSchema)]
struct Side {
    name: String,
    path: String,
    notices: Vec<&'static str>,
}

pub(in crate::tools::files) struct Prepared {
    original: WorkspacePath,
    revised: WorkspacePath,
    ignore_whitespace: bool,
}

impl Tool for Compare {
    type Input = Input;
    type Output = Output;
    type Prepared = Prepared;

    fn spec(&self) -> ToolSpec {
        reading_tool("read_file", "Compare two files for the sidebar.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let original = self.workspace.existing_file(call, &input.original).await?;
        let revised = self.workspace.existing_file(call, &input.revised).await?;
        let plan = Plan::new(()).reads(&original).reads(&revised);
        Ok(plan.map(|()| Prepared {
            original,
            revised,
            ignore_whitespace: input.ignore_whitespace,
        }))
    }

    async fn run(&self, call: &Call, prepared: Self::Prepared) -> Result<Output> {
        let Prepared {
            original,
            revised,
            ignore_whitespace,
        } = prepared;
        let (original, old) = self.read(call, original).await?;
        let (mut revised, new) = self.read(call, revised).await?;
        if only_crlf(&old) != only_crlf(&new) {
            revised
                .notices
                .push("The line ends differ, which is not shown.");
        }
        let difference = blocking(move || Difference::between(&old, &new, ignore_whitespace));
        Ok(Output {
            original,
            revised,
            difference: difference.await?,
        })
    }
}

impl Compare {
    async fn read(&self, call: &Call, path: WorkspacePath) -> Result<(Side, String)> {
        let Self {
            workspace,
            documents,
        } = self;
        let mut side = Side {
            name: path.file_name().into_owned(),
            path: workspace.root.absolute(path.real()).display().to_string(),
            notices: Vec::new(),
        };
        let (open, mut bytes) = workspace.open_and_read(&path).await?;
        if let Some(signature) = Signature::of_binary(&side.name, &bytes) {
            side.notices
                .push("Only the text of a document is compared, without its layout and pictures.");
            let document = documents.of_file(call, &path, &open, signature).await?;
            let root = Arc::clone(&workspace.root);
            let path = path.clone();
            bytes = blocking(move || text_of(&root, &document.markdown, &path)).await?;
        }
        let mut text = TextFile::decode(&bytes, None, &path)?.text;
        // A secret that is split into segments would no longer be found.
        call.observer.hide_secrets_in(&mut text);
        Ok((side, text))
    }
}

/// Other calls read the same conversion, so this must not move the file's position.
fn text_of(root: &Root, markdown: &OpenFile, path: &WorkspacePath) -> Result<Vec<u8>> {
    let size = markdown.stamp.size();
    if size > root.max_file_size {
        return Err(too_large(root, path, size, "Compare smaller documents."));
    }
    let mut bytes = vec![0; size as usize];
    let read = markdown.file.read_exact_at(&mut bytes, 0);
    read.map_err(|error| explain(path, error))?;
    Ok(bytes)
}
