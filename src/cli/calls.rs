//! `toolbooth calls`

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Method;

use super::{Remote, Result, output};
use crate::contract::{Time, text};
use crate::server::routes::calls::{CallDetail, CallList, CallQuery};
use crate::store::CallRecord;
use crate::upstream::daemon::{DaemonClient, Event};

#[derive(clap::Args)]
pub(super) struct Selection {
    /// Only calls made with this token
    #[arg(long, value_name = "NAME")]
    pub token: Option<String>,
    /// Only calls of this conversation
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Only calls since then: a span such as 30m, or a time such as 2030-01-31T09:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    pub since: Option<Time>,
}

fn parse_since(when: &str) -> Result<Time, String> {
    if let Ok(time) = when.parse() {
        return Ok(time);
    }
    let secs = output::parse_secs(when)?;
    Ok(Time::now().minus(Duration::from_secs(secs.into())))
}

#[derive(clap::Args)]
pub(super) struct CallsArgs {
    /// Show this one call in full
    call_id: Option<String>,
    #[command(flatten)]
    selection: Selection,
    /// Only calls of this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only calls that ended so: ok, an error code, running or interrupted
    #[arg(long)]
    outcome: Option<String>,
    /// Only calls that touched this file or folder
    #[arg(long, conflicts_with = "follow")]
    path: Option<String>,
    /// Only calls that changed something
    #[arg(long)]
    changed: bool,
    /// Only errors, and commands that exited non-zero, timed out or were killed
    #[arg(long)]
    failed: bool,
    /// How many to show
    #[arg(long, default_value_t = 20)]
    limit: u32,
    /// Keep showing calls as they end
    #[arg(long)]
    follow: bool,
}

fn outcome_of(call: &CallRecord) -> String {
    let command = &call.command;
    if call.is_error() {
        return call.outcome.clone();
    }
    if command.timed_out {
        return "timed out".to_owned();
    }
    if command.killed {
        return "killed".to_owned();
    }
    match command.exit_code {
        Some(code) if code != 0 => format!("exit {code}"),
        _ => call.outcome.clone(),
    }
}

fn row(call: &CallRecord) -> [String; 6] {
    [
        call.time.local(),
        call.call_id.to_string(),
        call.token.clone(),
        call.tool.clone(),
        outcome_of(call),
        text::shortened(&call.arguments.to_string(), 60).into_owned(),
    ]
}

/// The long texts follow the JSON, as they were written.
async fn show_one(remote: &Remote, id: &str) -> Result {
    let mut detail: CallDetail = remote.operator()?.get(&["v1", "calls", id]).await?;
    let mut texts = String::new();
    if !remote.json {
        let call = &mut detail.call;
        texts = call.diff.take().unwrap_or_default();
        for (name, printed) in [
            ("stdout", call.command.stdout.take()),
            ("stderr", call.command.stderr.take()),
        ] {
            if let Some(printed) = printed.filter(|printed| !printed.is_empty()) {
                texts += &format!("--- {name}\n{}\n", printed.trim_end_matches('\n'));
            }
        }
    }
    remote.show(&detail, |detail| {
        format!("{:#}\n{texts}", serde_json::json!(detail))
    })
}

pub(super) async fn list(remote: &Remote, args: CallsArgs) -> Result {
    if let Some(id) = &args.call_id {
        return show_one(remote, id).await;
    }
    let daemon = remote.operator()?;
    let query = CallQuery {
        tool: args.tool,
        token: args.selection.token,
        session: args.selection.session,
        outcome: args.outcome,
        path: args.path,
        changed: args.changed.then_some(true),
        failed: args.failed.then_some(true),
        since: args.selection.since,
        limit: Some(args.limit),
        ..CallQuery::default()
    };
    let page: CallList = daemon
        .json(daemon.request(Method::GET, &["v1", "calls"]).query(&query))
        .await?;
    if args.follow {
        return follow(remote, &daemon, &query, &page.calls).await;
    }
    let header = ["TIME", "CALL", "TOKEN", "TOOL", "OUTCOME", "ARGUMENTS"];
    remote.show(&page, |page| {
        output::table(header, page.calls.iter().rev().map(row), "No call matches.")
    })
}

/// Prints the `earlier` calls, which come newest first, and then each call as it ends.
async fn follow(
    remote: &Remote,
    daemon: &DaemonClient,
    query: &CallQuery,
    earlier: &[CallRecord],
) -> Result {
    let print =
        |call: &CallRecord| remote.show(call, |call| text::visible_line(&row(call).join("  ")));
    let mut events = daemon.events().await?;
    for call in earlier.iter().rev() {
        print(call)?;
    }
    loop {
        let Some(Event { name, data }) = events.next().await else {
            (_, events) = remote.reconnect().await?;
            continue;
        };
        let call: CallRecord = match name.as_str() {
            "tool_call_finished" | "tool_call_error" => serde_json::from_value(data)?,
            // A job that fails does so after its call was shown as ok.
            "job_ended" => {
                let id = data["call_id"].as_str().unwrap_or_default();
                let detail: CallDetail = remote.operator()?.get(&["v1", "calls", id]).await?;
                if !detail.call.has_failed() {
                    continue;
                }
                detail.call.without_results()
            }
            "lagged" => {
                eprintln!("{} events came too fast to show.", data["missed"]);
                continue;
            }
            _ => continue,
        };
        if is_wanted(query, &call) {
            print(&call)?;
        }
    }
}

fn is_wanted(query: &CallQuery, call: &CallRecord) -> bool {
    let fits = |wanted: &Option<String>, found: Option<&String>| {
        wanted.is_none() || wanted.as_ref() == found
    };
    fits(&query.tool, Some(&call.tool))
        && fits(&query.token, Some(&call.token))
        && fits(&query.session, call.session.as_ref())
        && fits(&query.outcome, Some(&call.outcome))
        && query.changed.is_none_or(|changed| changed == call.changed)
        && query
            .failed
            .is_none_or(|failed| failed == call.has_failed())
}
