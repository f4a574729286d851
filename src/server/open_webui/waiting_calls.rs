//! The model's calls that wait for an approval: of the call itself, or of a host that its command
//! tried.
//!
//! The person may browse meanwhile. Sent again, such a call is meant for the folder that it was
//! first sent in.

use blake3::Hash;
use parking_lot::Mutex;

use super::recent::Recent;
use crate::contract::CallId;
use crate::server::App;

/// The waiting calls of one chat.
#[derive(Default)]
pub(super) struct WaitingCalls(Mutex<Recent<WaitingCall>>);

#[derive(Clone)]
pub(super) struct ModelCall {
    /// The hash of the tool's name and the arguments.
    pub hash: Hash,
    /// The folder that the call was first sent in.
    pub working_directory: Option<String>,
}

#[derive(Clone)]
struct WaitingCall {
    call: ModelCall,
    awaited: Awaited,
}

#[derive(Clone, PartialEq, Eq)]
enum Awaited {
    Approval(String),
    /// The hosts of the command that this call started. A job may ask for one long after its reply.
    Hosts(CallId),
}

impl WaitingCalls {
    /// The call that one with this hash repeats, unless its approval is used up or has lapsed.
    pub(super) fn repeated_by(&self, app: &App, hash: Hash) -> Option<ModelCall> {
        let WaitingCall { call, awaited } = self.0.lock().get(hash)?.clone();
        let approval_ids = match awaited {
            Awaited::Approval(id) => vec![id],
            // A command needs no approval to run again, so only a host that was allowed counts.
            Awaited::Hosts(call_id) => app.runner.dock.started_by(call_id)?.hosts_allowed_late(),
        };
        let is_unused = approval_ids.iter().any(|id| app.registry.is_open(id));
        is_unused.then_some(call)
    }

    pub(super) fn waiting_for(&self, approval_id: &str) -> Option<ModelCall> {
        let awaited = Awaited::Approval(approval_id.to_owned());
        let calls = self.0.lock();
        let waiting = calls.values().find(|waiting| waiting.awaited == awaited)?;
        Some(waiting.call.clone())
    }

    pub(super) fn note_asked(&self, call: ModelCall, approval_id: &str) {
        self.add(call, Awaited::Approval(approval_id.to_owned()));
    }

    pub(super) fn note_run(&self, app: &App, call: ModelCall, call_id: CallId) {
        let command = app.runner.dock.started_by(call_id);
        if command.is_some_and(|command| command.may_lack_host()) {
            self.add(call, Awaited::Hosts(call_id));
        } else {
            self.0.lock().remove(call.hash);
        }
    }

    fn add(&self, call: ModelCall, awaited: Awaited) {
        let hash = call.hash;
        self.0.lock().insert(hash, WaitingCall { call, awaited });
    }
}
