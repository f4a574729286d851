//! The operator's view of all tokens' jobs.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::job::Job;
use super::job_tools::parse_cursor;
use super::network::forward;
use super::reply::OutputPage;
use super::runner::Runner;
use crate::contract::{CallId, ErrorCode, NetworkAccess, Result, Time, ToolError, text};

const MAX_COMMAND_BYTES: usize = 2000;
const MAX_OUTPUT_BYTES: usize = 64 * 1024;

/// A command that outlived its call.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct JobInfo {
    pub job_id: String,
    /// The call that started it.
    pub call_id: CallId,
    pub token: String,
    pub session: Option<String>,
    pub command: String,
    pub network: NetworkAccess,
    pub started: Time,
    pub running: bool,
    /// Null while it runs, and when it was stopped.
    pub exit_code: Option<i32>,
    /// It was stopped at its time limit.
    #[serde(default)]
    pub timed_out: bool,
    /// The TCP ports that it listens on.
    pub ports: Vec<u16>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct JobDetail {
    #[serde(flatten)]
    pub job: JobInfo,
    pub stdout: String,
    pub stderr: String,
    /// What a terminal shows now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screen: Option<String>,
    /// Where the next request goes on from.
    pub cursor: String,
    /// More output is waiting beyond `cursor`.
    pub has_more: bool,
    /// Why it was stopped, or what the sandbox kept it from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// Any token's job.
pub(crate) struct AnyJob(Arc<Job>);

impl Runner {
    /// Oldest first.
    pub(crate) async fn overview(&self) -> Vec<JobInfo> {
        let mut infos = Vec::new();
        for job in self.jobs.all() {
            infos.push(AnyJob(job).info().await);
        }
        infos
    }

    pub(crate) fn any_job(&self, id: &str) -> Result<AnyJob> {
        let found = self.jobs.all().into_iter().find(|job| job.id == id);
        found.map(AnyJob).ok_or_else(|| {
            ErrorCode::NotFound.with(format!(
                "There is no job {}. GET /v1/jobs lists them.",
                text::quoted(id)
            ))
        })
    }
}

impl AnyJob {
    pub(crate) async fn info(&self) -> JobInfo {
        let job = &self.0;
        let end = job.end();
        JobInfo {
            job_id: job.id.clone(),
            call_id: job.call_id,
            token: job.chat.token.name.clone(),
            session: job.chat.session.clone(),
            command: text::shortened(&job.command, MAX_COMMAND_BYTES).into_owned(),
            network: job.effect.network,
            started: job.start_time,
            running: end.is_none(),
            timed_out: end.as_ref().is_some_and(|end| end.timed_out),
            exit_code: end.and_then(|end| end.exit_code),
            ports: job.ports().await,
        }
    }

    /// With no cursor, the start and the end of its output. With one, it waits for what comes next.
    pub(crate) async fn read(&self, cursor: Option<&str>, wait: Duration) -> Result<JobDetail> {
        let job = &self.0;
        let from =
            parse_cursor(cursor).map_err(|error| ErrorCode::InvalidRequest.with(error.detail))?;
        if let Some(seen) = from {
            drop(tokio::time::timeout(wait, job.more_output(seen)).await);
        }
        // The end is read first, so that a job that is reported as ended has all of its output
        // here.
        let info = self.info().await;
        let page = job
            .with_output(move |output| OutputPage::of(output, from, MAX_OUTPUT_BYTES))
            .await;
        Ok(JobDetail {
            job: info,
            stdout: page.stdout.text,
            stderr: page.stderr.text,
            screen: page.screen,
            cursor: page.cursor,
            has_more: page.has_more,
            note: job.end().and_then(|end| end.note),
        })
    }

    pub(crate) async fn stop(&self) {
        self.0.stop_for_operator.cancel();
        self.0.ended().await;
    }

    /// Fails unless the job listens on this port.
    pub(crate) async fn check_port(&self, port: u16) -> Result<()> {
        let ports = self.0.ports().await;
        if ports.contains(&port) {
            return Ok(());
        }
        if self.0.sockets().is_none() {
            return Err(has_ended());
        }
        let ports: Vec<_> = ports.iter().map(u16::to_string).collect();
        let others = if ports.is_empty() {
            "no port yet".to_owned()
        } else {
            ports.join(", ")
        };
        Err(ErrorCode::NotFound.with(format!(
            "The job does not listen on port {port}. It listens on {others}."
        )))
    }

    /// Gives the URL on the machine's loopback, which is the same each time.
    pub(crate) fn forward(&self, port: u16) -> Result<String> {
        let sockets = self.0.sockets().ok_or_else(has_ended)?;
        let mut forwards = self.0.forwards.lock();
        let address = match forwards.get(&port) {
            Some(address) => *address,
            None => forward(sockets, port).map_err(ToolError::internal)?,
        };
        forwards.insert(port, address);
        Ok(format!("http://{address}/"))
    }
}

fn has_ended() -> ToolError {
    ErrorCode::Conflict.with("The job has ended, so it has no ports.")
}
