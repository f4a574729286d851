//! One call, as its tool sees it.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{
    AskingCommand, CallId, CommandEnd, HostRecord, HostVerdict, JobEnd, NetChange, Permission,
    Result, ToolContext,
};

/// A report from a running tool.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Progress {
    pub message: String,
    /// `stdout` or `stderr`, when the message is a command's output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<&'static str>,
}

/// Where a call's reports go. The registry implements it, so that tools hold no event or audit
/// code.
pub(crate) trait Observer: Send + Sync {
    fn progress(&self, progress: Progress);
    /// Whether the call may go on to a `host:port` that its plan did not name. A grant for certain
    /// hosts says no.
    fn may_contact(&self, host: &str) -> bool;
    /// Whether a command may connect to a `host:port` now. The operator is asked if need be.
    fn judge_host(&self, host: &str, command: &AskingCommand) -> HostVerdict;
    /// The record is queued at once, and the future resolves when it is durable.
    fn record_hosts(&self, hosts: Vec<HostRecord>) -> BoxFuture<'static, Result<()>>;
    /// Whether the call may change a file that its plan did not name. A grant for certain paths
    /// says no.
    fn may_write(&self, path: &str, can_be_undone: bool) -> bool;
    /// Masks what a reply would.
    fn hide_secrets_in(&self, text: &mut String);

    /// Whether a reply would mask some of this text.
    fn hides_part_of(&self, text: &str) -> bool {
        let mut shown = text.to_owned();
        self.hide_secrets_in(&mut shown);
        shown != text
    }

    /// For the call's own record, if its command ends before the reply.
    fn command_ended(&self, end: CommandEnd);
    /// Records the end of a command that outlived the call's reply.
    fn job_ended(&self, end: JobEnd);
    /// Records what a command has changed, once it has ended.
    fn files_changed(&self, change: &NetChange) -> BoxFuture<'static, ()>;
}

/// What a tool knows of the call that it serves. Cheap to clone.
#[derive(Clone)]
pub struct Call {
    pub(crate) id: CallId,
    pub(crate) context: Arc<ToolContext>,
    pub(crate) deadline: Instant,
    pub(crate) reply_cap: usize,
    /// What both the token and the settings allow.
    pub(crate) permissions: Arc<[Permission]>,
    /// Only auto mode let it through, so it must destroy nothing that the journal cannot keep.
    pub(crate) is_by_auto_mode: bool,
    pub(crate) cancel: CancellationToken,
    /// Cancelled when the operator pauses or the daemon stops. Work that outlives the call must
    /// heed it.
    pub(crate) halt: CancellationToken,
    pub(crate) observer: Arc<dyn Observer>,
}

impl Call {
    /// The call's id in replies, events and the log.
    pub fn id(&self) -> CallId {
        self.id
    }

    /// The caller.
    pub fn context(&self) -> &ToolContext {
        &self.context
    }

    /// When the caller must have a reply. A tool that can give a partial result should give it by
    /// then.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// How many bytes of JSON the bulk of the output may take. A larger reply is cut.
    pub fn output_budget(&self) -> usize {
        // The rest is room for paths, cursors and notes.
        self.reply_cap - (self.reply_cap / 2).min(2048)
    }

    /// Whether the result is no longer wanted.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Tells those who follow the call how it is going.
    pub fn progress(&self, message: impl Into<String>) {
        self.observer.progress(Progress {
            message: message.into(),
            stream: None,
        });
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("id", &self.id)
            .field("context", &self.context)
            .finish_non_exhaustive()
    }
}
