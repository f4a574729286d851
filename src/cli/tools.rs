//! `toolbooth tools` and `call`

use std::io::{IsTerminal, Read};

use futures_util::StreamExt;
use indicatif::ProgressBar;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Remote, Result, output};
use crate::contract::{ErrorCode, ToolError, text};
use crate::server::routes::tools::{CallReply, ToolSummary};
use crate::upstream::daemon::{DaemonClient, Event};

pub(super) async fn list(remote: &Remote) -> Result {
    #[derive(Serialize, Deserialize)]
    struct List {
        tools: Vec<ToolSummary>,
    }
    let row = |tool: &ToolSummary| {
        let first_sentence = tool
            .description
            .split_inclusive(". ")
            .next()
            .unwrap_or_default();
        [
            tool.name.clone(),
            format!("{:?}", tool.approval).to_lowercase(),
            text::shortened(first_sentence, 90).into_owned(),
        ]
    };
    let list: List = remote.agent()?.get(&["v1", "tools"]).await?;
    remote.show(&list, |list| {
        output::table(
            ["TOOL", "ASKS", "PURPOSE"],
            list.tools.iter().map(row),
            "This token may call no tool now.",
        )
    })
}

#[derive(clap::Args)]
pub(super) struct CallArgs {
    name: String,
    /// The arguments, or "-" to read them from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    /// The conversation that the call belongs to
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Wait this long for approval and for the work, such as 5m
    #[arg(long, value_name = "SPAN", value_parser = output::parse_secs)]
    wait: Option<u32>,
}

pub(super) async fn call(remote: &Remote, args: CallArgs) -> Result {
    let daemon = remote.agent()?;
    let mut body = args.arguments.into_bytes();
    if body == b"-" {
        body.clear();
        std::io::stdin().read_to_end(&mut body)?;
    }
    let mut request = daemon
        .request(Method::POST, &["v1", "tools", &args.name, "call"])
        .body(body);
    if let Some(session) = args.session {
        request = request.header("x-session-id", session);
    }
    if let Some(secs) = args.wait {
        request = request.header("prefer", format!("wait={secs}"));
    }

    let spinner = output::spinner(&args.name);
    let showing_progress = async {
        show_progress(&daemon, &args.name, &spinner).await;
        std::future::pending().await
    };
    let reply = tokio::select! {
        reply = daemon.json::<CallReply>(request) => reply,
        never = showing_progress => never,
    };
    drop(spinner);
    match reply {
        Ok(reply) => remote.show(&reply, |reply| match reply.output.as_str() {
            Some(text) => text.to_owned(),
            None => format!("{:#}", reply.output),
        }),
        Err(error) => fail_with(remote, error),
    }
}

/// Keeps the spinner's message current with the tool's events, for as long as they come.
async fn show_progress(daemon: &DaemonClient, tool: &str, spinner: &ProgressBar) {
    if !std::io::stderr().is_terminal() {
        return;
    }
    let Ok(mut events) = daemon.events().await else {
        return;
    };
    while let Some(Event { data, .. }) = events.next().await {
        if data["tool"] != tool {
            continue;
        }
        if let Some(id) = data["approval_id"].as_str() {
            let waiting = format!("Waiting for: toolbooth approve {id}");
            spinner.set_message(text::visible_line(&waiting));
        } else if let Some(message) = data["message"].as_str()
            && let Some(last_line) = message.lines().last()
        {
            spinner.set_message(text::visible_line(last_line));
        }
    }
}

fn fail_with(remote: &Remote, error: ToolError) -> Result {
    if remote.json {
        output::line(&json!(error).to_string())?;
    }
    if error.code == ErrorCode::ApprovalRequired
        && let Some(id) = &error.approval_id
    {
        let advice = format!(
            "approval_required: nothing was done. \
             Run \"toolbooth approve {id}\", then this call again"
        );
        return Err(advice.into());
    }
    Err(error.into())
}
