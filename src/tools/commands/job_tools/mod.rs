//! The tools that follow and steer a job.

mod read_job;
mod stop_job;
mod write_job;

pub(super) use read_job::ReadJob;
pub(super) use stop_job::StopJob;
pub(super) use write_job::WriteJob;

use crate::contract::{ErrorCode, Result, ToolSpec};

fn job_tool(name: &str, description: &str) -> ToolSpec {
    super::command_tool(name, description)
        .grant_limits(&[])
        .error(
            ErrorCode::NotFound,
            "The job is another token's, or ended over an hour ago.",
        )
}

/// A position in each of the two streams.
fn parse_cursor(cursor: Option<&str>) -> Result<Option<[u64; 2]>> {
    let parse = |cursor: &str| {
        cursor
            .split_once('_')
            .and_then(|(out, err)| Some([out.parse().ok()?, err.parse().ok()?]))
    };
    let invalid = || {
        ErrorCode::InvalidArguments
            .with("cursor is not one that a job gave. Pass it exactly, or leave it out.")
    };
    cursor
        .filter(|cursor| !cursor.is_empty())
        .map(|cursor| parse(cursor).ok_or_else(invalid))
        .transpose()
}

/// Waits for output beyond `seen` or for the end, but not past the call's deadline.
async fn await_news(
    job: &super::job::Job,
    seen: [u64; 2],
    wait_secs: u32,
    call: &crate::contract::Call,
) {
    let until = call
        .deadline
        .min(std::time::Instant::now() + std::time::Duration::from_secs(wait_secs.into()));
    call.cancel
        .run_until_cancelled(tokio::time::timeout_at(until.into(), job.news(seen)))
        .await;
}
