//! `toolbooth tools` and `call`

use std::io::{IsTerminal, Read};

use futures_util::StreamExt;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Remote, Result, output};
use crate::contract::{ErrorCode, text};
use crate::server::routes::tools::{CallReply, ToolSummary};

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

pub(super) async fn call(
    remote: &Remote,
    CallArgs {
        name,
        arguments,
        session,
        wait,
    }: CallArgs,
) -> Result {
    let (daemon, mut body) = (remote.agent()?, arguments.into_bytes());
    if body == b"-" {
        body.clear();
        std::io::stdin().read_to_end(&mut body)?;
    }
    let headers = [
        ("x-session-id", session),
        ("prefer", wait.map(|secs| format!("wait={secs}"))),
    ];
    let request = daemon
        .request(Method::POST, &["v1", "tools", &name, "call"])
        .body(body);
    let request = headers
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .fold(request, |request, (name, value)| {
            request.header(name, value)
        });

    let spinner = output::spinner(&name);
    let follow = async {
        if let Some(Ok(mut events)) = futures_util::future::OptionFuture::from(
            std::io::stderr().is_terminal().then(|| daemon.events()),
        )
        .await
        {
            while let Some((_, event)) = events.next().await {
                let waiting = event["approval_id"]
                    .as_str()
                    .map(|id| format!("Waiting for: toolbooth approve {id}"));
                let progress = event["message"]
                    .as_str()
                    .and_then(|message| message.lines().last())
                    .map(str::to_owned);
                waiting
                    .or(progress)
                    .filter(|_| event["tool"] == name)
                    .inspect(|message| spinner.set_message(text::visible_line(message)));
            }
        }
        std::future::pending().await
    };
    let reply = tokio::select! { reply = daemon.json::<CallReply>(request) => reply, never = follow => never };
    drop(spinner);
    let error = match reply {
        Ok(reply) => {
            return remote.show(&reply, |reply| {
                reply
                    .output
                    .as_str()
                    .map_or_else(|| format!("{:#}", reply.output), str::to_owned)
            });
        }
        Err(error) => error,
    };
    if remote.json {
        output::line(&json!(error).to_string())?;
    }
    Err(match error.approval_id.as_ref().filter(|_| error.code == ErrorCode::ApprovalRequired) {
        Some(id) => {
            format!("approval_required: nothing was done. Run \"toolbooth approve {id}\", then this call again").into()
        }
        None => error.into(),
    })
}
