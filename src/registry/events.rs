//! The bus on which the life of each call is published.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Serialize;
use serde_json::Value;
use tokio::sync::broadcast;

use crate::contract::Token;

/// How far a listener may fall behind before it misses events. Calls never wait for it.
const BACKLOG: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EventKind {
    ToolCallStarted,
    ToolCallProgress,
    ToolCallFinished,
    ToolCallError,
    ApprovalRequested,
    ApprovalResolved,
    JobEnded,
    PolicyChanged,
    AccessChanged,
}

impl std::fmt::Display for EventKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug)]
pub(crate) struct Event {
    pub kind: EventKind,
    /// Whose call it is.
    pub token: Arc<Token>,
    /// Masked and bounded JSON.
    pub data: String,
}

pub(crate) struct EventBus {
    events: broadcast::Sender<Arc<Event>>,
    /// Requests for approval once more, so that a notifier does not make every call pay for its
    /// events.
    requests: broadcast::Sender<Arc<Event>>,
    watchers: Arc<AtomicUsize>,
}

/// While one exists, calls that need approval are held.
pub(crate) struct Watching(Arc<AtomicUsize>);

impl Drop for Watching {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Default for EventBus {
    fn default() -> Self {
        Self {
            events: broadcast::Sender::new(BACKLOG),
            requests: broadcast::Sender::new(BACKLOG),
            watchers: Arc::default(),
        }
    }
}

impl EventBus {
    pub(crate) fn subscribe(&self) -> broadcast::Receiver<Arc<Event>> {
        self.events.subscribe()
    }

    pub(crate) fn subscribe_to_requests(&self) -> broadcast::Receiver<Arc<Event>> {
        self.requests.subscribe()
    }

    /// Declares that an operator will learn of approvals as they are requested.
    pub(crate) fn watch(&self) -> Watching {
        self.watchers.fetch_add(1, Ordering::Relaxed);
        Watching(Arc::clone(&self.watchers))
    }

    pub(super) fn is_watched(&self) -> bool {
        self.watchers.load(Ordering::Relaxed) > 0
    }

    /// `data` is built only if someone listens.
    pub(super) fn publish(
        &self,
        kind: EventKind,
        token: &Arc<Token>,
        data: impl FnOnce() -> Value,
    ) {
        let is_request = kind == EventKind::ApprovalRequested;
        if is_request || self.events.receiver_count() > 0 {
            let mut data = data();
            data["type"] = kind.to_string().into();
            let event = Arc::new(Event {
                kind,
                token: Arc::clone(token),
                data: data.to_string(),
            });
            if is_request {
                drop(self.requests.send(Arc::clone(&event)));
            }
            drop(self.events.send(event));
        }
    }
}
