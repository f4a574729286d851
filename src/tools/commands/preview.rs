//! `read_job` for a preview of a job's port. The call decides and is recorded, and the route then
//! passes the request on.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job::Job;
use super::{Runner, command_tool};
use crate::contract::{Approval, Call, ErrorCode, Plan, Result, Token, Tool, ToolSpec};
use crate::upstream::web::exchange_with_job;

pub(super) struct PreviewPort(pub Arc<Runner>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    port: u16,
    method: String,
    /// With the query.
    url: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    job_id: String,
}

impl Tool for PreviewPort {
    type Input = Input;
    type Output = Output;
    type Prepared = Output;

    fn spec(&self) -> ToolSpec {
        command_tool("read_job", "Show what a job serves on a port.")
            .only_looks()
            .approval(Approval::Never)
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Output>> {
        let Input { port, method, url } = input;
        let only_reads = matches!(method.as_str(), "GET" | "HEAD" | "OPTIONS");
        if !only_reads && !call.context.acts_by_pane() {
            return Err(ErrorCode::ToolNotAllowed.with(format!(
                "A {method} request can make a job change files, so it needs a token with pane."
            )));
        }
        let job = self.0.job_on_port(&call.context.token, port).await?;
        let plan = Plan::new(Output {
            job_id: job.id.clone(),
        });
        Ok(plan.summary(format!("{method} {url} on port {port} of {}", job.id)))
    }

    async fn run(&self, _: &Call, output: Output) -> Result<Output> {
        Ok(output)
    }
}

impl Runner {
    /// Each port of the token's jobs and shells, with the command that has it.
    pub(crate) async fn listening(&self, token: &Arc<Token>) -> Vec<(u16, String)> {
        let mut ports = Vec::new();
        for job in self.jobs.jobs_and_shells_of(token) {
            for port in job.ports().await {
                ports.push((port, job.command.clone()));
            }
        }
        ports.sort();
        ports
    }

    /// Reaches only a socket of the token's job or shell with this id, and never the machine's.
    pub(crate) async fn send_to_port(
        &self,
        token: &Arc<Token>,
        job_id: &str,
        port: u16,
        request: hyper::Request<reqwest::Body>,
    ) -> Result<reqwest::Response> {
        let failed = |cause: &dyn std::fmt::Display| {
            ErrorCode::UpstreamError.with(format!("Port {port} gave no HTTP reply: {cause}."))
        };
        let jobs = self.jobs.jobs_and_shells_of(token);
        let sockets = jobs
            .iter()
            .find(|job| job.id == job_id)
            .and_then(|job| job.sockets())
            .ok_or_else(|| failed(&"its job has ended"))?;
        let stream = sockets
            .connect(port)
            .await
            .map_err(|error| failed(&error))?;
        exchange_with_job(stream, request)
            .await
            .map_err(|error| failed(&error))
    }

    async fn job_on_port(&self, token: &Arc<Token>, port: u16) -> Result<Arc<Job>> {
        for job in self.jobs.jobs_and_shells_of(token) {
            if job.ports().await.contains(&port) {
                return Ok(job);
            }
        }
        Err(ErrorCode::NotFound.with(format!(
            "None of your jobs or shells listens on port {port}. Start the server again."
        )))
    }
}
