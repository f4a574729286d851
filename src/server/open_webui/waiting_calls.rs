//! The model's calls that wait for an approval: of the call itself, or of a host that its command tried.
//!
//! The person may browse meanwhile. Sent again, such a call is meant for the folder that it was first sent in.

use std::collections::BTreeSet;
use std::sync::Arc;

use blake3::Hash;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::recent::Recent;
use crate::contract::ToolContext;
use crate::server::Problem;

/// Of one chat.
#[derive(Default)]
pub(super) struct WaitingCalls(Mutex<Recent<ModelCall>>);

#[derive(Clone)]
pub(super) struct ModelCall {
    /// Of its tool and its arguments.
    hash: Hash,
    /// As it was first sent.
    pub context: Arc<ToolContext>,
    /// Of the command that it started, which may still ask for hosts.
    call_id: Option<String>,
    approval_ids: BTreeSet<String>,
}

/// What is said of a command on `network: "hosts"`, by its own call or by a job tool.
#[derive(Deserialize)]
struct CommandOnHosts {
    call_id: String,
    running: bool,
    blocked_hosts: Vec<BlockedHost>,
}

#[derive(Deserialize)]
struct BlockedHost {
    approval_id: Option<String>,
}

impl ModelCall {
    pub(super) fn new(hash: Hash, context: Arc<ToolContext>) -> Self {
        Self {
            hash,
            context,
            call_id: None,
            approval_ids: BTreeSet::new(),
        }
    }
}

impl WaitingCalls {
    /// The call that this one repeats, unless its approvals are used up or have lapsed.
    pub(super) fn repeated_by(
        &self,
        hash: Hash,
        is_open: impl Fn(&str) -> bool,
    ) -> Option<ModelCall> {
        let call = self.0.lock().get(hash)?.clone();
        let still_waits = call.approval_ids.iter().any(|id| is_open(id));
        still_waits.then_some(call)
    }

    pub(super) fn waiting_for(&self, approval_id: &str) -> Option<ModelCall> {
        self.find(|call| call.approval_ids.contains(approval_id))
    }

    pub(super) fn note_refusal(&self, mut call: ModelCall, problem: &Problem) {
        if let Some(approval_id) = &problem.approval_id {
            call.approval_ids.insert(approval_id.clone());
            self.add(call);
        }
    }

    pub(super) fn note_output(&self, call: ModelCall, output: &Value) {
        let Ok(command) = CommandOnHosts::deserialize(output) else {
            return;
        };
        let hosts = command.blocked_hosts.into_iter();
        let approval_ids: BTreeSet<_> = hosts.filter_map(|host| host.approval_id).collect();
        if approval_ids.is_empty() && !command.running {
            return;
        }
        let call_id = Some(command.call_id);
        let starter = self.find(|call| call.call_id == call_id).unwrap_or(call);
        self.add(ModelCall {
            call_id,
            approval_ids,
            ..starter
        });
    }

    fn find(&self, matches: impl Fn(&ModelCall) -> bool) -> Option<ModelCall> {
        self.0.lock().values().find(|call| matches(call)).cloned()
    }

    fn add(&self, call: ModelCall) {
        self.0.lock().insert(call.hash, call);
    }
}
