//! The hosts that a running command connects to: whether it may, and what it did there.

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::CommandEffect;

/// A command's wish to connect.
pub(crate) struct HostRequest<'a> {
    /// As `name:port`.
    pub host: &'a str,
    /// The command as it was typed.
    pub line: &'a str,
    pub command: &'a CommandEffect,
}

pub(crate) enum HostVerdict {
    Allowed {
        /// The grant or approval, as a record names it.
        decided_by: String,
        /// Resolves when the host is no longer allowed.
        withdrawn: BoxFuture<'static, ()>,
    },
    Pending {
        approval_id: String,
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
