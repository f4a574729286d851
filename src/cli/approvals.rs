//! `toolbooth approvals`, `approve` and `deny`

use std::collections::HashSet;

use futures_util::StreamExt;
use serde_json::{Value, json};

use super::prompt::Prompt;
use super::{Remote, Result, grants, output};
use crate::contract::{Effect, text};
use crate::registry::PendingApproval;
use crate::server::routes::approvals::{ApprovalList, Decided, Denial};
use crate::upstream::daemon::DaemonClient;

pub(super) async fn pending(daemon: &DaemonClient) -> Result<ApprovalList> {
    Ok(daemon.get(&["v1", "approvals"]).await?)
}

/// All but the diff.
fn describe(approval: &PendingApproval) -> String {
    let PendingApproval {
        id,
        tool,
        token,
        session,
        preview,
        ..
    } = approval;
    let session = session
        .as_ref()
        .map(|session| format!(" in {session}"))
        .unwrap_or_default();
    let mut lines = vec![
        format!("{id}  {token}{session} asks for {tool}"),
        format!("  {}", preview.summary),
    ];
    // A diff tells all of a file change. For the rest, the arguments are what will run.
    let only_writes = approval
        .effects
        .iter()
        .all(|effect| matches!(effect, Effect::Write { .. }));
    if preview.diff.is_none() && !only_writes {
        lines.push(format!("  {}", approval.arguments));
    }
    for warning in &preview.warnings {
        lines.push(format!("  ! {warning}"));
    }
    lines
        .iter()
        .map(|line| text::visible_line(line) + "\n")
        .collect()
}

fn in_full(approval: &PendingApproval) -> String {
    describe(approval) + approval.preview.diff.as_deref().unwrap_or_default()
}

pub(super) async fn list(remote: &Remote) -> Result {
    let list = pending(&remote.operator()?).await?;
    remote.show(&list, |list| match &list.approvals[..] {
        [] => "No call is waiting.".to_owned(),
        approvals => approvals.iter().map(in_full).collect::<Vec<_>>().join("\n"),
    })
}

#[derive(clap::Args)]
pub(super) struct ApproveArgs {
    id: String,
    /// Make the grant that is suggested for it, which holds for its conversation
    #[arg(long)]
    always: bool,
    /// For a command's host: allow it to this token from now on
    #[arg(long, conflicts_with = "always")]
    lasting: bool,
}

pub(super) async fn approve(remote: &Remote, args: ApproveArgs) -> Result {
    let id = &args.id;
    if !args.always && !args.lasting {
        return approve_once(remote, id).await;
    }
    let waiting = pending(&remote.operator()?).await?.approvals;
    let approval = waiting.into_iter().find(|approval| approval.id == *id);
    let approval = approval.ok_or_else(|| format!("nothing waits under {id}"))?;
    let rule = if args.lasting {
        approval.lasting_grant.ok_or(
            "--lasting is for a command's host. For a call, use \"toolbooth grant --lasting\"",
        )?
    } else {
        approval.suggested_grant.ok_or(
            "no grant is suggested for this call. Approve it once, or use \"toolbooth grant\"",
        )?
    };
    grants::make(remote, &rule).await
}

async fn approve_once(remote: &Remote, id: &str) -> Result {
    let decided: Decided = remote
        .operator()?
        .post(&["v1", "approvals", id, "approve"], &json!({}))
        .await?;
    remote.show(&decided, |decided| match &decided.host {
        Some(host) => format!(
            "Allowed {host} for one run of that command.\n{}",
            decided.note
        ),
        None => format!("Approved one {} call.\n{}", decided.tool, decided.note),
    })
}

pub(super) async fn deny(remote: &Remote, id: &str, reason: Option<String>) -> Result {
    let decided: Decided = remote
        .operator()?
        .post(&["v1", "approvals", id, "deny"], &Denial { reason })
        .await?;
    remote.show(&decided, |decided| match &decided.host {
        Some(host) => format!("Denied {host}."),
        None => format!("Denied the {} call.", decided.tool),
    })
}

#[derive(PartialEq, Eq)]
pub(super) enum Answer {
    Decided,
    Skipped,
}

/// Shows the approval to the person, and sends their decision to the daemon.
pub(super) async fn decide(
    prompt: &Prompt,
    daemon: &DaemonClient,
    approval: &PendingApproval,
) -> Result<Answer> {
    let diff = approval.preview.diff.as_deref().unwrap_or_default();
    eprint!(
        "\n{}{}",
        describe(approval),
        output::coloured_diff(diff, true)
    );
    let mut always = "";
    if let Some(covers) = &approval.suggested_grant_covers {
        eprintln!("  Always allow: {}", text::visible_line(covers));
        always = "[a] always allow, ";
    }
    let mut lasting = "";
    if let Some(covers) = &approval.lasting_grant_covers {
        eprintln!("  Allow from now on: {}", text::visible_line(covers));
        lasting = "[l] allow from now on, ";
    }
    let question = format!("[y] approve once, {always}{lasting}[n] deny, [s] skip:");
    let sent: crate::contract::Result<Value> = loop {
        match prompt.ask(&question).await?.to_lowercase().as_str() {
            "y" | "yes" => {
                let route = ["v1", "approvals", &approval.id, "approve"];
                break daemon.post(&route, &json!({})).await;
            }
            "a" if approval.suggested_grant.is_some() => {
                break daemon
                    .post(&["v1", "grants"], &approval.suggested_grant)
                    .await;
            }
            "l" if approval.lasting_grant.is_some() => {
                break daemon
                    .post(&["v1", "grants"], &approval.lasting_grant)
                    .await;
            }
            "n" | "no" => {
                let reason = Some(prompt.ask("A reason for the agent, or none:").await?);
                let route = ["v1", "approvals", &approval.id, "deny"];
                break daemon.post(&route, &Denial { reason }).await;
            }
            "s" => return Ok(Answer::Skipped),
            _ => {}
        }
    };
    match sent {
        Ok(reply) => eprintln!("{}", reply["note"].as_str().unwrap_or("Done.")),
        // The call may have been decided elsewhere meanwhile, which is no reason to stop.
        Err(error) => eprintln!("{}", text::visible_line(&error.detail)),
    }
    Ok(Answer::Decided)
}

pub(super) async fn watch(remote: &Remote) -> Result {
    let mut daemon = remote.operator()?;
    let mut events = daemon.events().await?;
    let mut seen = HashSet::new();
    let prompt = if remote.json {
        None
    } else {
        Prompt::if_on_terminal()
    };
    eprintln!("Watching. Calls that need approval are held while this runs.");
    loop {
        let waiting = pending(&daemon)
            .await
            .map(|list| list.approvals)
            .unwrap_or_default();
        seen.retain(|id| waiting.iter().any(|approval| approval.id == *id));
        let unseen = waiting.iter().find(|approval| !seen.contains(&approval.id));
        if let Some(approval) = unseen {
            seen.insert(approval.id.clone());
            if let Some(prompt) = &prompt {
                decide(prompt, &daemon, approval).await?;
            } else {
                remote.show(approval, in_full)?;
            }
            continue;
        }
        let mut requests = events.by_ref().filter(|event| {
            std::future::ready(event.name == "approval_requested" || event.name == "lagged")
        });
        if requests.next().await.is_none() {
            (daemon, events) = remote.reconnect().await?;
        }
    }
}
