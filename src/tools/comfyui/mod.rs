//! The ComfyUI tools, each in a file of its own. `graph` reads and changes workflows, and `jobs`
//! follows what was queued.

mod cancel;
mod describe_workflow;
mod generate;
mod get_queue;
mod get_result;
mod graph;
mod jobs;
mod list_models;
mod list_workflows;
mod queue_prompt;

use std::sync::Arc;

use serde_json::Value;

use self::graph::{Graph, Schemas};
use super::{Equipment, Workspace};
use crate::contract::{
    AnyTool, Approval, ErrorCode, Permission, Plan, Result, ToolSpec, blocking, json, random_bytes,
};
use crate::store::ComfyJobs;
use crate::upstream::comfyui::{ComfyUi, Submission};

/// What these tools work with.
struct Backend {
    comfyui: Arc<ComfyUi>,
    workspace: Workspace,
    jobs: ComfyJobs,
    /// From the top of the caller's workspace.
    output_dir: String,
}

/// A workflow, as this ComfyUI understands it.
struct Loaded {
    graph: Graph,
    schemas: Schemas,
}

pub(super) fn tools(equipment: &Equipment<'_>) -> impl Iterator<Item = AnyTool> {
    let backend = Arc::new(Backend {
        comfyui: Arc::clone(&equipment.services.comfyui),
        workspace: equipment.workspace.clone(),
        jobs: equipment.store.comfy_jobs.clone(),
        output_dir: equipment.settings.comfyui.output_dir.clone(),
    });
    let tools = [
        AnyTool::new(list_workflows::ListWorkflows(Arc::clone(&backend.comfyui))),
        AnyTool::new(list_models::ListModels(Arc::clone(&backend.comfyui))),
        AnyTool::new(describe_workflow::DescribeWorkflow(Arc::clone(&backend))),
        AnyTool::new(generate::Generate(Arc::clone(&backend))),
        AnyTool::new(queue_prompt::QueuePrompt(Arc::clone(&backend))),
        AnyTool::new(get_queue::GetQueue(Arc::clone(&backend.comfyui))),
        AnyTool::new(get_result::GetResult(Arc::clone(&backend))),
        AnyTool::new(cancel::Cancel(Arc::clone(&backend))),
    ];
    tools.into_iter().map(move |tool| {
        let service = &backend.comfyui.service;
        tool.only_with(service.setting, service.is_set())
    })
}

fn comfyui_tool(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description)
        .category("comfyui")
        .permissions([Permission::Network])
        .approval(Approval::Never)
        // The tools that wait stop by the call's deadline.
        .timeout(std::time::Duration::from_secs(2 * 3600))
        .error(
            ErrorCode::UpstreamError,
            "ComfyUI is unreachable, or gives an answer that makes no sense.",
        )
}

impl Backend {
    async fn read_graph(&self, workflow: &Arc<Value>) -> Result<Loaded> {
        let classes = graph::classes_in(workflow)?;
        let schemas = Schemas(self.comfyui.schemas(classes).await?);
        let workflow = Arc::clone(workflow);
        blocking(move || {
            let graph = Graph::read(&workflow, &schemas)?;
            Ok(Loaded { graph, schemas })
        })
        .await
    }

    /// The plan is based on the graph's hash, so an approval holds for no other graph.
    fn plan_to_run(
        &self,
        what: &str,
        classes: impl IntoIterator<Item = impl AsRef<str>>,
        graph: &impl serde::Serialize,
    ) -> Plan<()> {
        let classes: Vec<_> = classes
            .into_iter()
            .map(|class| class.as_ref().to_owned())
            .collect();
        Plan::new(())
            .contacts(self.comfyui.service.host())
            .acts("Queue a ComfyUI job")
            .summary(format!("Run {what}, with the nodes {}", classes.join(", ")))
            .warning("The graph runs outside the sandbox.")
            .based_on(json::hash(graph).to_string())
    }
}

/// For a run that starts now. `saved` is the file that the graph was read from.
fn submission_of(graph: &Graph, saved: &Value) -> Submission {
    let now = jiff::Timestamp::now()
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .datetime();
    let mut pick = |count| usize::from_le_bytes(random_bytes()) % count;
    let prompt = graph.to_prompt(now, &mut pick);
    let workflow = if graph::is_editor_format(saved) {
        graph.as_saved(saved)
    } else {
        None
    };
    Submission { prompt, workflow }
}
