//! `list_files` for the sidebar: one folder, whole, since the page cannot ask for more.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::row::Row;
use crate::contract::{Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec, blocking};
use crate::sandbox::files::{Entry, Findings, Kind, explain};
use crate::tools::Workspace;
use crate::tools::files::listing::Listing;
use crate::tools::files::reading_tool;

const MAX_ENTRIES: usize = 200_000;

pub(in crate::tools::files) struct ListFolder(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::files) struct Input {
    path: String,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::files) struct Output {
    dir: String,
    writable: bool,
    entries: Vec<Listed>,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    #[serde(flatten)]
    row: Row,
    writable: bool,
}

impl Tool for ListFolder {
    type Input = Input;
    type Output = Output;
    type Prepared = Listing;

    fn spec(&self) -> ToolSpec {
        reading_tool("list_files", "List a folder for the sidebar.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Listing>> {
        Listing::plan(&self.0, call, Some(&input.path), true, None).await
    }

    async fn run(&self, call: &Call, listing: Listing) -> Result<Output> {
        let call = call.clone();
        blocking(move || list(&call, &listing)).await
    }
}

fn list(call: &Call, listing: &Listing) -> Result<Output> {
    let Listing { view, start, .. } = listing;
    if view.root.kind(start.real()) == Ok(Some(Kind::RegularFile)) {
        return Err(ErrorCode::InvalidArguments.with(format!(
            "{} is not a folder. Name a folder.",
            start.quoted()
        )));
    }
    let may_write = call.permissions.contains(&Permission::Write);
    let visit = |entry: &Entry<'_>, findings: &mut Findings<Listed>| {
        if let Some(row) = Row::of(view, entry) {
            let writable = may_write && view.root.is_writable(entry.path);
            findings.push(0, Listed { row, writable }, 0);
        }
    };
    let mut walk = listing.walk(call, MAX_ENTRIES);
    walk.max_depth = 1;
    let walked = walk.run(|| visit).map_err(|errno| explain(start, errno))?;
    // The page picks a free name for an attachment from this list, so a part of it will not do.
    if walked.next.is_some() {
        return Err(ErrorCode::TooLarge.with(format!(
            "{} holds over {MAX_ENTRIES} entries, which is too many for the sidebar. \
             Use the shell.",
            start.quoted()
        )));
    }
    Ok(Output {
        dir: view.show_absolute(start.real()),
        writable: may_write && view.root.is_writable(start.real()),
        entries: walked.items,
    })
}
