//! What the audit log adds to a review: the calls behind the changes, the hosts, and what the
//! journal never had.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures_util::TryStreamExt;
use serde_json::Value;

use super::summary::MAX_ENTRIES;
use crate::contract::review::{ReachedHost, ReviewedCall, Summary};
use crate::contract::undo::NotUndoable;
use crate::contract::{Effect, ErrorCode, NetworkAccess, Result, Time, text};
use crate::store::{CallFilter, CallQueries, CallRecord, ChangeFilter};
use crate::tools::files::undo::unjournalled;

const MAX_COMMAND_BYTES: usize = 200;

/// A call that ends in one of these never dialled out.
const REFUSALS: [ErrorCode; 5] = [
    ErrorCode::ApprovalRequired,
    ErrorCode::ApprovalDenied,
    ErrorCode::ToolNotAllowed,
    ErrorCode::AccessDenied,
    ErrorCode::LoopDetected,
];

pub(super) async fn describe_calls(
    calls: &CallQueries,
    ids: BTreeSet<&String>,
) -> Result<Vec<ReviewedCall>> {
    let describe = |record: CallRecord| ReviewedCall {
        call_id: record.call_id.to_string(),
        time: record.time,
        command: command_of(&record.arguments),
        tool: record.tool,
    };
    let records = calls.get_many(ids).await?;
    Ok(records.into_iter().map(describe).collect())
}

fn command_of(arguments: &Value) -> Option<String> {
    let command = &arguments["command"];
    let line = command.as_str().or(command["prefix"].as_str())?;
    let further = arguments["args"].as_array().into_iter().flatten();
    let words: Vec<_> = std::iter::once(line)
        .chain(further.filter_map(Value::as_str))
        .collect();
    Some(text::shortened(&words.join(" "), MAX_COMMAND_BYTES).into_owned())
}

/// `journalled` are the calls that the journal has.
pub(super) async fn add_to_summary(
    calls: &CallQueries,
    changes: &ChangeFilter,
    journalled: &HashSet<String>,
    markers_since: Time,
    summary: &mut Summary,
) -> Result<()> {
    let NetworkUse {
        hosts,
        proxied_calls,
    } = NetworkUse::read(calls, changes).await?;
    summary.hosts = hosts.into_values().collect();
    let mut outside = unjournalled::find(calls, changes, journalled, markers_since).await?;
    // The hosts of proxied calls are listed, which says more than that they had the network.
    outside.retain(|call| {
        call.reason != unjournalled::HAD_NETWORK || !proxied_calls.contains(&call.call_id)
    });
    summary.not_undoable.extend(outside);
    // Ids begin with their time.
    summary
        .not_undoable
        .sort_by(|one, other| other.call_id.cmp(&one.call_id));

    let were_cut = [
        cut(&mut summary.not_undoable),
        cut(&mut summary.skipped_folders),
        cut(&mut summary.git_config),
        cut(&mut summary.git_refs),
        cut(&mut summary.hosts),
        cut(&mut summary.being_written),
        cut(&mut summary.conversations),
    ];
    summary.truncated = were_cut.contains(&true);
    for call in &mut summary.not_undoable {
        complete_from_log(calls, call, journalled).await?;
    }
    Ok(())
}

/// Says whether anything was left out.
fn cut<T>(list: &mut Vec<T>) -> bool {
    let is_long = list.len() > MAX_ENTRIES;
    list.truncate(MAX_ENTRIES);
    is_long
}

async fn complete_from_log(
    calls: &CallQueries,
    call: &mut NotUndoable,
    journalled: &HashSet<String>,
) -> Result<()> {
    let id = call.call_id.parse()?;
    // The log may have dropped the call before the journal did.
    if let Some((record, _)) = calls.get(id).await? {
        call.tool = record.tool;
        call.arguments = record.arguments;
    }
    if call.paths.is_empty() && !journalled.contains(&call.call_id) {
        call.paths = calls.changed_paths(id, MAX_ENTRIES).await?;
    }
    Ok(())
}

#[derive(Default)]
struct NetworkUse {
    hosts: BTreeMap<String, ReachedHost>,
    /// Commands on `network: "hosts"`.
    proxied_calls: HashSet<String>,
}

impl NetworkUse {
    async fn read(calls: &CallQueries, changes: &ChangeFilter) -> Result<Self> {
        let filter = CallFilter {
            names_hosts: true,
            ..CallFilter::like(changes)
        };
        let mut network_use = Self::default();
        let mut records = std::pin::pin!(calls.all(filter));
        while let Some(record) = records.try_next().await? {
            network_use.add(calls, &record).await?;
        }
        Ok(network_use)
    }

    async fn add(&mut self, calls: &CallQueries, record: &CallRecord) -> Result<()> {
        let was_refused = REFUSALS
            .iter()
            .any(|code| code.to_string() == record.outcome);
        for effect in record.effects.iter().flatten() {
            match effect {
                Effect::Network { host, .. } => {
                    let host = self.count_call(host);
                    host.reached |= !was_refused;
                }
                Effect::Command(command) if command.network == NetworkAccess::Hosts => {
                    self.proxied_calls.insert(record.call_id.to_string());
                    for tried in calls.hosts(record.call_id).await? {
                        let host = self.count_call(&tried.host);
                        host.reached |= tried.allowed;
                        host.bytes_sent += tried.bytes_sent;
                        host.bytes_received += tried.bytes_received;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn count_call(&mut self, host: &str) -> &mut ReachedHost {
        let entry = self.hosts.entry(host.to_owned()).or_default();
        host.clone_into(&mut entry.host);
        entry.calls += 1;
        entry
    }
}
