//! The operator's review: the net change of many calls.
//!
//! It reads the very steps that an undo of the same choice would take back, so what was undone is
//! not in it. `history` has those steps, `contents` rebuilds both sides of a file, and `file`
//! describes its change. `summary` and `audit` give what stands at the top, from the journal and
//! from the log.

mod audit;
mod contents;
mod file;
mod history;
mod summary;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use self::contents::Versions;
use self::history::{FileRow, History, Mark};
use crate::contract::review::{ChangedFile, Review, ReviewQuery};
use crate::contract::{ErrorCode, Result, WorkspacePath, blocking};
use crate::store::{CallQueries, ChangeFilter};
use crate::tools::Workspace;

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;
/// A page ends once its diffs are this large, or have taken this long.
const PAGE_BYTES: usize = 2 << 20;
const PAGE_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Reviewer {
    pub workspace: Workspace,
    pub calls: CallQueries,
}

/// Which of the files to list.
struct Page {
    below: PathBuf,
    /// The last path of the page before.
    after: Option<OsString>,
    limit: usize,
}

impl Page {
    fn of(query: &ReviewQuery) -> Result<Self> {
        if query.limit == Some(0) {
            return Err(ErrorCode::InvalidRequest.with("limit must be at least 1."));
        }
        let after = match query.cursor.as_deref() {
            None | Some("") => None,
            Some(cursor) => Some(parse_cursor(cursor)?),
        };
        let below = Path::new(query.path.as_deref().unwrap_or_default());
        Ok(Self {
            below: below.strip_prefix(".").unwrap_or(below).to_owned(),
            after,
            limit: query.limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE) as usize,
        })
    }

    /// `rows` are in order. Gives the next page's cursor too.
    fn describe(
        &self,
        rows: &[FileRow<'_>],
        versions: &mut Versions<'_>,
    ) -> (Vec<ChangedFile>, Option<String>) {
        let started = Instant::now();
        let mut files = Vec::new();
        let mut bytes = 0;
        let first =
            rows.partition_point(|(path, _)| Some(path.as_os_str()) <= self.after.as_deref());
        for (index, (path, row)) in rows.iter().enumerate().skip(first) {
            let file = file::describe(path, row, versions);
            bytes += file.diff.as_ref().map_or(0, String::len);
            files.push(file);
            let is_full =
                files.len() == self.limit || bytes > PAGE_BYTES || started.elapsed() > PAGE_TIME;
            if is_full && index + 1 < rows.len() {
                let cursor = BASE64_URL_SAFE_NO_PAD.encode(path.as_os_str().as_bytes());
                return (files, Some(cursor));
            }
        }
        (files, None)
    }
}

fn parse_cursor(cursor: &str) -> Result<OsString> {
    match BASE64_URL_SAFE_NO_PAD.decode(cursor) {
        Ok(path) => Ok(OsString::from_vec(path)),
        Err(_) => {
            Err(ErrorCode::InvalidRequest.with("cursor must be the next of an earlier page."))
        }
    }
}

fn shown(path: &Path) -> String {
    WorkspacePath::show(path, Path::new(""))
}

impl Reviewer {
    pub(crate) async fn review(&self, query: ReviewQuery) -> Result<Review> {
        let page = Page::of(&query)?;
        let filter = ChangeFilter {
            token: query.token,
            session: query.session,
            since: query.since,
            ..ChangeFilter::default()
        };
        let workspace = self.workspace.clone();
        let changes = filter.clone();
        let read = move || -> Result<_> {
            let history = History::read(&workspace, changes)?;
            let review = from_journal(&workspace, &history, &page);
            let markers_since = workspace.journal.markers_since()?;
            Ok((review, history.selection.calls, markers_since))
        };
        let (mut review, journalled, markers_since) = blocking(read).await?;

        if let Some(summary) = &mut review.summary {
            audit::add_to_summary(&self.calls, &filter, &journalled, markers_since, summary)
                .await?;
        }
        let git_config = review
            .summary
            .iter()
            .flat_map(|summary| &summary.git_config);
        let files = review.files.iter().chain(git_config);
        let named: BTreeSet<_> = files.flat_map(|file| &file.calls).collect();
        review.calls = audit::describe_calls(&self.calls, named).await?;
        Ok(review)
    }
}

/// This blocks.
fn from_journal(workspace: &Workspace, history: &History, page: &Page) -> Review {
    let net = history.selection.net(|unit, stored| Mark { unit, stored });
    let mut versions = Versions::new(workspace);
    let mut rows = summary::Sections::of(&workspace.root, net.rows());
    rows.files.retain(|(path, row)| {
        path.starts_with(&page.below) || row.from.is_some_and(|from| from.starts_with(&page.below))
    });
    let (files, next) = page.describe(&rows.files, &mut versions);
    let is_first_page = page.after.is_none();
    Review {
        summary: is_first_page.then(|| summary::of(history, rows, &mut versions)),
        files,
        calls: Vec::new(),
        next,
    }
}
