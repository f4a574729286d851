//! How a command ended, for its record.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// All is absent for a call that ran no command, and while the command runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct CommandEnd {
    /// Of the call's command, unless that still runs or was stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Its command was stopped at its time limit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
    /// Its command was killed for passing another limit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub killed: bool,
    /// Its command's output, or the first and the last 2 KB of it. Only in the reply for one call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<String>,
    /// Like `stdout`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
}

impl CommandEnd {
    pub(crate) fn is_failure(&self) -> bool {
        self.timed_out || self.killed || self.exit_code.is_some_and(|code| code != 0)
    }
}

/// The end of a command that outlived its call.
pub(crate) struct JobEnd {
    pub job_id: String,
    pub duration_ms: u64,
    pub note: Option<String>,
    pub command: CommandEnd,
}
