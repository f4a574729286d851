//! `search`

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::RegexMatcher;
use grep_searcher::{
    BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::glob::PathGlob;
use super::listing::{Listing, Paging};
use super::query::Query;
use super::search_files::default_max_results;
use crate::contract::{
    Call, ErrorCode, PerTokenLimit, Permit, Plan, Result, Tool, ToolSpec, blocking, json,
};
use crate::sandbox::files::{Entry, Findings, Kind, Skip, View, Walk, explain};
use crate::tools::Workspace;

/// A longer line is shown as a window around its match.
const SHOWN_LINE_BYTES: usize = 400;
/// A line must be in memory to be searched.
const MAX_LINE_BYTES: usize = 64 << 20;

pub(super) struct Search(pub Workspace, pub PerTokenLimit);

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
        let glob = input
            .glob
            .as_deref()
            .filter(|glob| !glob.is_empty())
            .map(|glob| PathGlob::new("glob", glob))
            .transpose()?;
        let plan = Listing::plan(
            &self.0,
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
        let permit = self.1.take(&call.context).await?;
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

    async fn run(&self, call: &Call, (listing, query): Self::Prepared) -> Result<Output> {
        let call = call.clone();
        blocking(move || {
            let (walk, listing, query) =
                (&listing.walk(&call, query.max_results), &listing, &query);
            let walked = walk.run(|| {
                let mut searcher = line_searcher(query.context);
                // A clone has its own cache, which the threads would otherwise fight over.
                let matcher = query.matcher.clone();
                move |entry: &Entry<'_>, findings: &mut Findings<Match>| {
                    let is_wanted = || {
                        query
                            .glob
                            .as_ref()
                            .is_none_or(|glob| glob.matches(listing.below_start(entry.path)))
                    };
                    if entry.kind == Kind::RegularFile && is_wanted() {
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
            let (matches, mut paging) = listing.page(&call, walked);
            if matches.is_empty() && !paging.is_cut() {
                let notes = query.explain_empty(&call, listing, binary_files);
                notes.iter().for_each(|note| paging.add_note(note));
            }
            Ok(Output {
                matches,
                binary_files: (binary_files > 0).then_some(binary_files),
                paging,
            })
        })
        .await
    }
}

impl Prepared {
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

/// It gives up on a binary file.
pub(super) fn line_searcher(context: usize) -> Searcher {
    SearcherBuilder::new()
        .line_terminator(LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_LINE_BYTES))
        .before_context(context)
        .after_context(context)
        .build()
}

/// Stops a search in the middle of a large file.
pub(super) struct UntilDeadline<'a, R>(pub R, pub &'a Walk<'a>);

impl<R: Read> Read for UntilDeadline<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_out_of_time() {
            Err(io::ErrorKind::TimedOut.into())
        } else {
            self.0.read(buffer)
        }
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
        // Knowing the size saves the last read of each file, which would only find its end.
        let reader = UntilDeadline(open.file.take(open.stamp.size()), walk);
        let result = searcher.search_reader(self.matcher, reader, &mut self);
        self.close_match();
        match result {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::TimedOut => self.findings.time_out(),
            Err(error) if error.raw_os_error().is_some() => self.findings.skip(Skip::Unreadable),
            Err(_) => self.findings.skip(Skip::LineTooLong),
        }
    }

    /// Says whether the page has room for more.
    fn close_match(&mut self) -> bool {
        self.open.take().is_none_or(|found| {
            let (line, bytes) = (found.line, json::len(&found) + 1);
            self.findings.push(line, found, bytes)
        })
    }
}

fn is_pdf(path: &Path, file: &File) -> bool {
    let is_named_so = path
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("pdf"));
    let mut start = [0; 5];
    is_named_so && file.read_exact_at(&mut start, 0).is_ok() && start == *b"%PDF-"
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let (line, before) = (
            found.line_number().unwrap_or_default(),
            std::mem::take(&mut self.before),
        );
        let has_room = self.close_match();
        if has_room && line >= self.findings.first_line {
            let bytes = found.bytes();
            let at = (bytes.len() > SHOWN_LINE_BYTES)
                .then(|| self.matcher.find(bytes).ok().flatten())
                .flatten();
            let text = window(bytes, at.map_or(0, |at| at.start()));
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

/// The part of a line around byte `at`. It is only shown, so bytes that are not UTF-8 become `�`.
pub(super) fn window(line: &[u8], at: usize) -> String {
    let line = line
        .strip_suffix(b"\n")
        .map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
    let boundary = |at: usize| {
        (at..line.len())
            .take(4)
            .find(|at| line[*at] & 0xc0 != 0x80)
            .unwrap_or(at.min(line.len()))
    };
    let start = if line.len() > SHOWN_LINE_BYTES {
        boundary(at.saturating_sub(SHOWN_LINE_BYTES / 3))
    } else {
        0
    };
    let end = boundary(start + SHOWN_LINE_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{}{}",
        mark(start > 0),
        String::from_utf8_lossy(&line[start..end]),
        mark(end < line.len())
    )
}
