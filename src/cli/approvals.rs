//! `toolbooth approvals`, `approve` and `deny`

use std::collections::HashSet;
use std::io::IsTerminal;

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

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
    if preview.diff.is_none()
        && !approval
            .effects
            .iter()
            .all(|effect| matches!(effect, Effect::Write { .. }))
    {
        lines.push(format!("  {}", approval.arguments));
    }
    lines.extend(
        preview
            .warnings
            .iter()
            .map(|warning| format!("  ! {warning}")),
    );
    lines
        .iter()
        .map(|line| text::visible_line(line) + "\n")
        .collect()
}

fn in_full(approval: &PendingApproval) -> String {
    describe(approval) + approval.preview.diff.as_deref().unwrap_or_default()
}

pub(super) async fn list(remote: &Remote) -> Result {
    remote.show(&pending(&remote.operator()?).await?, |list| {
        match &list.approvals[..] {
            [] => "No call is waiting.".to_owned(),
            approvals => approvals.iter().map(in_full).collect::<Vec<_>>().join("\n"),
        }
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

/// The person at the terminal.
pub(super) struct Decider(());

impl Decider {
    pub(super) fn if_on_terminal() -> Option<Self> {
        (std::io::stdin().is_terminal() && std::io::stderr().is_terminal()).then_some(Self(()))
    }

    pub(super) async fn ask(&self, question: &str) -> Result<String> {
        // What was typed before the question is no answer to it.
        rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush)?;

        eprint!("{question} ");
        Ok(BufReader::new(tokio::io::stdin())
            .lines()
            .next_line()
            .await?
            .ok_or("the input was closed")?
            .trim()
            .to_owned())
    }

    /// Says whether a decision was made.
    pub(super) async fn decide(
        &self,
        daemon: &DaemonClient,
        approval: &PendingApproval,
    ) -> Result<bool> {
        eprint!(
            "\n{}{}",
            describe(approval),
            output::coloured_diff(approval.preview.diff.as_deref().unwrap_or_default(), true)
        );
        let suggested = approval.suggested_grant.as_ref();
        let mut always = "";
        if let Some(covers) = &approval.suggested_grant_covers {
            eprintln!("  Always allow: {}", text::visible_line(covers));
            always = "[a] always allow, ";
        }
        let mut lastingly = "";
        if let Some(covers) = &approval.lasting_grant_covers {
            eprintln!("  Allow from now on: {}", text::visible_line(covers));
            lastingly = "[l] allow from now on, ";
        }
        let question = format!("[y] approve once, {always}{lastingly}[n] deny, [s] skip:");
        let sent: crate::contract::Result<Value> = loop {
            break match (
                self.ask(&question).await?.to_lowercase().as_str(),
                suggested,
            ) {
                ("y" | "yes", _) => {
                    daemon
                        .post(&["v1", "approvals", &approval.id, "approve"], &json!({}))
                        .await
                }
                ("a", Some(rule)) => daemon.post(&["v1", "grants"], rule).await,
                ("l", _) if approval.lasting_grant.is_some() => {
                    daemon
                        .post(&["v1", "grants"], &approval.lasting_grant)
                        .await
                }
                ("n" | "no", _) => {
                    let reason = Some(self.ask("A reason for the agent, or none:").await?);
                    daemon
                        .post(
                            &["v1", "approvals", &approval.id, "deny"],
                            &Denial { reason },
                        )
                        .await
                }
                ("s", _) => return Ok(false),
                _ => continue,
            };
        };
        // It may have been decided elsewhere meanwhile.
        eprintln!(
            "{}",
            sent.map_or_else(
                |error| text::visible_line(&error.detail),
                |reply| reply["note"].as_str().unwrap_or("Done.").to_owned()
            )
        );
        Ok(true)
    }
}

pub(super) async fn watch(remote: &Remote) -> Result {
    let mut daemon = remote.operator()?;
    let (mut events, mut seen) = (daemon.events().await?, HashSet::new());
    let decider = Decider::if_on_terminal().filter(|_| !remote.json);
    eprintln!("Watching. Calls that need approval are held while this runs.");
    loop {
        let waiting = pending(&daemon)
            .await
            .map(|list| list.approvals)
            .unwrap_or_default();
        seen.retain(|id| waiting.iter().any(|approval| approval.id == *id));
        if let Some(approval) = waiting
            .iter()
            .find(|approval| seen.insert(approval.id.clone()))
        {
            match &decider {
                Some(decider) => drop(decider.decide(&daemon, approval).await?),
                None => remote.show(approval, in_full)?,
            }
            continue;
        }
        let mut requests = events.by_ref().filter(|(name, _)| {
            std::future::ready(name == "approval_requested" || name == "lagged")
        });
        if requests.next().await.is_none() {
            (daemon, events) = remote.reconnect().await?;
        }
    }
}
