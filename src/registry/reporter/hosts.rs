//! Deciding which hosts a running command may connect to.
//!
//! A grant is looked up for each connection. An approval holds for one run of the command that it
//! names. It renews those that the asking run has spent, or a command with n hosts would take 2ⁿ
//! runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use blake3::Hash;
use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::json;

use super::Reporter;
use crate::contract::{
    ApprovalStatus, AskingCommand, Effect, HostApproval, HostVerdict, Intent, Origin, Preview,
    ToolContext, ToolForm, json, text,
};
use crate::policy::{ApprovalRequest, Decision, Filed, Ticket, Unasked};
use crate::registry::{DecidedBy, Registry};

/// For each token. A person does not get through more, and calls need room to wait too.
const MAX_WAITING_HOSTS: usize = 32;
/// A refusal comes this long before the reply is due, so that the command can fail within its call.
const FAILING_TIME: Duration = Duration::from_millis(1500);

/// What one command has asked for, by host.
#[derive(Default)]
pub(in crate::registry) struct AskedHosts(Mutex<BTreeMap<String, Asked>>);

struct Asked {
    ticket: Arc<Ticket>,
    /// All tries to connect to the host share one wait.
    held_until: Instant,
}

/// A host whose approval this run of the command has used.
struct Spent<'a> {
    host: &'a str,
    ticket: &'a Arc<Ticket>,
}

fn intent_of(host: &str, command: &AskingCommand, origin: Origin) -> Intent {
    let line = text::shortened(&command.line, 2000);
    let mut summary = if origin == Origin::OpenWebuiPage {
        format!("Connect to {host}, for the user's own shell in Open WebUI")
    } else {
        format!("Connect to {host}, for the command {line}")
    };
    if let Some(input) = &command.input {
        summary += &format!(", with the input {input}");
    }
    Intent {
        effects: vec![Effect::Network {
            host: host.to_owned(),
            method: None,
        }],
        preview: Preview {
            summary,
            diff: None,
            warnings: vec![
                "An allowed host can be sent anything that the agent has read.".to_owned(),
            ],
        },
        is_connection: true,
        ..Intent::default()
    }
}

impl Reporter {
    pub(super) fn verdict_on(&self, host: &str, command: &AskingCommand) -> HostVerdict {
        let registry = &self.registry;
        let intent = intent_of(host, command, self.context.origin);
        let mut asked_hosts = self.asked_hosts.0.lock();
        loop {
            if let Some(verdict) = self.granted(host, command, &intent) {
                return verdict;
            }
            let Some(Asked { ticket, held_until }) = asked_hosts.get(host) else {
                let spent = self.spent_among(&asked_hosts);
                let ticket = self
                    .known_ticket(host, command, &spent)
                    .or_else(|| self.ask(host, command, &intent, &spent));
                let Some(ticket) = ticket else {
                    return HostVerdict::NotAsked;
                };
                let held_until = self.end_of_hold();
                asked_hosts.insert(host.to_owned(), Asked { ticket, held_until });
                continue;
            };
            let approval_id = ticket.id.clone();
            if ticket.decision() == Decision::Approved {
                ticket.spend(self.call_id);
            }
            let decision = ticket.decision();
            if decision != Decision::Pending {
                registry.approvals.close(ticket);
            }
            match decision {
                Decision::Pending => return self.pending(ticket, *held_until),
                Decision::Used(call) if call == self.call_id => {
                    return HostVerdict::Allowed {
                        decided_by: DecidedBy::Approval(&approval_id).render().into_owned(),
                        withdrawn: std::future::pending().boxed(),
                    };
                }
                Decision::Denied(reason) => {
                    return HostVerdict::Denied {
                        approval_id,
                        reason,
                    };
                }
                // The ticket was approved just now, so the host is judged again.
                Decision::Approved => {}
                Decision::Granted | Decision::Used(_) | Decision::Lapsed => {
                    asked_hosts.remove(host);
                }
            }
        }
    }

    fn granted(&self, host: &str, command: &AskingCommand, intent: &Intent) -> Option<HostVerdict> {
        let registry = &self.registry;
        let rule = Unasked::for_connection(&registry.grants, &self.context, &self.tool, intent)?;
        // An approval of this very host must not be left over for when the grant is gone.
        if let Some(open) = registry.approvals.open_for(&self.key_of(host, command)) {
            registry.withdraw(&open);
        }
        let withdrawn = Arc::clone(registry).no_longer_granted(
            Arc::clone(&self.context),
            self.tool.clone(),
            intent.clone(),
        );
        Some(HostVerdict::Allowed {
            decided_by: DecidedBy::Rule(&rule).render().into_owned(),
            withdrawn: withdrawn.boxed(),
        })
    }

