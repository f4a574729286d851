//! `comfyui_get_result`

use std::sync::Arc;

use serde_json::json;

use super::Backend;
use super::jobs::{Job, JobIds, Report, Wanted};
use crate::contract::{Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec};

pub(super) struct GetResult(pub Arc<Backend>);

impl Tool for GetResult {
    type Input = JobIds;
    type Output = Report;
    type Prepared = Vec<Job>;

    fn spec(&self) -> ToolSpec {
        super::comfyui_tool(
            "comfyui_get_result",
            "Wait for ComfyUI jobs that you queued, and save what they made.",
        )
        .permissions([Permission::Write, Permission::Network])
        .polls()
        .only_adds()
        .example(json!({"prompt_ids": ["6f1c1d5e-8a3b-4c0f-9d27-3b5e0a7c41d2"]}))
        .error(
            ErrorCode::NotFound,
            "A job is another token's, or over 30 days old.",
        )
        .security(
            "A token reaches only its own jobs. It adds files to `comfyui.output_dir` \
             unasked, and never replaces one.",
        )
    }

    async fn plan(&self, call: &Call, input: JobIds) -> Result<Plan<Vec<Job>>> {
        let jobs = self.0.jobs_of(call, input).await?;
        let saving = self.0.plan_saving(call).await?;
        Ok(Plan::new(jobs)
            .contacts(self.0.comfyui.service.host())
            .effect(saving))
    }

    async fn run(&self, call: &Call, mut jobs: Vec<Job>) -> Result<Report> {
        self.0.update(&mut jobs).await?;
        let events = self.0.events_of(&jobs).await;
        self.0.wait(call, &mut jobs, events).await;
        Ok(self.0.report(call, jobs, Wanted::Files, None).await)
    }
}
