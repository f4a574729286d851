//! `read_file` for the sidebar's editor, which saves back what it was given.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::contract::{Call, ErrorCode, Plan, Result, Tool, ToolSpec, WorkspacePath};
use crate::tools::Workspace;
use crate::tools::files::reading_tool;
use crate::tools::text::TextFile;

pub(in crate::tools::files) struct WholeText(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::files) struct Input {
    path: String,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::files) struct Output {
    content: String,
}

impl Tool for WholeText {
    type Input = Input;
    type Output = Output;
    type Prepared = WorkspacePath;

    fn spec(&self) -> ToolSpec {
        reading_tool("read_file", "Read a text file for the sidebar.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<WorkspacePath>> {
        let path = self.0.existing_file(call, &input.path).await?;
        Ok(Plan::new(()).reads(&path).map(|()| path))
    }

    async fn run(&self, call: &Call, path: WorkspacePath) -> Result<Output> {
        let file = TextFile::decode(&self.0.read(&path).await?, None, &path)?;
        if file.encoding != encoding_rs::UTF_8 {
            return Err(ErrorCode::NotText.with(format!(
                "{} is {}, and the editor would save it as UTF-8. Download it, or ask the model.",
                path.quoted(),
                file.encoding.name()
            )));
        }
        if call.observer.hides_part_of(&file.text) {
            return Err(ErrorCode::AccessDenied.with(format!(
                "{} holds a secret of the daemon's, and saving it masked would damage it. \
                 Open it outside Open WebUI.",
                path.quoted()
            )));
        }
        // Excel reads a CSV file as UTF-8 only while it has its byte order mark.
        let mark = if file.has_bom() { "\u{feff}" } else { "" };
        Ok(Output {
            content: format!("{mark}{}", file.text),
        })
    }
}
