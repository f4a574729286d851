//! `toolbooth jobs`

use std::io::Write;

use reqwest::Method;
use serde_json::json;

use super::console::open_in_browser;
use super::{Remote, Result, output};
use crate::contract::text;
use crate::server::routes::jobs::{Forward, JobList, JobQuery};
use crate::tools::{JobDetail, JobInfo};
use crate::upstream::daemon::DaemonClient;

const WAIT_SECS: u32 = 20;

#[derive(clap::Subcommand)]
pub(super) enum JobCommand {
    /// Print a job's output, and with --follow keep printing it
    Tail {
        id: String,
        /// Go on until the job ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Stop a job, with all that it started
    Stop { id: String },
    /// Open a job's port in your browser, until the job ends
    Open {
        id: String,
        /// It can be left out if the job has only one
        port: Option<u16>,
        /// Only print the address
        #[arg(long)]
        no_browser: bool,
    },
}

pub(super) async fn run(remote: &Remote, command: Option<JobCommand>) -> Result {
    let daemon = remote.operator()?;
    match command {
        None => list(remote, &daemon).await,
        Some(JobCommand::Tail { id, follow }) => tail(remote, &daemon, &id, follow).await,
        Some(JobCommand::Stop { id }) => stop(remote, &daemon, &id).await,
        Some(JobCommand::Open {
            id,
            port,
            no_browser,
        }) => open(remote, &daemon, &id, port, no_browser).await,
    }
}

fn state_of(job: &JobInfo) -> String {
    if job.running {
        return "running".to_owned();
    }
    match job.exit_code {
        Some(code) => format!("exit {code}"),
        None => "stopped".to_owned(),
    }
}

fn ports_of(job: &JobInfo) -> String {
    let ports: Vec<_> = job.ports.iter().map(u16::to_string).collect();
    ports.join(", ")
}

async fn list(remote: &Remote, daemon: &DaemonClient) -> Result {
    let row = |job: &JobInfo| {
        let command = text::shortened(&job.command, 80).into_owned();
        [
            job.job_id.clone(),
            job.token.clone(),
            job.started.local(),
            state_of(job),
            ports_of(job),
            command,
        ]
    };
    let list: JobList = daemon.get(&["v1", "jobs"]).await?;
    remote.show(&list, |list| {
        let header = ["ID", "TOKEN", "STARTED", "STATE", "PORTS", "COMMAND"];
        output::table(header, list.jobs.iter().map(row), "There are no jobs.")
    })
}

async fn tail(remote: &Remote, daemon: &DaemonClient, id: &str, follow: bool) -> Result {
    let mut query = JobQuery::default();
    loop {
        let request = daemon
            .request(Method::GET, &["v1", "jobs", id])
            .query(&query);
        let detail: JobDetail = daemon.json(request).await?;
        if remote.json {
            output::line(&serde_json::to_string(&detail)?)?;
        } else {
            print_output(&detail)?;
        }
        if !detail.job.running && !detail.has_more {
            let note = detail
                .note
                .map(|note| format!(" {}", text::visible_line(&note)));
            eprintln!(
                "The job has ended ({}).{}",
                state_of(&detail.job),
                note.unwrap_or_default()
            );
            return Ok(());
        }
        if !follow {
            return Ok(());
        }
        query = JobQuery {
            cursor: Some(detail.cursor),
            wait_secs: Some(WAIT_SECS),
        };
    }
}

fn print_output(detail: &JobDetail) -> Result {
    let shown = |output: &str| text::visible(&output.replace("\r\n", "\n"));
    let mut stdout = std::io::stdout();
    stdout.write_all(shown(&detail.stdout).as_bytes())?;
    stdout.flush()?;
    Ok(std::io::stderr().write_all(shown(&detail.stderr).as_bytes())?)
}

async fn stop(remote: &Remote, daemon: &DaemonClient, id: &str) -> Result {
    let detail: JobDetail = daemon
        .json(daemon.request(Method::DELETE, &["v1", "jobs", id]))
        .await?;
    remote.show(&detail, |detail| match detail.job.exit_code {
        Some(code) => format!("{id} had already ended, with exit code {code}."),
        None => format!("Stopped {id}."),
    })
}

async fn only_port(daemon: &DaemonClient, id: &str) -> Result<u16> {
    let detail: JobDetail = daemon.get(&["v1", "jobs", id]).await?;
    match detail.job.ports[..] {
        [port] => Ok(port),
        [] if !detail.job.running => Err(format!("{id} has ended, so it has no ports").into()),
        [] => Err(format!("{id} listens on no port").into()),
        _ => Err(format!("name one of its ports: {}", ports_of(&detail.job)).into()),
    }
}

async fn open(
    remote: &Remote,
    daemon: &DaemonClient,
    id: &str,
    port: Option<u16>,
    no_browser: bool,
) -> Result {
    let port = match port {
        Some(port) => port,
        None => only_port(daemon, id).await?,
    };
    let path = ["v1", "jobs", id, "ports", &port.to_string()];
    let forward: Forward = daemon.post(&path, &json!({})).await?;
    remote.show(&forward, |forward| forward.url.clone())?;
    if remote.url.is_some() {
        eprintln!(
            "That address is on the daemon's machine. From another, forward its port with ssh -L."
        );
    } else if !no_browser && !remote.json {
        open_in_browser(remote, &forward.url).await;
    }
    Ok(())
}
