//! `search`

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkContextKind, SinkMatch};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::glob::PathGlob;
use super::line_search::{SHOWN_LINE_BYTES, line_searcher, until_deadline, window};
use super::listing::{Listing, Paging, default_max_results};
use super::query::Query;
use crate::contract::{
    Call, ErrorCode, PerTokenLimit, Permit, Plan, Result, Tool, ToolSpec, blocking, json,
};
use crate::sandbox::files::{Entry, Findings, Kind, Skip, View, Walk, explain};
use crate::tools::Workspace;

pub(super) struct Search {
    pub workspace: Workspace,
    pub limit: PerTokenLimit,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// The text to find, within one line.
    query: String,
    /// The folder or file to search. Without it, the working directory.
    path: Option<String>,
    /// Search only files that match, such as "*.rs" or "*.ts,*.tsx". With "!" in front, only the others.
    glob: Option<String>,
    /// Read query as a regular expression, in ripgrep's syntax.
    #[serde(default)]
    regex: bool,
    /// Match upper and lower case alike.
    #[serde(default)]
    ignore_case: bool,
    /// How many lines to give before and after each match.
    #[serde(default)]
    #[schemars(range(max = 50))]
    context: usize,
    /// How many matching lines to give.
    #[serde(default = "default_max_results")]
    #[schemars(range(min = 1))]
    max_results: usize,
    /// Also search what .gitignore names.
    #[serde(default)]
    include_ignored: bool,
    /// The next_cursor of a cut reply.
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    /// By path and then by line.
    matches: Vec<Match>,
    /// How many were not searched. Documents are among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    binary_files: Option<usize>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    path: String,
    line: u64,
    /// The line, or a window of a long one with `…` where it is cut.
    text: String,
    /// The lines just before it, apart from those given with the previous match.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    before: Vec<String>,
    /// The lines just after it, up to the next match.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after: Vec<String>,
}

pub(super) struct Prepared {
    matcher: RegexMatcher,
    glob: Option<PathGlob>,
    context: usize,
    max_results: usize,
    /// What to say if nothing is found.
    advice: Vec<&'static str>,
    _permit: Permit,
}

impl Tool for Search {
    type Input = Input;
    type Output = Output;
    type Prepared = (Listing, Prepared);

    fn spec(&self) -> ToolSpec {
        super::reading_tool(
            "search",
            "Find text inside files, and give each matching line. Hidden files are searched too.",
        )
        .text_form(super::plain::matches)
        .example(json!({"query": "TODO", "glob": "*.rs", "context": 1}))
        .error(
            ErrorCode::InvalidArguments,
            "The regular expression or the glob does not parse.",
        )
        .security("Denied files are never opened, and no link below `path` is followed.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let glob = match input.glob.as_deref() {
            None | Some("") => None,
            Some(glob) => Some(PathGlob::new("glob", glob)?),
        };
        let plan = Listing::plan(
            &self.workspace,
            call,
            input.path.as_deref(),
            input.include_ignored,
            input.cursor.as_deref(),
        )
        .await?;
        let query = Query {
            text: input.query,
            is_regex: input.regex,
            ignores_case: input.ignore_case,
        };
        // A long query's matcher takes megabytes, so it too waits for the permit.
        let permit = self.limit.take(&call.context).await?;
        let prepared = blocking(move || {
            Result::<_>::Ok(Prepared {
                matcher: query.matcher()?,
                glob,
                context: input.context,
                max_results: input.max_results,
                advice: query.advice(),
                _permit: permit,
            })
        })
        .await?;
        Ok(plan.map(|listing| (listing, prepared)))
    }

    async fn run(&self, call: &Call, (listing, prepared): Self::Prepared) -> Result<Output> {
        let call = call.clone();
        blocking(move || prepared.search(&call, &listing)).await
    }
}

