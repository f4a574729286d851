//! What one command's proxy has seen, for its replies and its record.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::OnceCell;

use super::relay::ByteCounts;
use crate::contract::{ApprovalStatus, HostApproval, HostRecord, json};
use crate::upstream::web::DialError;

/// For each command, so that its record stays small.
pub(super) const MAX_HOSTS: usize = 1000;

/// Why a request was refused before its host was judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    TooManyConnections,
    TooManyHosts,
    HeadTooLarge,
    Malformed,
    NoCredential,
}

/// Why the latest connection to a host was not made, or was cut.
#[derive(Clone)]
pub(super) enum Obstacle {
    Pending(Arc<dyn HostApproval>),
    ApprovedLate {
        approval_id: String,
    },
    Lapsed {
        approval_id: String,
    },
    Denied {
        approval_id: String,
        reason: Option<String>,
    },
    NotAsked,
    Withdrawn,
    Private,
    Unrecorded,
    Unreachable(String),
    /// `web.proxy` is at fault.
    Proxy(String),
}

impl From<DialError> for Obstacle {
    fn from(error: DialError) -> Self {
        match error {
            DialError::Private => Self::Private,
            DialError::Unreachable(cause) => Self::Unreachable(cause),
            DialError::Proxy(cause) => Self::Proxy(cause),
        }
    }
}

impl Obstacle {
    fn approval_id(&self) -> Option<&str> {
        match self {
            Self::Pending(approval) => Some(approval.id()),
            Self::ApprovedLate { approval_id }
            | Self::Lapsed { approval_id }
            | Self::Denied { approval_id, .. } => Some(approval_id),
            _ => None,
        }
    }

    /// With what the operator has decided since the connection was refused.
    fn updated(self) -> Self {
        let Self::Pending(approval) = &self else {
            return self;
        };
        let approval_id = approval.id().to_owned();
        match approval.status() {
            ApprovalStatus::Pending => self,
            ApprovalStatus::Approved => Self::ApprovedLate { approval_id },
            ApprovalStatus::Denied(reason) => Self::Denied {
                approval_id,
                reason,
            },
            ApprovalStatus::Lapsed => Self::Lapsed { approval_id },
        }
    }

    /// The rule that refused the host, as a record names it. `None` if the host itself was allowed.
    pub(super) fn rule(&self) -> Option<String> {
        let rule = match self {
            Self::Pending(_)
            | Self::ApprovedLate { .. }
            | Self::Lapsed { .. }
            | Self::Denied { .. } => {
                format!("approval:{}", self.approval_id()?)
            }
            Self::NotAsked => "approval_limit".to_owned(),
            Self::Withdrawn => "grant_ended".to_owned(),
            Self::Private => "private_address".to_owned(),
            Self::Unrecorded => "audit_log".to_owned(),
            Self::Unreachable(_) | Self::Proxy(_) => return None,
        };
        Some(rule)
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::commands) struct BlockedHost {
    /// As `name:port`.
    host: String,
    /// Null if the operator was not asked.
    approval_id: Option<String>,
}

#[derive(Default)]
pub(super) struct Host {
    /// As `name:port`.
    pub name: String,
    pub bytes: ByteCounts,
    /// Set once the log says that the host was allowed.
    pub is_on_record: OnceCell<()>,
    state: Mutex<HostState>,
}

#[derive(Default)]
struct HostState {
    allowed: bool,
    decided_by: String,
    connections: u64,
    obstacle: Option<Obstacle>,
}

impl Host {
    pub(super) fn note_allowed(&self, decided_by: String) {
        let mut state = self.state.lock();
        state.allowed = true;
        state.decided_by = decided_by;
        state.obstacle = None;
    }

    pub(super) fn note_connection(&self) {
        self.state.lock().connections += 1;
    }

    /// Says whether the host's record has changed.
    /// A host that was reached stays on record as allowed.
    pub(super) fn note_obstacle(&self, obstacle: Obstacle) -> bool {
        let mut state = self.state.lock();
        let rule = obstacle.rule();
        state.obstacle = Some(obstacle);
        let Some(rule) = rule else {
            return false;
        };
        let was_reached = state.connections > 0;
        let is_already_refused = !state.allowed && rule == state.decided_by;
        if was_reached || is_already_refused {
            return false;
        }
        state.allowed = false;
        state.decided_by = rule;
        true
    }

