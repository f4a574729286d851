//! MCP's earlier revisions cancel a call by a notification, which comes in a request of its own.

use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use rmcp::model::{CancelledNotification, RequestId};
use tokio_util::sync::CancellationToken;

use crate::contract::ToolContext;

/// A body of this size or more is no notification, and is not parsed here.
const MAX_NOTIFICATION_BYTES: usize = 4096;

static RUNNING: LazyLock<Mutex<Vec<Weak<RunningCall>>>> = LazyLock::new(Mutex::default);

pub(super) struct RunningCall {
    context: Arc<ToolContext>,
    id: RequestId,
    pub cancel: CancellationToken,
}

impl RunningCall {
    /// A notification can cancel the call until the result is dropped.
    pub(super) fn register(context: Arc<ToolContext>, id: RequestId) -> Arc<Self> {
        let call = Arc::new(Self {
            context,
            id,
            cancel: CancellationToken::new(),
        });
        let mut running = RUNNING.lock();
        running.retain(|other| other.strong_count() > 0);
        running.push(Arc::downgrade(&call));
        call
    }
}

fn cancelled_id(body: &[u8]) -> Option<RequestId> {
    if body.len() >= MAX_NOTIFICATION_BYTES {
        return None;
    }
    let notification: CancelledNotification = serde_json::from_slice(body).ok()?;
    notification.params.request_id
}

/// rmcp drops notifications when it keeps no sessions, so a cancellation is read here.
pub(super) fn cancel_if_asked(caller: &ToolContext, body: &[u8]) {
    let Some(id) = cancelled_id(body) else {
        return;
    };
    let running: Vec<_> = RUNNING.lock().iter().filter_map(Weak::upgrade).collect();
    let mut meant = running.iter().filter(|call| {
        call.id == id
            && Arc::ptr_eq(&call.context.token, &caller.token)
            && call.context.session == caller.session
    });
    // Two clients with one token may use the same id, and then nothing tells whose call is meant.
    if let Some(call) = meant.next()
        && meant.next().is_none()
    {
        call.cancel.cancel();
    }
}
