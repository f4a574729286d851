//! What `list_files`, `search_files` and `search` share: paging, globs, and saying what was left out.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::glob::PathGlob;
use crate::contract::{Call, ErrorCode, Plan, Result, WorkspacePath, json, look_alikes};
use crate::sandbox::files::{Entry, Findings, Kind, Position, Skip, View, Walk, Walked};
use crate::tools::Workspace;

/// The part of a reply's room that goes to `skipped`.
const SKIPPED_SHARE: usize = 8;

/// Where a walk starts, and how much of it is wanted.
pub(super) struct Listing {
    pub view: View,
    pub start: WorkspacePath,
    include_ignored: bool,
    from: Option<Position>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Skipped {
    path: String,
    reason: Skip,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Paging {
    /// There is more, which `next_cursor` reaches.
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    /// What was not looked at: the first ten for each reason, and binary files only if there are one or two. Denied paths are never named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    skipped: Vec<Skipped>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Listing {
    pub(super) async fn plan(
        workspace: &Workspace,
        call: &Call,
        path: Option<&str>,
        include_ignored: bool,
        cursor: Option<&str>,
    ) -> Result<Plan<Self>> {
        let from = cursor.filter(|cursor| !cursor.is_empty()).map(|cursor| {
            Position::from_cursor(cursor).ok_or_else(|| {
                ErrorCode::InvalidArguments
                    .with("cursor is not one that this tool gave. Pass next_cursor exactly, or leave it out.")
            })
        });
        let from = from.transpose()?;
        let (view, place) = workspace.locate_existing(call, path.unwrap_or(".")).await?;
        let start = place.path;
        Ok(Plan::new(()).reads_below(&start).map(|()| Self {
            view,
            start,
            include_ignored,
            from,
        }))
    }

    pub(super) fn walk<'a>(&'a self, call: &'a Call, max_items: usize) -> Walk<'a> {
        Walk {
            honour_ignore_files: !self.include_ignored,
            visit_denied: false,
            from: self.from.clone(),
            max_items,
            max_bytes: call.output_budget() - call.output_budget() / SKIPPED_SHARE,
            deadline: Some(call.deadline),
            ..Walk::everything(&self.view.root, self.start.real(), &call.cancel)
        }
    }

    /// A walked path from the start on, which is what globs are matched against.
    pub(super) fn below_start<'a>(&self, path: &'a Path) -> &'a Path {
        use std::os::unix::ffi::OsStrExt;
        let start = self.start.real().as_os_str().len();
        match path
            .as_os_str()
            .as_bytes()
            .get(start + usize::from(start > 0)..)
        {
            Some(rest) => std::ffi::OsStr::from_bytes(rest).as_ref(),
            None => path.file_name().map_or(path, Path::new),
        }
    }

    /// For an empty result: says if the glob matches no file, and names one that it nearly matches.
    pub(super) fn explain_glob(&self, call: &Call, glob: &PathGlob) -> Option<String> {
        let near = self.first_file(call, &glob.loosened(&self.start.file_name())?)?;
        Some(format!(
            "The glob matches no file, but {} comes close. Case counts, a glob with \"/\" is \
             matched from path on, and commas separate globs.",
            look_alikes::spelled_out(&near)
        ))
    }

    pub(super) fn first_file(&self, call: &Call, glob: &PathGlob) -> Option<String> {
        let visit = |entry: &Entry<'_>, findings: &mut Findings<String>| {
            if entry.kind == Kind::RegularFile && glob.matches(self.below_start(entry.path)) {
                findings.push(0, self.view.show(entry.path), 0);
            }
        };
        self.walk(call, 1).run(|| visit).ok()?.items.pop()
    }

    /// Whether this is the first page, and not one that a cursor asked for.
    pub(super) fn is_from_start(&self) -> bool {
        self.from.is_none()
    }

    pub(super) fn page<T>(&self, call: &Call, walked: Walked<T>) -> (Vec<T>, Paging) {
        let ignored = walked
            .skipped
            .iter()
            .any(|(_, reason)| matches!(reason, Skip::IgnoredFolder | Skip::IgnoredFile));
        let mut room = Some(call.output_budget() / SKIPPED_SHARE);
        let skipped = walked.skipped.iter().map(|(path, reason)| Skipped {
            path: self.view.show(path),
            reason: *reason,
        });
        let skipped: Vec<_> = skipped
            .take_while(|entry| {
                room = room.and_then(|room| room.checked_sub(json::len(entry)));
                room.is_some()
            })
            .collect();
        let sentences = [
            walked
                .timed_out
                .then_some("Time ran out, so these results are partial."),
            walked.next.is_some().then_some(
                "There is more: call again with next_cursor as cursor, or narrow the call.",
            ),
            ignored.then_some(
                "What .gitignore names was left out; set include_ignored to look there too.",
            ),
            (walked.more_skipped || room.is_none()).then_some("More was skipped than is named."),
        ];
        let next_cursor = walked.next.as_ref().map(Position::to_cursor);
        let note = super::note(sentences.into_iter().flatten());
        (
            walked.items,
            Paging {
                truncated: next_cursor.is_some(),
                next_cursor,
                skipped,
                note,
            },
        )
    }
}

impl Paging {
    pub(super) fn is_cut(&self) -> bool {
        self.truncated
    }

    pub(super) fn add_note(&mut self, sentence: &str) {
        self.note = super::note(self.note.as_deref().into_iter().chain([sentence]));
    }
}