    pub(super) fn record(&self) -> HostRecord {
        let state = self.state.lock();
        HostRecord {
            host: self.name.clone(),
            allowed: state.allowed,
            decided_by: state.decided_by.clone(),
            connections: state.connections,
            bytes_sent: self.bytes.sent.load(Ordering::Relaxed),
            bytes_received: self.bytes.received.load(Ordering::Relaxed),
        }
    }
}

#[derive(Default)]
pub(in crate::tools::commands) struct Traffic(Mutex<State>);

#[derive(Default)]
struct State {
    hosts: BTreeMap<String, Arc<Host>>,
    faults: BTreeSet<Fault>,
    has_logged_in: bool,
    /// The latest port of the private loopback that had no server, until it has one.
    closed_port: Option<u16>,
}

impl Traffic {
    pub(super) fn host(&self, name: String) -> Result<Arc<Host>, Fault> {
        let hosts = &mut self.0.lock().hosts;
        if hosts.len() >= MAX_HOSTS && !hosts.contains_key(&name) {
            return Err(Fault::TooManyHosts);
        }
        let new = |name: &String| {
            Arc::new(Host {
                name: name.clone(),
                ..Host::default()
            })
        };
        Ok(Arc::clone(hosts.entry(name).or_insert_with_key(new)))
    }

    pub(super) fn note_fault(&self, fault: Fault) {
        self.0.lock().faults.insert(fault);
    }

    pub(super) fn note_login(&self) {
        self.0.lock().has_logged_in = true;
    }

    pub(super) fn note_closed_port(&self, port: u16) {
        self.0.lock().closed_port = Some(port);
    }

    pub(super) fn note_open_port(&self, port: u16) {
        self.0.lock().closed_port.take_if(|closed| *closed == port);
    }

    pub(super) fn closed_port(&self) -> Option<u16> {
        self.0.lock().closed_port
    }

    /// git and others send their credential only once they have been refused without it.
    pub(super) fn faults(&self) -> Vec<Fault> {
        let state = self.0.lock();
        let stands = |fault: &Fault| *fault != Fault::NoCredential || !state.has_logged_in;
        state.faults.iter().copied().filter(stands).collect()
    }

    pub(super) fn obstacles(&self) -> Vec<(String, Obstacle)> {
        let state = self.0.lock();
        let of = |host: &Arc<Host>| {
            let obstacle = host.state.lock().obstacle.clone()?;
            Some((host.name.clone(), obstacle.updated()))
        };
        state.hosts.values().filter_map(of).collect()
    }

    pub(super) fn records(&self) -> Vec<HostRecord> {
        self.0
            .lock()
            .hosts
            .values()
            .map(|host| host.record())
            .collect()
    }

    /// The ids of approvals that were given after their connection had been refused.
    pub(crate) fn late_approvals(&self) -> Vec<String> {
        let late = |(_, obstacle)| match obstacle {
            Obstacle::ApprovedLate { approval_id } => Some(approval_id),
            _ => None,
        };
        self.obstacles().into_iter().filter_map(late).collect()
    }

    /// As many as fit in `budget` bytes of JSON, and at least one.
    /// Those that were asked for come first.
    pub(crate) fn blocked_hosts(&self, budget: usize) -> Vec<BlockedHost> {
        let mut obstacles = self.obstacles();
        obstacles.retain(|(_, obstacle)| obstacle.rule().is_some());
        obstacles.sort_by_key(|(_, obstacle)| obstacle.approval_id().is_none());
        let mut blocked = Vec::new();
        let mut bytes = 0;
        for (host, obstacle) in obstacles {
            let approval_id = obstacle.approval_id().map(str::to_owned);
            let entry = BlockedHost { host, approval_id };
            bytes += json::len(&entry);
            if bytes > budget && !blocked.is_empty() {
                break;
            }
            blocked.push(entry);
        }
        blocked
    }
}
