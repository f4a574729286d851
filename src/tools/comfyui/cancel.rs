//! `comfyui_cancel`

use std::sync::Arc;

use serde_json::json;

use super::Backend;
use super::jobs::{Job, JobIds, Report, Wanted};
use crate::contract::{Call, ErrorCode, Plan, Result, Tool, ToolSpec};

pub(super) struct Cancel(pub Arc<Backend>);

impl Tool for Cancel {
    type Input = JobIds;
    type Output = Report;
    type Prepared = Vec<Job>;

    fn spec(&self) -> ToolSpec {
        super::comfyui_tool(
            "comfyui_cancel",
            "Stop ComfyUI jobs that you queued, whether they wait or run.",
        )
        .acts_unasked()
        .example(json!({"prompt_ids": ["6f1c1d5e-8a3b-4c0f-9d27-3b5e0a7c41d2"]}))
        .error(
            ErrorCode::NotFound,
            "A job is another token's, or over 30 days old.",
        )
        .security("A token reaches only its own jobs, and an interrupt always names its job.")
    }

    async fn plan(&self, call: &Call, input: JobIds) -> Result<Plan<Vec<Job>>> {
        let jobs = self.0.jobs_of(call, input).await?;
        Ok(Plan::new(jobs)
            .contacts(self.0.comfyui.service.host())
            .acts("Cancel ComfyUI jobs"))
    }

    async fn run(&self, call: &Call, mut jobs: Vec<Job>) -> Result<Report> {
        self.0.cancel(&mut jobs).await?;
        Ok(self.0.report(call, jobs, Wanted::Status, None).await)
    }
}
