//! `read_file` with raw bytes, behind `GET /v1/files/{path}`. The call decides and is recorded,
//! and the route then sends the file that the call names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::contract::{Call, Plan, Result, Tool, ToolSpec, WorkspacePath, blocking};
use crate::sandbox::files::explain;
use crate::tools::Workspace;

pub(super) struct Download(pub Workspace);

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "all but the path is for the record")]
pub(super) struct Input {
    path: String,
    /// Tells the call from one of `read_file` itself.
    download: bool,
    range: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Downloaded {
    /// From the workspace's root.
    pub path: String,
    size: u64,
    version: String,
}

impl Tool for Download {
    type Input = Input;
    type Output = Downloaded;
    type Prepared = WorkspacePath;

    fn spec(&self) -> ToolSpec {
        // A player asks for the same range again and again.
        super::reading_tool("read_file", "Download a file.").polls()
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<WorkspacePath>> {
        let path = self.0.existing_file(call, &input.path).await?;
        let summary = format!("Download {}", path.in_workspace());
        Ok(Plan::new(()).reads(&path).summary(summary).map(|()| path))
    }

    async fn run(&self, _: &Call, path: WorkspacePath) -> Result<Downloaded> {
        let workspace = self.0.clone();
        blocking(move || {
            let open = workspace.root.open_file(path.real());
            let stamp = open.map_err(|errno| explain(&path, errno))?.stamp;
            Ok(Downloaded {
                path: path.in_workspace(),
                size: stamp.size(),
                version: stamp.version(),
            })
        })
        .await
    }
}
