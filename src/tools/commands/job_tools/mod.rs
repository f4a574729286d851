//! The tools that follow and steer a job.

mod read_job;
mod stop_job;
mod write_job;

use std::time::{Duration, Instant};

pub(super) use read_job::ReadJob;
pub(super) use stop_job::StopJob;
pub(super) use write_job::WriteJob;

use super::job::Job;
use crate::contract::{Call, ErrorCode, Result, ToolSpec};

fn job_tool(name: &str, description: &str) -> ToolSpec {
    super::command_tool(name, description)
        .grant_limits(&[])
        .text_form(super::plain::command)
        .error(
            ErrorCode::NotFound,
            "The job is another token's, or ended over an hour ago.",
        )
}

/// A position in each of the two streams.
pub(super) fn parse_cursor(cursor: Option<&str>) -> Result<Option<[u64; 2]>> {
    let Some(cursor) = cursor.filter(|cursor| !cursor.is_empty()) else {
        return Ok(None);
    };
    if let Some((stdout, stderr)) = cursor.split_once('_')
        && let Ok(stdout) = stdout.parse()
        && let Ok(stderr) = stderr.parse()
    {
        return Ok(Some([stdout, stderr]));
    }
    Err(ErrorCode::InvalidArguments
        .with("cursor is not one that a job gave. Pass it exactly, or leave it out."))
}

pub(super) async fn send_input(job: &Job, text: &str, closes: bool, call: &Call) -> Result<()> {
    let sending = job.send(text.as_bytes(), closes);
    match tokio::time::timeout_at(call.deadline.into(), sending).await {
        Ok(true) => Ok(()),
        Ok(false) => Err(ErrorCode::Conflict.with(
            "The job has ended, or its input is closed. \
             Only a running job that was started with background or terminal takes input.",
        )),
        Err(_) => Err(ErrorCode::Timeout.with(
            "The job is not reading its input, and may have got only a part. Look with read_job.",
        )),
    }
}

/// Waits for output beyond `seen` or for the end. A terminal is also given time to finish drawing.
async fn await_output(job: &Job, seen: [u64; 2], wait_secs: u32, call: &Call) {
    let wait = Duration::from_secs(wait_secs.into());
    if job.is_terminal && wait_secs > 0 {
        within_call(call, job.settled(seen, 0, wait)).await;
    } else {
        let until = Instant::now() + wait;
        let more_output = tokio::time::timeout_at(until.into(), job.more_output(seen));
        within_call(call, more_output).await;
    }
}

/// Gives up at the call's deadline, or when it is cancelled.
pub(super) async fn within_call(call: &Call, waiting: impl Future) {
    let waiting = tokio::time::timeout_at(call.deadline.into(), waiting);
    call.cancel.run_until_cancelled(waiting).await;
}
