//! The records of the audit log. Their JSON is the stored form, so fields may be added but never changed.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::contract::{CallId, CommandEnd, Effect, HostRecord, Time};

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Record<'a> {
    /// A call that is about to act.
    Intent(&'a CallRecord),
    /// A call's result.
    Call(&'a CallRecord),
    /// The end of a command that outlived its call.
    JobEnd {
        call_id: CallId,
        token: &'a str,
        job: Value,
        #[serde(skip)]
        has_failed: bool,
    },
    /// The files that a command changed. It follows the call's record.
    Changes {
        call_id: CallId,
        token: &'a str,
        paths: &'a [String],
    },
    /// Hosts that a command tried to reach. A later entry for the same host replaces an earlier one.
    Hosts {
        call_id: CallId,
        token: &'a str,
        hosts: &'a [HostRecord],
    },
    /// A call's reply was given again, for its `Idempotency-Key`.
    Replay { call_id: CallId, token: &'a str },
    /// The end of an agent run, whose calls have records of their own.
    Run {
        token: &'a str,
        session: Option<&'a str>,
        iterations: u32,
        termination: &'a str,
    },
    /// Something that the operator did.
    Operator {
        by: &'a str,
        action: &'a str,
        details: Value,
    },
    /// A token was revoked because of what its OAuth client did.
    TokenRevoked { name: &'a str, reason: &'a str },
    /// Records up to number `through` were dropped. The next one is chained to `last_hash`.
    Pruned {
        through: i64,
        last_hash: String,
        reason: &'a str,
    },
    /// The log can be written again, after a time in which calls were refused because it could not.
    Recovered,
    /// Calls that the rate guard refused since `time`, besides the one recorded in full.
    Flood {
        token: &'a str,
        time: Time,
        refused: u64,
    },
}

/// One call. Secrets are masked, and a long value is stored as `{prefix, length, hash}`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct CallRecord {
    pub call_id: CallId,
    /// When the call arrived.
    pub time: Time,
    /// The name of the caller's token.
    pub token: String,
    pub username: Option<String>,
    pub session: Option<String>,
    pub tool: String,
    /// The door that it came through: `rest`, `mcp`, `batch`, `agent`, or for Open WebUI's terminal connection
    /// `open-webui` (the model) or `open-webui-page` (the person).
    pub via: String,
    pub arguments: Value,
    /// `ok`, an error code, `running` or `interrupted`.
    pub outcome: String,
    /// The rule, grant or approval that let the call run, or that stopped it.
    #[schema(value_type = String)]
    pub decided_by: Cow<'static, str>,
    /// The request for approval that it made or met, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    pub duration_ms: u64,
    /// The call began to change something.
    pub changed: bool,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(flatten)]
    pub command: CommandEnd,
    /// The paths in its arguments, where its effects do not tell them, as when it was refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub named_paths: Vec<String>,
    /// What it read, changed, ran or contacted; the first hundred. Only in the reply for one call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effects: Option<Vec<Effect>>,
    /// The start of its result. Only in the reply for one call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// Its change as a unified diff. Only in the reply for one call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl CallRecord {
    pub(crate) const OK: &str = "ok";
    pub(crate) const RUNNING: &str = "running";
    pub(crate) const INTERRUPTED: &str = "interrupted";

    pub(crate) fn is_error(&self) -> bool {
        self.outcome != Self::OK && self.outcome != Self::RUNNING
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.is_error() || self.command.is_failure()
    }

    /// A call that sends input has its job's effect, but the job's end and its hosts are recorded
    /// with the call that started the job.
    pub(crate) fn is_input_to_job(&self) -> bool {
        matches!(self.tool.as_str(), "write_job" | "send_user_terminal_input")
    }

    /// Without the long parts that the call gave or made.
    pub(crate) fn without_results(self) -> Self {
        Self {
            output: None,
            diff: None,
            command: CommandEnd {
                stdout: None,
                stderr: None,
                ..self.command
            },
            ..self
        }
    }

    /// Adds how its command ended: from the end of its job, or from its output in a record of format 1.
    pub(super) fn with_command_end(mut self, job: Option<&Value>) -> Self {
        let runs_command = matches!(self.effects.as_deref(), Some([Effect::Command(_)]));
        if !runs_command || self.is_input_to_job() || self.command.stdout.is_some() {
            return self;
        }
        let text = |value: &Value| Some(value.as_str()?.to_owned());
        match (job, &self.output) {
            (Some(job), _) => {
                self.command = CommandEnd::deserialize(job).unwrap_or_default();
                self.command.stdout = text(&job["stdout"]).or(text(&job["stdout_end"]));
                self.command.stderr = text(&job["stderr"]).or(text(&job["stderr_end"]));
            }
            (None, Some(output)) => {
                self.command.exit_code = i32::deserialize(&output["exit_code"]).ok();
                self.command.timed_out = output["timed_out"] == true;
            }
            (None, None) => {}
        }
        self
    }
}
