//! Calls whose work outlasted their reply, and the late results that `resume_call` fetches.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Reply;
use crate::contract::{CallId, Token};

/// How long a late result waits to be fetched.
const KEPT_FOR: Duration = Duration::from_secs(600);

/// Calls whose caller was told that the work goes on.
#[derive(Default)]
pub(super) struct Overdue(Mutex<HashMap<CallId, OverdueCall>>);

struct OverdueCall {
    owner: Arc<Token>,
    /// `None` while the call runs.
    result: watch::Sender<Option<LateResult>>,
}

struct LateResult {
    reply: Reply,
    ended: Instant,
}

impl Overdue {
    pub(super) fn add(&self, id: CallId, owner: Arc<Token>) {
        let result = watch::Sender::default();
        self.0.lock().insert(id, OverdueCall { owner, result });
    }

    pub(super) fn finish(&self, reply: Reply) {
        if let Some(call) = self.0.lock().get(&reply.call_id) {
            let ended = Instant::now();
            call.result.send_replace(Some(LateResult { reply, ended }));
        }
    }

    /// `None` unless `token` has an overdue call of this id. The future waits for the call to end.
    pub(super) fn late_reply(
        &self,
        id: CallId,
        token: &Arc<Token>,
    ) -> Option<impl Future<Output = Option<Reply>> + use<>> {
        let calls = self.0.lock();
        let call = calls.get(&id)?;
        if !Arc::ptr_eq(&call.owner, token) {
            return None;
        }
        let mut result = call.result.subscribe();
        Some(async move {
            let late = result.wait_for(Option::is_some).await.ok()?;
            late.as_ref().map(|late| late.reply.clone())
        })
    }

    pub(super) fn sweep(&self) {
        self.0
            .lock()
            .retain(|_, call| match &*call.result.borrow() {
                Some(late) => late.ended.elapsed() < KEPT_FOR,
                None => true,
            });
    }
}