    fn pending(&self, ticket: &Arc<Ticket>, held_until: Instant) -> HostVerdict {
        let may_be_answered = self.patience.is_explicit || self.registry.events.is_watched();
        let is_held = may_be_answered && Instant::now() < held_until;
        let awaited = Arc::clone(ticket);
        let hold = async move {
            drop(tokio::time::timeout_at(held_until.into(), awaited.decided()).await);
        };
        HostVerdict::Pending {
            approval: Arc::<Ticket>::clone(ticket),
            hold: is_held.then(|| hold.boxed()),
        }
    }

    fn end_of_hold(&self) -> Instant {
        let now = Instant::now();
        let wait = self.patience.wait;
        let within_call = self.started + wait.saturating_sub(FAILING_TIME);
        if within_call > now + wait / 2 {
            within_call
        } else {
            now + wait
        }
    }

    /// Equal for the same command of the same conversation, so that a second run finds the
    /// approval.
    fn key_of(&self, host: &str, command: &AskingCommand) -> Hash {
        let context = &self.context;
        let caller = (
            context.token.identity(),
            &context.session,
            context.origin,
            &self.tool,
        );
        json::hash(&(caller, host, command.hash.as_bytes()))
    }

    /// The hosts that this run may reach by an approval.
    fn spent_among<'a>(&self, asked_hosts: &'a BTreeMap<String, Asked>) -> Vec<Spent<'a>> {
        asked_hosts
            .iter()
            .filter(|(_, asked)| asked.ticket.decision() == Decision::Used(self.call_id))
            .map(|(host, asked)| Spent {
                host,
                ticket: &asked.ticket,
            })
            .collect()
    }

    fn known_ticket(
        &self,
        host: &str,
        command: &AskingCommand,
        spent: &[Spent<'_>],
    ) -> Option<Arc<Ticket>> {
        let approvals = &self.registry.approvals;
        let key = self.key_of(host, command);
        if let Some(open) = approvals.open_for(&key) {
            return Some(open);
        }
        for Spent { ticket, .. } in spent {
            if ticket.request.call_key == key || ticket.request.renewed_keys.contains(&key) {
                return Some(Arc::clone(ticket));
            }
        }
        approvals.approved_renewal_of(&key)
    }

    /// `None` if too much waits already.
    fn ask(
        &self,
        host: &str,
        command: &AskingCommand,
        intent: &Intent,
        spent: &[Spent<'_>],
    ) -> Option<Arc<Ticket>> {
        let approvals = &self.registry.approvals;
        let is_tokens_host = |ticket: &Arc<Ticket>| {
            ticket.request.intent.is_connection
                && Arc::ptr_eq(&ticket.request.context.token, &self.context.token)
        };
        let waiting = approvals
            .pending()
            .into_iter()
            .filter(is_tokens_host)
            .count();
        if waiting >= MAX_WAITING_HOSTS {
            return None;
        }
        let mut intent = intent.clone();
        if !spent.is_empty() {
            let hosts: Vec<_> = spent.iter().map(|spent| spent.host).collect();
            let warning = format!(
                "If the command has to run again, approving once also renews your approval of {}.",
                hosts.join(", ")
            );
            intent
                .preview
                .warnings
                .push(self.registry.secrets.mask(&warning).into_owned());
        }
        let mut arguments = json!({"host": host, "command": command.line});
        if let Some(input) = &command.input {
            arguments["input"] = input.as_str().into();
        }
        let approval = ApprovalRequest {
            form: ToolForm::Plain,
            context: Arc::clone(&self.context),
            tool: self.tool.clone(),
            arguments: Arc::new(arguments),
            call_key: self.key_of(host, command),
            renewed_keys: spent
                .iter()
                .map(|spent| self.key_of(spent.host, command))
                .collect(),
            intent,
            lacks_room: false,
        };
        let Filed { ticket, is_new } = approvals.request(approval).ok()?;
        if is_new {
            self.registry.announce_request(&ticket);
        }
        Some(ticket)
    }
}

impl HostApproval for Ticket {
    fn id(&self) -> &str {
        &self.id
    }

    fn url(&self) -> &str {
        &self.url
    }

    fn status(&self) -> ApprovalStatus {
        match self.decision() {
            Decision::Pending => ApprovalStatus::Pending,
            Decision::Approved | Decision::Granted | Decision::Used(_) => ApprovalStatus::Approved,
            Decision::Denied(reason) => ApprovalStatus::Denied(reason),
            Decision::Lapsed => ApprovalStatus::Lapsed,
        }
    }
}

impl Registry {
    async fn no_longer_granted(
        self: Arc<Self>,
        context: Arc<ToolContext>,
        tool: String,
        intent: Intent,
    ) {
        let mut revocations = self.grants.revocations();
        while let Some(Unasked::Grant(grant)) =
            Unasked::for_connection(&self.grants, &context, &tool, &intent)
        {
            let lifetime = grant.expires().map_or(Duration::MAX, |end| end.remaining());
            drop(tokio::time::timeout(lifetime, revocations.changed()).await);
        }
    }
}
