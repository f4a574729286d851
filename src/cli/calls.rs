//! `toolbooth calls`

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Method;

use super::{Remote, Result, output};
use crate::contract::{Time, text};
use crate::server::routes::calls::{CallDetail, CallList, CallQuery};
use crate::store::CallRecord;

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
    when.parse().or_else(|_| {
        output::parse_secs(when).map(|secs| Time::now().minus(Duration::from_secs(secs.into())))
    })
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
    /// How many to show
    #[arg(long, default_value_t = 20)]
    limit: u32,
    /// Keep showing calls as they end
    #[arg(long)]
    follow: bool,
}

fn row(call: &CallRecord) -> [String; 6] {
    let CallRecord {
        call_id,
        token,
        tool,
        outcome,
        ..
    } = call.clone();
    [
        call.time.local(),
        call_id.to_string(),
        token,
        tool,
        outcome,
        text::shortened(&call.arguments.to_string(), 60).into_owned(),
    ]
}

pub(super) async fn list(remote: &Remote, args: CallsArgs) -> Result {
    let daemon = remote.operator()?;
    if let Some(id) = &args.call_id {
        let mut detail: CallDetail = daemon.get(&["v1", "calls", id]).await?;
        let diff = detail
            .call
            .diff
            .take_if(|_| !remote.json)
            .unwrap_or_default();
        return remote.show(&detail, |detail| {
            format!("{:#}\n{diff}", serde_json::json!(detail))
        });
    }
    let (
        Selection {
            token,
            session,
            since,
        },
        changed,
    ) = (args.selection, args.changed.then_some(true));
    let (tool, outcome, path, limit) = (args.tool, args.outcome, args.path, Some(args.limit));
    let query = CallQuery {
        tool,
        token,
        session,
        outcome,
        path,
        changed,
        since,
        limit,
        cursor: None,
    };
    let page: CallList = daemon
        .json(daemon.request(Method::GET, &["v1", "calls"]).query(&query))
        .await?;
    if !args.follow {
        let header = ["TIME", "CALL", "TOKEN", "TOOL", "OUTCOME", "ARGUMENTS"];
        return remote.show(&page, |page| {
            output::table(header, page.calls.iter().rev().map(row), "No call matches.")
        });
    }
    let print =
        |call: &CallRecord| remote.show(call, |call| text::visible_line(&row(call).join("  ")));
    let mut events = daemon.events().await?;
    page.calls.iter().rev().try_for_each(print)?;
    loop {
        let Some((name, data)) = events.next().await else {
            events = remote.reconnect().await?.1;
            continue;
        };
        let filters = [
            ("tool", &query.tool),
            ("token", &query.token),
            ("session", &query.session),
            ("outcome", &query.outcome),
        ];
        let is_wanted = filters
            .iter()
            .all(|(field, wanted)| wanted.as_ref().is_none_or(|wanted| data[field] == *wanted));
        match name.as_str() {
            "lagged" => eprintln!("{} events came too fast to show.", data["missed"]),
            "tool_call_finished" | "tool_call_error"
                if is_wanted && (!args.changed || data["changed"] == true) =>
            {
                print(&serde_json::from_value(data)?)?
            }
            _ => {}
        }
    }
}
