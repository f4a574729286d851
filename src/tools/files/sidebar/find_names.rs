//! `search_files` for the sidebar's @-mentions: files and folders by a part of their name, or by a
//! glob.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::row::EntryType;
use super::tree_search::{Found, TreeSearch};
use crate::contract::{Call, PerTokenLimit, Plan, Result, Tool, ToolSpec, blocking};
use crate::sandbox::files::{Entry, Findings, explain};
use crate::tools::Workspace;
use crate::tools::files::glob::PathGlob;
use crate::tools::files::listing::Listing;
use crate::tools::files::reading_tool;

const MAX_RESULTS: usize = 1000;
/// The best are chosen from this many.
const MAX_CANDIDATES: usize = 20_000;

pub(in crate::tools::files) struct FindNames {
    pub workspace: Workspace,
    pub limit: PerTokenLimit,
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::files) struct Input {
    path: String,
    /// A part of the name or, with a `/` in it, of the path.
    #[serde(default)]
    query: String,
    /// A glob, in place of the query.
    pattern: Option<String>,
    r#type: Wanted,
    limit: usize,
    show_hidden: bool,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Wanted {
    Any,
    File,
    Directory,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::files) struct Output {
    path: String,
    /// The best first.
    results: Vec<Found>,
}

/// Where a name matches the query. The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    WholeName,
    StartOfName,
    Elsewhere,
}

pub(in crate::tools::files) struct Finder {
    search: TreeSearch,
    input: Input,
    glob: Option<PathGlob>,
}

impl Tool for FindNames {
    type Input = Input;
    type Output = Output;
    type Prepared = Finder;

    fn spec(&self) -> ToolSpec {
        reading_tool("search_files", "Find files and folders for the sidebar.")
    }

    async fn plan(&self, call: &Call, mut input: Input) -> Result<Plan<Finder>> {
        let glob = match &input.pattern {
            Some(pattern) => Some(PathGlob::new("pattern", pattern)?),
            None => None,
        };
        input.query = folded(input.query.trim());
        let Self { workspace, limit } = self;
        let plan = TreeSearch::plan(workspace, limit, call, &input.path, input.show_hidden).await?;
        Ok(plan.map(|search| Finder {
            search,
            input,
            glob,
        }))
    }

    async fn run(&self, call: &Call, finder: Finder) -> Result<Output> {
        let call = call.clone();
        blocking(move || finder.find(&call)).await
    }
}

impl Finder {
    fn find(&self, call: &Call) -> Result<Output> {
        let Listing { view, start, .. } = &self.search.listing;
        let limit = self.input.limit.min(MAX_RESULTS);
        let is_ranked = !self.input.query.is_empty();
        let candidates = if is_ranked { MAX_CANDIDATES } else { limit };
        let visit = |entry: &Entry<'_>, findings: &mut Findings<(Rank, Found)>| {
            if let Some(found) = self.match_entry(entry) {
                findings.push(0, found, 0);
            }
        };
        let walked = self.search.listing.walk(call, candidates).run(|| visit);
        let mut found = walked.map_err(|errno| explain(start, errno))?.items;
        if is_ranked {
            found.sort_by_key(|(rank, found)| (*rank, found.relative_path.len()));
        }
        Ok(Output {
            path: view.show_absolute(start.real()),
            results: found
                .into_iter()
                .take(limit)
                .map(|(_, found)| found)
                .collect(),
        })
    }

    fn match_entry(&self, entry: &Entry<'_>) -> Option<(Rank, Found)> {
        if self.search.hides(entry) {
            return None;
        }
        let rank = self.rank(self.search.listing.below_start(entry.path))?;
        let found = self.search.describe(entry)?;
        let is_wanted = match self.input.r#type {
            Wanted::Any => true,
            Wanted::File => found.row.r#type == EntryType::File,
            Wanted::Directory => found.row.r#type == EntryType::Directory,
        };
        is_wanted.then_some((rank, found))
    }

    fn rank(&self, relative: &Path) -> Option<Rank> {
        if let Some(glob) = &self.glob {
            return glob.matches(relative).then_some(Rank::Elsewhere);
        }
        let query = &self.input.query;
        if query.contains('/') {
            let path = folded(&relative.to_string_lossy());
            return path.contains(query).then_some(Rank::Elsewhere);
        }
        let name = folded(&relative.file_name()?.to_string_lossy());
        match name.find(query)? {
            0 if name == *query => Some(Rank::WholeName),
            0 => Some(Rank::StartOfName),
            _ => Some(Rank::Elsewhere),
        }
    }
}

/// Names from a Mac have their accents as characters of their own.
fn folded(text: &str) -> String {
    text.nfc().flat_map(char::to_lowercase).collect()
}
