//! `list_files`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::deny_checks::leads_to_denied;
use super::listing::{Listing, Paging};
use crate::contract::{Call, Plan, Result, Tool, ToolSpec, blocking, json};
use crate::sandbox::files::{Entry, Findings, Kind, View, explain};
use crate::tools::Workspace;

pub(super) struct ListFiles(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// The folder to list. Without it, the working directory.
    path: Option<String>,
    /// How many levels to go down.
    #[serde(default = "one_level")]
    #[schemars(range(min = 1))]
    depth: usize,
    /// Also list and enter what .gitignore names.
    #[serde(default)]
    include_ignored: bool,
    /// The next_cursor of a cut reply.
    cursor: Option<String>,
}

fn one_level() -> usize {
    1
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    /// What was listed.
    path: String,
    /// Sorted by name, each folder followed by its contents.
    entries: Vec<Listed>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    name: String,
    /// `file`, `directory`, `symlink` or `other`.
    r#type: &'static str,
    path: String,
    /// A file's bytes; 0 for anything else.
    size: u64,
    /// A folder that was not entered because .gitignore names it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ignored: bool,
}

impl Tool for ListFiles {
    type Input = Input;
    type Output = Output;
    type Prepared = (Listing, usize);

    fn spec(&self) -> ToolSpec {
        super::reading_tool(
            "list_files",
            "List a folder of the workspace. Folders that .gitignore names are shown but not \
             entered.",
        )
        .text_form(super::plain::folder)
        .example(json!({"path": "src", "depth": 2}))
        .security(
            "Denied files are left out, and so are links that lead to them or out of the \
             workspace. No link is entered.",
        )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let plan = Listing::plan(
            &self.0,
            call,
            input.path.as_deref(),
            input.include_ignored,
            input.cursor.as_deref(),
        )
        .await?;
        Ok(plan.map(|listing| (listing, input.depth)))
    }

    async fn run(&self, call: &Call, (listing, depth): Self::Prepared) -> Result<Output> {
        let call = call.clone();
        blocking(move || {
            let mut walk = listing.walk(&call, usize::MAX);
            walk.max_depth = depth;
            let visit = |entry: &Entry<'_>, findings: &mut Findings<Listed>| {
                if let Some(listed) = describe(&listing.view, entry) {
                    let bytes = json::len(&listed) + 1;
                    findings.push(0, listed, bytes);
                }
            };
            let walked = walk
                .run(|| visit)
                .map_err(|errno| explain(&listing.start, errno))?;
            let (entries, paging) = listing.page(&call, walked);
            Ok(Output {
                path: listing.view.show(listing.start.real()),
                entries,
                paging,
            })
        })
        .await
    }
}

fn describe(view: &View, entry: &Entry<'_>) -> Option<Listed> {
    let (r#type, size) = match entry.kind {
        Kind::RegularFile => ("file", entry.size()?),
        Kind::Directory => ("directory", 0),
        Kind::Symlink if leads_to_denied(view, entry.path) => return None,
        Kind::Symlink => ("symlink", 0),
        _ => ("other", 0),
    };
    Some(Listed {
        name: entry.name.to_string_lossy().into(),
        r#type,
        path: view.show(entry.path),
        size,
        ignored: entry.ignored,
    })
}
