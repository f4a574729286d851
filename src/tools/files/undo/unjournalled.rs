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
            network_reason(calls, &record).await?
        } else {
            reason(calls, &record, markers_since).await?
        };
        if let Some(reason) = reason {
            found.push(entry(record, reason));
        }
    }
    Ok(found)
}

async fn network_reason(calls: &CallQueries, record: &CallRecord) -> Result<Option<&'static str>> {
    let effects = record.effects.as_deref().unwrap_or_default();
    if !effects.iter().any(Effect::has_network) {
        return Ok(None);
    }
    if record.is_input_to_job() || effects.iter().any(Effect::has_full_network) {
        return Ok(Some(HAD_NETWORK));
    }
    // The proxy records a host before it dials, so without such a record nothing went out.
    let hosts = calls.hosts(record.call_id).await?;
    Ok(hosts.iter().any(|host| host.allowed).then_some(HAD_NETWORK))
}

/// `None` for a call that left nothing to undo.
pub(super) async fn reason(
    calls: &CallQueries,
    record: &CallRecord,
    markers_since: Time,
) -> Result<Option<&'static str>> {
    // What a stopped job changed belongs to the call that started it.
    if !record.changed || record.tool == "stop_job" {
        return Ok(None);
    }
    let reason = match record.effects.as_deref().unwrap_or_default() {
        [] => {
            let is_undo = [undo::TOOL, super::undo_change::NAME].contains(&record.tool.as_str());
            (!is_undo).then_some("What this tool changes is not journalled.")
        }
        [Effect::Command(command)] if command.undoable => network_reason(calls, record).await?,
        [Effect::Command(_)] => Some("What this command changed was not journalled."),
        effects if effects.iter().any(Effect::is_beyond_undo) => {
            Some("What it changed lies outside the workspace, and is not journalled.")
        }
        _ => {
            let left_file_as_it_was = record.diff.as_deref() == Some("");
            let has_changed = record.outcome == CallRecord::OK && !left_file_as_it_was;
            (has_changed && record.time < markers_since).then_some("It has left the journal.")
        }
    };
    Ok(reason)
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
