//! The hosts that a running command connects to: whether it may, and what it did there.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CommandEffect, json, text};

/// A running command, as a request for one of its hosts names it.
pub(crate) struct AskingCommand {
    /// As it was typed.
    pub line: String,
    /// The start of its input, quoted. For `sh` or `python`, that is the program.
    pub input: Option<String>,
    /// Equal for runs of the same command on the same input.
    pub hash: blake3::Hash,
}

impl AskingCommand {
    pub(crate) fn new(line: &str, effect: &CommandEffect, input: Option<&str>) -> Self {
        Self {
            line: line.to_owned(),
            input: input.map(text::quoted),
            hash: json::hash(&(effect, input)),
        }
    }
}

pub(crate) enum HostVerdict {
    Allowed {
        /// The grant or approval, as a record names it.
        decided_by: String,
        /// Resolves when the host is no longer allowed.
        withdrawn: BoxFuture<'static, ()>,
    },
    Pending {
        approval: Arc<dyn HostApproval>,
        /// If the connection is held, this resolves when it should be judged again.
        hold: Option<BoxFuture<'static, ()>>,
    },
    Denied {
        approval_id: String,
        reason: Option<String>,
    },
    /// Too much of this token's waits for the operator already.
    NotAsked,
}

/// A request for a host, which the operator may decide after its connection was refused.
pub(crate) trait HostApproval: Send + Sync {
    fn id(&self) -> &str;
    fn url(&self) -> &str;
    fn status(&self) -> ApprovalStatus;
}

pub(crate) enum ApprovalStatus {
    Pending,
    Approved,
    /// With the operator's reason.
    Denied(Option<String>),
    Lapsed,
}

/// What a model is told of a host that the operator denied.
pub(crate) fn denied_host_note(host: &str, reason: Option<&str>) -> String {
    let mut note = format!("The operator denied {host}, so do without it.");
    if let Some(reason) = reason {
        note += &format!(" The reason given: {reason}");
    }
    note
}

/// A host that a command tried to reach.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct HostRecord {
    /// As `name:port`.
    pub host: String,
    /// At least one connection was let through.
    pub allowed: bool,
    /// The grant or approval that let it through, or what stopped it.
    pub decided_by: String,
    /// How many were made. This and the bytes are recorded when the command ends.
    pub connections: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}
