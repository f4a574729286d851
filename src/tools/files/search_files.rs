//! `search_files`

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::glob::PathGlob;
use super::listing::{Listing, Paging, default_max_results};
use crate::contract::{Call, PerTokenLimit, Permit, Plan, Result, Tool, ToolSpec, blocking, json};
use crate::sandbox::files::{Entry, Findings, Kind, explain};
use crate::tools::Workspace;

pub(super) struct SearchFiles {
    pub workspace: Workspace,
    pub limit: PerTokenLimit,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// A glob. "*.py" matches names at any depth; one with a "/", such as "src/**/*.rs", is matched from path on. Commas separate several.
    pattern: String,
    /// The folder to look in. Without it, the working directory.
    path: Option<String>,
    /// How many paths to give.
    #[serde(default = "default_max_results")]
    #[schemars(range(min = 1))]
    max_results: usize,
    /// Also look in what .gitignore names.
    #[serde(default)]
    include_ignored: bool,
    /// The next_cursor of a cut reply.
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    /// Paths of files, in a stable order.
    matches: Vec<String>,
    #[serde(flatten)]
    paging: Paging,
}

pub(super) struct Prepared {
    listing: Listing,
    glob: PathGlob,
    max_results: usize,
    _permit: Permit,
}

impl Tool for SearchFiles {
    type Input = Input;
    type Output = Output;
    type Prepared = Prepared;

    fn spec(&self) -> ToolSpec {
        super::reading_tool(
            "search_files",
            "Find files by name with a glob. To find text inside files, use search.",
        )
        .text_form(super::plain::paths)
        .example(json!({"pattern": "*.md"}))
        .security(
            "Denied files are left out, and so are links that lead to them or out of the \
             workspace. No link is entered.",
        )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let glob = PathGlob::new("pattern", &input.pattern)?;
        let plan = Listing::plan(
            &self.workspace,
            call,
            input.path.as_deref(),
            input.include_ignored,
            input.cursor.as_deref(),
        )
        .await?;
        let permit = self.limit.take(&call.context).await?;
        Ok(plan.map(|listing| Prepared {
            listing,
            glob,
            max_results: input.max_results,
            _permit: permit,
        }))
    }

    async fn run(&self, call: &Call, prepared: Prepared) -> Result<Output> {
        let call = call.clone();
        blocking(move || prepared.search(&call)).await
    }
}

impl Prepared {
    /// This blocks.
    fn search(&self, call: &Call) -> Result<Output> {
        let listing = &self.listing;
        let visit = |entry: &Entry<'_>, findings: &mut Findings<String>| {
            if self.is_wanted(entry) {
                let path = listing.view.show(entry.path);
                let bytes = json::len(&path) + 1;
                findings.push(0, path, bytes);
            }
        };
        let walked = listing
            .walk(call, self.max_results)
            .run(|| visit)
            .map_err(|errno| explain(&listing.start, errno))?;
        let (matches, mut paging) = listing.page(call, walked);
        let found_nothing = matches.is_empty() && listing.is_from_start() && !paging.is_cut();
        if found_nothing && let Some(note) = listing.explain_glob(call, &self.glob) {
            paging.add_note(&note);
        }
        Ok(Output { matches, paging })
    }

    fn is_wanted(&self, entry: &Entry<'_>) -> bool {
        let matches_glob = || self.glob.matches(self.listing.below_start(entry.path));
        match entry.kind {
            Kind::RegularFile => matches_glob(),
            Kind::Symlink => matches_glob() && self.leads_to_file(entry.path),
            _ => false,
        }
    }

    fn leads_to_file(&self, link: &Path) -> bool {
        let place = self.listing.view.follow(link);
        place.is_ok_and(|place| place.kind == Some(Kind::RegularFile))
    }
}
