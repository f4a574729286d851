//! `/v1/jobs`

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use crate::server::App;
use crate::server::auth::Operator;
use crate::server::extract::{Query, Segment};
use crate::server::problem::Result;
use crate::tools::{JobDetail, JobInfo};

const MAX_WAIT_SECS: u32 = 60;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct JobList {
    pub jobs: Vec<JobInfo>,
}

/// List the jobs
///
/// For the operator. All tokens' jobs, oldest first. One that has ended stays for up to an hour.
#[utoipa::path(
    get,
    path = "/v1/jobs",
    tag = "jobs",
    responses((status = OK, description = "The jobs", body = JobList)),
)]
pub(crate) async fn list_jobs(State(app): State<App>, _: Operator) -> Json<JobList> {
    let mut jobs = app.runner.overview().await;
    for job in &mut jobs {
        app.registry.secrets.hide_own_in(&mut job.command);
    }
    Json(JobList { jobs })
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct JobQuery {
    /// The `cursor` of the reply before, or `0_0` for the start. Without it, the start and the end of the output.
    pub cursor: Option<String>,
    /// With a cursor, how long to wait for new output or for the end; never more than 60.
    pub wait_secs: Option<u32>,
}

/// Show a job and its output
///
/// For the operator. A reply has up to 64 KB of output.
#[utoipa::path(get, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path), JobQuery),
    responses((status = OK, description = "The job", body = JobDetail)))]
pub(crate) async fn get_job(
    State(app): State<App>,
    _: Operator,
    Segment(id): Segment,
    Query(query): Query<JobQuery>,
) -> Result<Json<JobDetail>> {
    let wait = Duration::from_secs(query.wait_secs.unwrap_or(0).min(MAX_WAIT_SECS).into());
    let job = app.runner.any_job(&id)?;
    Ok(masked(&app, job.read(query.cursor.as_deref(), wait).await?))
}

/// Stop a job
///
/// For the operator. All that it started ends too, and its agent is told who stopped it.
#[utoipa::path(delete, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path)),
    responses((status = OK, description = "The job, which has ended", body = JobDetail)))]
pub(crate) async fn end_job(
    State(app): State<App>,
    operator: Operator,
    Segment(id): Segment,
) -> Result<Json<JobDetail>> {
    let job = app.runner.any_job(&id)?;
    // The record is queued at once, so that it is there even if the operator leaves.
    let (_, recorded) = tokio::join!(
        job.stop(),
        operator.record("stop_job", json!({"job_id": id}))
    );
    recorded?;
    Ok(masked(&app, job.read(None, Duration::ZERO).await?))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Forward {
    /// On the loopback of the daemon's machine, and never the console's origin.
    pub url: String,
}

/// Forward a port to a job
///
/// For the operator. A free port of the machine's loopback leads to the job's until the job ends,
/// WebSockets included. Every program on the machine can use it.
#[utoipa::path(
    post,
    path = "/v1/jobs/{id}/ports/{port}",
    tag = "jobs",
    params(("id" = String, Path), ("port" = u16, Path)),
    responses((status = OK, description = "Forwarded", body = Forward)),
)]
pub(crate) async fn forward_port(
    State(app): State<App>,
    operator: Operator,
    Segment((id, port)): Segment<(String, u16)>,
) -> Result<Json<Forward>> {
    let job = app.runner.any_job(&id)?;
    job.check_port(port).await?;
    operator
        .record("forward_port", json!({"job_id": id, "port": port}))
        .await?;
    Ok(Json(Forward {
        url: job.forward(port)?,
    }))
}

fn masked(app: &App, mut detail: JobDetail) -> Json<JobDetail> {
    let texts = [
        &mut detail.job.command,
        &mut detail.stdout,
        &mut detail.stderr,
    ];
    for text in texts.into_iter().chain(&mut detail.screen) {
        app.registry.secrets.hide_own_in(text);
    }
    Json(detail)
}
