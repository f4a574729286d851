//! What a caller is told of a command or a job.

use schemars::JsonSchema;
use serde::Serialize;

use super::changes::Changes;
use super::job::Job;
use super::output::{Excerpt, Stream};
use crate::contract::{Call, json, text};

#[derive(Serialize, JsonSchema)]
pub(super) struct CommandOutput {
    command: String,
    stdout: String,
    stderr: String,
    /// Null while it runs, and when it was stopped.
    exit_code: Option<i32>,
    timed_out: bool,
    pub running: bool,
    /// For `read_job`, `write_job` and `stop_job`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// Where `read_job` goes on from.
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
    /// It was started in the background.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub background: bool,
    /// Not all of the output is here.
    pub truncated: bool,
    /// How many bytes were left out of the middle.
    dropped_bytes: u64,
    /// The same as `cursor`, when more output is waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    /// Why it was stopped, or which setting would let it succeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The call that started the command, for `undo_change`.
    call_id: String,
    /// So far, if it still runs.
    changes: Changes,
}

impl CommandOutput {
    /// With `from`, the output that comes next. Without, the start and the end of all of it.
    pub(super) async fn of(job: &Job, from: Option<[u64; 2]>, call: &Call) -> Self {
        // The end is read first, so that a job that is reported as ended has all of its output here.
        let (end, changes) = job.state().await;
        let changes = changes.within(call.output_budget() / 16);
        let command = text::shortened(&job.command, call.output_budget() / 16).into_owned();
        let budget = call.output_budget() - call.output_budget() / 8;
        let budget = budget.saturating_sub(json::len(&changes));
        let streams = job.streams.lock();
        let excerpt = |index: usize, budget| {
            from.map_or_else(
                || streams[index].summary(budget),
                |from| streams[index].next(from[index], budget),
            )
        };
        let size = |excerpt: &Excerpt| json::len(&excerpt.text);
        // Each stream may have half, and what the other leaves.
        let stdout = excerpt(
            0,
            budget
                .saturating_sub(size(&excerpt(1, budget / 2)))
                .max(budget / 2),
        );
        let stderr = excerpt(1, budget.saturating_sub(size(&stdout)).max(budget / 2));
        let cursor = format!("{}_{}", stdout.end, stderr.end);
        let dropped_bytes = stdout.dropped + stderr.dropped;
        let has_more = [stdout.end, stderr.end] != streams.each_ref().map(Stream::len);
        let is_job = end.is_none() || from.is_some();
        Self {
            command,
            stdout: stdout.text,
            stderr: stderr.text,
            exit_code: end.as_ref().and_then(|end| end.exit_code),
            timed_out: end.as_ref().is_some_and(|end| end.timed_out),
            running: end.is_none(),
            job_id: is_job.then(|| job.id.clone()),
            next_cursor: has_more.then(|| cursor.clone()),
            cursor: is_job.then_some(cursor),
            background: false,
            truncated: has_more || dropped_bytes > 0,
            dropped_bytes,
            note: end.and_then(|end| end.note),
            call_id: job.call_id.to_string(),
            changes,
        }
    }
}
