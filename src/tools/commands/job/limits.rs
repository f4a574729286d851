//! Holding a running command to its limits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{End, Job};
use crate::config::{CommandSettings, megabytes};
use crate::contract::Observer;
use crate::sandbox::commands::Usage;
use crate::tools::commands::invocation::Invocation;
use crate::tools::commands::running::Running;

/// How often totals are checked and output is reported.
const TICK: Duration = Duration::from_millis(200);

const STOPPED: &str = "It was stopped before it finished.";
const STOPPED_BY_OPERATOR: &str =
    "The operator stopped it. Ask the user before you start it again.";
const TOKEN_ENDED: &str = "It was stopped, because its token ended.";
const MASK_LOST: &str =
    "It was killed, because a denied file was replaced and could not be hidden from it again.";

/// Why the daemon ends a command.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    TimeLimit,
    OtherLimit,
    Stop,
    TokenEnded,
}

impl End {
    /// The end of a command that the daemon did not stop.
    fn natural(exit_code: Option<i32>) -> Self {
        Self {
            exit_code,
            timed_out: false,
            is_killed: false,
            note: None,
            at: Instant::now(),
        }
    }
}

impl Job {
    /// Resolves when the command has ended, by itself or at a limit.
    pub(super) async fn enforce_limits(
        &self,
        running: &mut Running,
        observer: &dyn Observer,
        reported: &mut [u64; 2],
    ) -> End {
        let supervision = Arc::clone(&running.supervision);
        let invocation = &supervision.invocation;
        let limits = &supervision.sandbox.settings;
        let deadline = tokio::time::Instant::from_std(self.started + invocation.time_limit);
        let (note, cause) = loop {
            tokio::select! {
                // A finished command has not timed out, even if a slow tick let its limit pass.
                biased;
                exit_code = running.process.child.wait() => return End::natural(exit_code),
                () = tokio::time::sleep_until(deadline) => {
                    break (time_limit_note(invocation), Cause::TimeLimit);
                }
                () = self.stop.cancelled() => break (STOPPED.to_owned(), Cause::Stop),
                () = self.stop_for_operator.cancelled() => {
                    break (STOPPED_BY_OPERATOR.to_owned(), Cause::Stop);
                }
                () = self.chat.token.ended() => break (TOKEN_ENDED.to_owned(), Cause::TokenEnded),
                () = tokio::time::sleep(TICK) => {}
            }
            self.report_progress(observer, reported).await;
            if !running.keep_guarded().await {
                break (MASK_LOST.to_owned(), Cause::OtherLimit);
            }
            let usage = running.process.usage().await;
            if let Some(note) = excess_note(usage, limits) {
                break (note, Cause::OtherLimit);
            }
        };
        if matches!(cause, Cause::TimeLimit | Cause::Stop) {
            running.process.terminate().await;
        } else if let Some(exit_code) = running.process.kill().await {
            // A check can fail because the command has ended: its helper then also kills the
            // child that mounts masks.
            return End::natural(Some(exit_code));
        }
        End {
            exit_code: None,
            timed_out: cause == Cause::TimeLimit,
            is_killed: cause == Cause::OtherLimit,
            note: Some(note),
            at: Instant::now(),
        }
    }
}

fn time_limit_note(invocation: &Invocation) -> String {
    let secs = invocation.time_limit.as_secs();
    if invocation.is_listed {
        format!("It was stopped after {secs} s. Commands of commands.allow get 10 s at most.")
    } else {
        format!(
            "It was stopped at its time limit of {secs} s. For longer work, raise timeout_secs."
        )
    }
}

/// `None` while the command is within its limits on processes and memory.
fn excess_note(usage: Usage, limits: &CommandSettings) -> Option<String> {
    if usage.processes > limits.max_processes.get() as usize {
        return Some(format!(
            "It was killed for having over {} processes (commands.max_processes).",
            limits.max_processes
        ));
    }
    if usage.memory > megabytes(limits.max_memory_mb) {
        return Some(format!(
            "It was killed for using over {} MB (commands.max_memory_mb).",
            limits.max_memory_mb
        ));
    }
    None
}
