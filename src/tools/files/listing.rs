//! What `list_files`, `search_files` and `search` share: paging, globs, and saying what was left
//! out.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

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
        let from = match cursor {
            None | Some("") => None,
            Some(cursor) => Some(parse_cursor(cursor)?),
        };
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
        let start_length = self.start.real().as_os_str().len();
        let slash_length = usize::from(start_length > 0);
        let bytes = path.as_os_str().as_bytes();
        match bytes.get(start_length + slash_length..) {
            Some(rest) => Path::new(OsStr::from_bytes(rest)),
            // The walk began at this very file.
            None => path.file_name().map_or(path, Path::new),
        }
    }

    /// For an empty result: says if the glob matches no file, and names one that it nearly matches.
    pub(super) fn explain_glob(&self, call: &Call, glob: &PathGlob) -> Option<String> {
        let loosened = glob.loosened(&self.start.file_name())?;
        let near = self.first_file(call, &loosened)?;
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
        let skipped = self.name_skipped(call, &walked.skipped);
        let has_ignored = walked
            .skipped
            .iter()
            .any(|(_, reason)| matches!(reason, Skip::IgnoredFolder | Skip::IgnoredFile));
        let mut sentences = Vec::new();
        if walked.timed_out {
            sentences.push("Time ran out, so these results are partial.");
        }
        if walked.next.is_some() {
            sentences
                .push("There is more: call again with next_cursor as cursor, or narrow the call.");
        }
        if has_ignored {
            sentences
                .push("What .gitignore names was left out; set include_ignored to look there too.");
        }
        if walked.more_skipped || skipped.len() < walked.skipped.len() {
            sentences.push("More was skipped than is named.");
        }
        let paging = Paging {
            truncated: walked.next.is_some(),
            next_cursor: walked.next.as_ref().map(Position::to_cursor),
            skipped,
            note: super::note(sentences),
        };
        (walked.items, paging)
    }

    /// As many of the skipped paths as fit in their share of the reply.
    fn name_skipped(&self, call: &Call, skipped: &[(PathBuf, Skip)]) -> Vec<Skipped> {
        let mut room = call.output_budget() / SKIPPED_SHARE;
        let mut named = Vec::new();
        for (path, reason) in skipped {
            let entry = Skipped {
                path: self.view.show(path),
                reason: *reason,
            };
            let bytes = json::len(&entry);
            if bytes > room {
                break;
            }
            room -= bytes;
            named.push(entry);
        }
        named
    }
}

fn parse_cursor(cursor: &str) -> Result<Position> {
    Position::from_cursor(cursor).ok_or_else(|| {
        ErrorCode::InvalidArguments.with(
            "cursor is not one that this tool gave. Pass next_cursor exactly, or leave it out.",
        )
    })
}

pub(super) fn default_max_results() -> usize {
    100
}

impl Paging {
    pub(super) fn is_cut(&self) -> bool {
        self.truncated
    }

    pub(super) fn add_note(&mut self, sentence: &str) {
        self.note = super::note(self.note.as_deref().into_iter().chain([sentence]));
    }
}