impl Prepared {
    /// This blocks.
    fn search(&self, call: &Call, listing: &Listing) -> Result<Output> {
        let walk = &listing.walk(call, self.max_results);
        let walked = walk.run(|| {
            let mut searcher = line_searcher(self.context);
            // A clone has its own cache, which the threads would otherwise fight over.
            let matcher = self.matcher.clone();
            move |entry: &Entry<'_>, findings: &mut Findings<Match>| {
                if entry.kind == Kind::RegularFile && self.is_wanted(listing, entry.path) {
                    let collector = Collector {
                        view: &listing.view,
                        entry,
                        matcher: &matcher,
                        findings,
                        open: None,
                        before: Vec::new(),
                    };
                    collector.search(&mut searcher, walk);
                }
            }
        });
        let walked = walked.map_err(|errno| explain(&listing.start, errno))?;
        let binary_files = walked.binary_files;
        let (matches, mut paging) = listing.page(call, walked);
        if matches.is_empty() && !paging.is_cut() {
            for note in self.explain_empty(call, listing, binary_files) {
                paging.add_note(&note);
            }
        }
        Ok(Output {
            matches,
            binary_files: (binary_files > 0).then_some(binary_files),
            paging,
        })
    }

    fn is_wanted(&self, listing: &Listing, path: &Path) -> bool {
        match &self.glob {
            Some(glob) => glob.matches(listing.below_start(path)),
            None => true,
        }
    }

    fn explain_empty(&self, call: &Call, listing: &Listing, binary_files: usize) -> Vec<String> {
        if let Some(glob) = &self.glob
            && listing.is_from_start()
            && listing.first_file(call, glob).is_none()
        {
            let plain =
                || "The glob matches no file. One with \"/\" is matched from path on.".to_owned();
            return vec![listing.explain_glob(call, glob).unwrap_or_else(plain)];
        }
        let mut notes = self.advice.clone();
        if binary_files > 0 {
            notes.push(
                "Binary files are not searched, and nor are documents: read_file reads those.",
            );
        }
        notes.into_iter().map(str::to_owned).collect()
    }
}

/// Gathers the matches of one file.
struct Collector<'a> {
    view: &'a View,
    entry: &'a Entry<'a>,
    matcher: &'a RegexMatcher,
    findings: &'a mut Findings<Match>,
    /// The latest match, which may still get lines after it.
    open: Option<Match>,
    before: Vec<String>,
}

impl Collector<'_> {
    fn search(mut self, searcher: &mut Searcher, walk: &Walk<'_>) {
        let Ok(open) = self.entry.open() else {
            return self.findings.skip(Skip::Unreadable);
        };
        // A PDF need not hold a zero byte.
        if is_pdf(self.entry.path, &open.file) {
            return self.findings.skip(Skip::Binary);
        }
        let reader = until_deadline(open, walk);
        let result = searcher.search_reader(self.matcher, reader, &mut self);
        self.close_match();
        match result {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::TimedOut => self.findings.time_out(),
            Err(error) if error.raw_os_error().is_some() => self.findings.skip(Skip::Unreadable),
            Err(_) => self.findings.skip(Skip::LineTooLong),
        }
    }

    fn shown_line(&self, line: &[u8]) -> String {
        // Only a long line is cut, so only there does the place of the match matter.
        if line.len() > SHOWN_LINE_BYTES
            && let Ok(Some(found)) = self.matcher.find(line)
        {
            return window(line, found.start());
        }
        window(line, 0)
    }

    /// Says whether the page has room for more.
    fn close_match(&mut self) -> bool {
        let Some(found) = self.open.take() else {
            return true;
        };
        let bytes = json::len(&found) + 1;
        self.findings.push(found.line, found, bytes)
    }
}

fn is_pdf(path: &Path, file: &File) -> bool {
    let extension = path.extension().unwrap_or_default();
    if !extension.eq_ignore_ascii_case("pdf") {
        return false;
    }
    let mut start = [0; 5];
    let read = file.read_exact_at(&mut start, 0);
    read.is_ok() && start == *b"%PDF-"
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let line = found.line_number().unwrap_or_default();
        let before = std::mem::take(&mut self.before);
        let has_room = self.close_match();
        if has_room && line >= self.findings.first_line {
            let text = self.shown_line(found.bytes());
            self.open = Some(Match {
                path: self.view.show(self.entry.path),
                line,
                text,
                before,
                after: Vec::new(),
            });
        }
        Ok(has_room)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        match (line.kind(), &mut self.open) {
            (SinkContextKind::Before, _) => self.before.push(window(line.bytes(), 0)),
            (_, Some(found)) => found.after.push(window(line.bytes(), 0)),
            _ => {}
        }
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.findings.skip(Skip::Binary);
        Ok(false)
    }
}
