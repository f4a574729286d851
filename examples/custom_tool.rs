//! Embeds the daemon and adds a tool that sorts the lines of a file.
//!
//!     cargo run --example custom_tool -- FOLDER
//!
//! The tool holds no approval, audit or HTTP code. Its calls are previewed as a diff, recorded, and can be undone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolbooth::{
    Call, Change, Daemon, ErrorCode, Permission, Plan, Settings, Tool, ToolError, ToolSpec,
    Workspace,
};

struct SortLines(Workspace);

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The file to sort.
    path: String,
    /// Put the last line first.
    #[serde(default)]
    reverse: bool,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// Pass it to undo_change to get the old order back.
    call_id: String,
}

impl Tool for SortLines {
    type Input = Input;
    type Output = Output;
    type Prepared = Change;

    fn spec(&self) -> ToolSpec {
        ToolSpec::new("sort_lines", "Sort the lines of a file.")
            .permissions([Permission::Read, Permission::Write])
    }

    async fn plan(
        &self,
        call: &Call,
        Input { path, reverse }: Input,
    ) -> Result<Plan<Change>, ToolError> {
        let sort = move |old: Option<&[u8]>| {
            let old = old.ok_or_else(|| {
                ErrorCode::NotFound.with("There is no such file. Use list_files to find it.")
            })?;
            let body = old.strip_suffix(b"\n").unwrap_or(old);
            let mut lines: Vec<_> = body.split(|byte| *byte == b'\n').collect();
            lines.sort_by(|a, b| if reverse { b.cmp(a) } else { a.cmp(b) });
            Ok([&lines.join(&b'\n')[..], &old[body.len()..]].concat())
        };
        self.0.plan_update(call, &path, sort).await
    }

    async fn run(&self, call: &Call, change: Change) -> Result<Output, ToolError> {
        self.0.apply(call, change).await?;
        Ok(Output {
            call_id: call.id().to_string(),
        })
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::args()
        .nth(1)
        .ok_or("name the folder to work in")?;
    let daemon = Daemon::builder(Settings::default().with_workspace(folder))
        .tool(SortLines)
        .start()
        .await?;
    println!(
        "sort_lines is at {}/v1/tools/sort_lines, and the tokens are in {}",
        daemon.url(),
        daemon.data_dir().display()
    );
    tokio::signal::ctrl_c().await?;
    daemon.stop().await;
    Ok(())
}
