//! The calls that changed something, and of which the journal has nothing.

use std::collections::HashSet;

use futures_util::TryStreamExt;

use crate::contract::undo::{self, NotUndoable};
use crate::contract::{Effect, Result, Time};
use crate::store::{CallFilter, CallQueries, CallRecord, ChangeFilter};

pub(in crate::tools::files) const HAD_NETWORK: &str =
    "It had the network, and what it did there is not undone.";

/// Newest first. From `markers_since` on, the journal has a trace of each change to a file.
pub(in crate::tools::files) async fn find(
    calls: &CallQueries,
    changes: &ChangeFilter,
    journalled: &HashSet<String>,
    markers_since: Time,
) -> Result<Vec<NotUndoable>> {
    let filter = CallFilter {
        changed: Some(true),
        ..CallFilter::like(changes)
    };
    let mut found = Vec::new();
    let mut records = std::pin::pin!(calls.all(filter));
    while let Some(record) = records.try_next().await? {
        let reason = if journalled.contains(&record.call_id.to_string()) {
            network_reason(&record)
        } else {
            reason(&record, markers_since)
        };
        if let Some(reason) = reason {
            found.push(entry(record, reason));
        }
    }
    Ok(found)
}

fn network_reason(record: &CallRecord) -> Option<&'static str> {
    let had_network = record.effects.iter().flatten().any(Effect::has_network);
    had_network.then_some(HAD_NETWORK)
}

/// `None` for a call that left nothing to undo.
pub(super) fn reason(record: &CallRecord, markers_since: Time) -> Option<&'static str> {
    // What a stopped job changed belongs to the call that started it.
    if !record.changed || record.tool == "stop_job" {
        return None;
    }
    let effects = record.effects.as_deref().unwrap_or_default();
    if effects.is_empty() {
        let is_undo = [undo::TOOL, super::undo_change::NAME].contains(&record.tool.as_str());
        return (!is_undo).then_some("What this tool changes is not journalled.");
    }
    match effects {
        [Effect::Command(command)] if command.undoable => return network_reason(record),
        [Effect::Command(_)] => return Some("What this command changed was not journalled."),
        _ if effects.iter().any(Effect::is_beyond_undo) => {
            return Some("What it changed lies outside the workspace, and is not journalled.");
        }
        _ => {}
    }
    let left_file_as_it_was = record.diff.as_deref() == Some("");
    let has_changed = record.outcome == CallRecord::OK && !left_file_as_it_was;
    (has_changed && record.time < markers_since).then_some("It has left the journal.")
}

pub(super) fn entry(record: CallRecord, reason: &str) -> NotUndoable {
    let written = |effect| match effect {
        Effect::Write { path, .. } => Some(path),
        _ => None,
    };
    NotUndoable {
        call_id: record.call_id.to_string(),
        tool: record.tool,
        arguments: record.arguments,
        reason: reason.to_owned(),
        paths: record
            .effects
            .into_iter()
            .flatten()
            .filter_map(written)
            .collect(),
    }
}
