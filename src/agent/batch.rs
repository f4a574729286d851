//! Running the calls of one model message: reads side by side, and changes in their order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{join_all, ready};
use tokio_util::sync::CancellationToken;

use super::formats::ToolCall;
use crate::contract::{ErrorCode, ToolContext};
use crate::registry::{CallRequest, Form, Patience, Registry, Reply};

pub(crate) const MAX_CALLS: usize = 128;

/// A call that waits leaves this much of the batch's time to those after it.
const TIME_FOR_THE_REST: Duration = Duration::from_secs(2);

pub(crate) struct Batch<'a> {
    pub registry: &'a Arc<Registry>,
    pub context: Arc<ToolContext>,
    /// For the whole batch.
    pub patience: Patience,
    pub idempotency_key: Option<String>,
    pub via: &'static str,
    pub cancel: CancellationToken,
}

impl Batch<'_> {
    pub(super) fn is_read(&self, call: &ToolCall) -> bool {
        self.registry
            .tools
            .get(&call.name)
            .is_ok_and(|tool| tool.is_read_only())
    }

    /// Every call gets a reply, in the order given.
    pub(crate) async fn run(&self, calls: Vec<ToolCall>) -> Vec<(ToolCall, Reply)> {
        let started = Instant::now();
        let is_read = |call: &ToolCall| self.is_read(call);
        let groups = calls
            .chunk_by(|a, b| is_read(a) && is_read(b))
            .flat_map(|group| group.chunks(self.registry.batch_width()));
        let mut replies = Vec::<Reply>::with_capacity(calls.len());
        // Once the time is up, or a change is still running, no later call is started.
        let mut is_behind = false;
        for group in groups {
            let left = self.patience.wait.saturating_sub(started.elapsed());
            let is_last = replies.len() + group.len() == calls.len();
            let wait = if is_last {
                left
            } else {
                left.saturating_sub(TIME_FOR_THE_REST).max(left / 2)
            };
            is_behind |= started.elapsed() > self.patience.wait.max(TIME_FOR_THE_REST);
            let requests = group
                .iter()
                .zip(replies.len()..)
                .map(|(call, index)| self.request(call, index, wait, is_behind));
            let answered = join_all(requests.map(|request| self.registry.call(request))).await;
            is_behind |= !is_read(&group[0]) && answered.iter().any(Reply::goes_on);
            replies.extend(answered);
        }
        calls.into_iter().zip(replies).collect()
    }

    fn request(
        &self,
        call: &ToolCall,
        index: usize,
        wait: Duration,
        is_behind: bool,
    ) -> CallRequest {
        let arguments = if is_behind {
            Err(ErrorCode::Timeout.with(
                "This call was not started, because an earlier one took the time. Send it again.",
            ))
        } else {
            Ok(call.arguments.clone())
        };
        CallRequest {
            form: Form::Json,
            context: Arc::clone(&self.context),
            tool: call.name.clone(),
            arguments: ready(arguments).boxed(),
            via: self.via,
            patience: Patience {
                wait,
                ..self.patience
            },
            // A header cannot hold a line break, so this is no other call's key.
            idempotency_key: self
                .idempotency_key
                .as_ref()
                .map(|key| format!("{key}\n{index}")),
            cancel: self.cancel.child_token(),
            progress: None,
        }
    }
}
