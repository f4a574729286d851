//! `search` for the sidebar's search box: files whose name or contents hold the text, a page at a
//! time.

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::Searcher;
use grep_searcher::sinks::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tree_search::{Found, TreeSearch};
use crate::contract::{Call, PerTokenLimit, Plan, Result, Tool, ToolSpec, blocking};
use crate::sandbox::files::{Entry, Findings, Kind, Walk, explain};
use crate::tools::Workspace;
use crate::tools::files::line_search::{line_searcher, until_deadline, window};
use crate::tools::files::query::Query;
use crate::tools::files::reading_tool;

const FILES_PER_PAGE: usize = 100;
const LINES_PER_FILE: usize = 3;

pub(in crate::tools::files) struct FindMatches {
    pub workspace: Workspace,
    pub limit: PerTokenLimit,
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::files) struct Input {
    path: String,
    query: String,
    show_hidden: bool,
    offset: usize,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::files) struct Output {
    results: Vec<FileMatch>,
    next_offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct FileMatch {
    #[serde(flatten)]
    found: Found,
    name_match: bool,
    content_matches: Vec<LineMatch>,
}

#[derive(Serialize, JsonSchema)]
struct LineMatch {
    line: u64,
    /// From 1, in UTF-16 units, as the page's editor counts.
    column: usize,
    text: String,
}

pub(in crate::tools::files) struct Finder {
    search: TreeSearch,
    input: Input,
}

impl Tool for FindMatches {
    type Input = Input;
    type Output = Output;
    type Prepared = Finder;

    fn spec(&self) -> ToolSpec {
        reading_tool("search", "Search names and contents for the sidebar.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Finder>> {
        let Self { workspace, limit } = self;
        let plan = TreeSearch::plan(workspace, limit, call, &input.path, input.show_hidden).await?;
        Ok(plan.map(|search| Finder { search, input }))
    }

    async fn run(&self, call: &Call, finder: Finder) -> Result<Output> {
        let call = call.clone();
        blocking(move || finder.find(&call)).await
    }
}

impl Finder {
    fn find(&self, call: &Call) -> Result<Output> {
        let query = Query {
            text: self.input.query.trim().to_owned(),
            is_regex: false,
            ignores_case: true,
        };
        let matcher = query.matcher()?;
        let end = self.input.offset.saturating_add(FILES_PER_PAGE);
        let walk = &self.search.listing.walk(call, end);
        let walked = walk.run(|| {
            let mut searcher = line_searcher(0);
            // A clone has its own cache, which the threads would otherwise fight over.
            let matcher = matcher.clone();
            move |entry: &Entry<'_>, findings: &mut Findings<FileMatch>| {
                if let Some(found) = self.match_entry(entry, &matcher, &mut searcher, walk) {
                    findings.push(0, found, 0);
                }
            }
        });
        let walked = walked.map_err(|errno| explain(&self.search.listing.start, errno))?;
        let has_more = walked.next.is_some() && !walked.timed_out;
        Ok(Output {
            results: walked.items.into_iter().skip(self.input.offset).collect(),
            next_offset: has_more.then_some(end),
        })
    }

    fn match_entry(
        &self,
        entry: &Entry<'_>,
        matcher: &RegexMatcher,
        searcher: &mut Searcher,
        walk: &Walk<'_>,
    ) -> Option<FileMatch> {
        if self.search.hides(entry) {
            return None;
        }
        let name_match = matcher.is_match(entry.name.as_encoded_bytes()) == Ok(true);
        let mut content_matches = Vec::new();
        if entry.kind == Kind::RegularFile
            && let Ok(open) = entry.open()
        {
            let reader = until_deadline(open, walk);
            let sink = Bytes(|line, bytes: &[u8]| {
                content_matches.extend(LineMatch::of(matcher, line, bytes));
                Ok(content_matches.len() < LINES_PER_FILE)
            });
            // A file that cannot be searched to its end is still found by its name.
            drop(searcher.search_reader(matcher, reader, sink));
        }
        if !name_match && content_matches.is_empty() {
            return None;
        }
        Some(FileMatch {
            found: self.search.describe(entry)?,
            name_match,
            content_matches,
        })
    }
}

impl LineMatch {
    fn of(matcher: &RegexMatcher, line: u64, bytes: &[u8]) -> Option<Self> {
        let Ok(Some(found)) = matcher.find(bytes) else {
            return None;
        };
        let start = found.start();
        let before = String::from_utf8_lossy(&bytes[..start]);
        Some(Self {
            line,
            column: before.encode_utf16().count() + 1,
            text: window(bytes, start),
        })
    }
}
