//! `comfyui_generate`

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::graph::{Graph, Roles, RunNumber, Schemas, Seed, Socket};
use super::jobs::{Job, Report, UsedSeed, Wanted};
use super::{Backend, Loaded};
use crate::contract::{
    Approval, Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec, WorkspacePath, blocking,
    json, random_bytes,
};
use crate::tools::media::media_type;

pub(super) struct Generate(pub Arc<Backend>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// A name from comfyui_list_workflows.
    workflow: String,
    /// What to make. Without it, the workflow's own text.
    prompt: Option<String>,
    /// What to avoid. Without it, the workflow's own text.
    negative_prompt: Option<String>,
    /// Repeats an earlier result. Without it, the seed moves as the workflow says.
    seed: Option<u64>,
    /// In pixels, before any upscaling. Without it, the workflow's own.
    width: Option<u32>,
    /// In pixels, before any upscaling. Without it, the workflow's own.
    height: Option<u32>,
    /// How many variations to make, each with another seed.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 32))]
    count: u64,
    /// A picture in the workspace, for the workflow's image input.
    image: Option<String>,
    /// Other inputs to set.
    #[serde(default)]
    inputs: Vec<Override>,
}

fn one() -> u64 {
    1
}

#[derive(Deserialize, JsonSchema)]
struct Override {
    /// NODE.INPUT, such as "3.steps", from comfyui_describe_workflow.
    name: String,
    /// It is read as that input's type. For a picture, video or sound, it can be a workspace path.
    #[schemars(extend("type" = ["string", "number", "boolean"]))]
    value: Value,
}

/// A workflow with the call's arguments set, ready to be queued.
pub(super) struct Generation {
    workflow_name: String,
    /// The file that `graph` was read from.
    saved: Arc<Value>,
    graph: Graph,
    seeds: Vec<Seed>,
    count: u64,
    uploads: Vec<Upload>,
    note: Option<String>,
}

struct Upload {
    path: WorkspacePath,
    bytes: Vec<u8>,
    /// A hash of the contents, so that ComfyUI learns nothing of the path.
    name: String,
    sockets: BTreeSet<Socket>,
}

impl Upload {
    async fn read(
        backend: &Backend,
        call: &Call,
        path: &str,
        sockets: BTreeSet<Socket>,
    ) -> Result<Self> {
        let workspace = backend.workspace.clone();
        let path = workspace.existing_file(call, path).await?;
        blocking(move || {
            let bytes = workspace.read_media(&path)?;
            let name = format!(
                "toolbooth-{}.{}",
                &blake3::hash(&bytes).to_hex()[..16],
                media_type(&bytes, &path)?.extension()
            );
            Ok(Self {
                path,
                bytes,
                name,
                sockets,
            })
        })
        .await
    }
}

/// A workflow while the call's arguments are being set in it.
struct Draft {
    graph: Graph,
    schemas: Schemas,
    roles: Roles,
    uploads: Vec<Upload>,
    note: Option<String>,
}

impl Draft {
    /// This blocks, since finding the roles walks the whole graph.
    fn new(Loaded { graph, schemas }: Loaded) -> Self {
        Self {
            roles: graph.roles(&schemas),
            graph,
            schemas,
            uploads: Vec::new(),
            note: None,
        }
    }

    fn set_prompts(&mut self, positive: Option<String>, negative: Option<String>) -> Result<()> {
        let roles = &self.roles;
        for (argument, sockets, text) in [
            ("prompt", &roles.positive, positive),
            ("negative_prompt", &roles.negative, negative),
        ] {
            let Some(text) = text else {
                continue;
            };
            // An empty text needs no place in the workflow.
            if text.is_empty() && sockets.is_empty() {
                continue;
            }
            self.graph
                .set_role(argument, sockets, roles, &text.into())?;
        }
        Ok(())
    }

    fn set_size(&mut self, width: Option<u32>, height: Option<u32>) -> Result<()> {
        let roles = &self.roles;
        for (argument, sockets, pixels) in [
            ("width", &roles.widths, width),
            ("height", &roles.heights, height),
        ] {
            // Models fill in an optional argument with an empty value.
            let Some(pixels) = pixels.filter(|pixels| *pixels > 0) else {
                continue;
            };
            self.graph
                .set_size(argument, sockets, roles, &self.schemas, pixels)?;
            if let Some(node) = &roles.later_scaler {
                self.note = Some(format!(
                    "Node {node} then scales the picture to a size of its own, which inputs can \
                     set."
                ));
            }
        }
        Ok(())
    }

    fn set_seed(&mut self, seed: Option<u64>, count: u64) -> Result<()> {
        if self.roles.seeds.is_empty() && (seed.is_some() || count > 1) {
            return Err(ErrorCode::InvalidArguments.with(
                "This workflow has no seed, so every run gives the same result. Leave out seed \
                 and count.",
            ));
        }
        if let Some(seed) = seed {
            for socket in &self.roles.seeds {
                self.graph.set(socket, seed.into());
            }
        }
        Ok(())
    }

    async fn set_image(&mut self, backend: &Backend, call: &Call, path: &str) -> Result<()> {
        let roles = &self.roles;
        let upload = Upload::read(backend, call, path, roles.images.clone()).await?;
        let name = upload.name.as_str().into();
        self.graph.set_role("image", &roles.images, roles, &name)?;
        self.uploads.push(upload);
        Ok(())
    }

    async fn set_input(&mut self, backend: &Backend, call: &Call, input: Override) -> Result<()> {
        let Override { name, value } = input;
        let socket = self.graph.set_named(&self.schemas, &name, value.clone())?;
        for upload in &mut self.uploads {
            upload.sockets.remove(&socket);
        }
        if !self.roles.uploads.contains(&socket) || !call.permissions.contains(&Permission::Read) {
            return Ok(());
        }
        let Some(path) = value.as_str() else {
            return Ok(());
        };
        match Upload::read(backend, call, path, [socket.clone()].into()).await {
            Ok(upload) => {
                self.graph.set(&socket, upload.name.as_str().into());
                self.uploads.push(upload);
                Ok(())
            }
            // The value then names a file that ComfyUI has.
            Err(error) if error.code == ErrorCode::NotFound => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Generation {
    async fn upload_files(&mut self, backend: &Backend) -> Result<()> {
        for upload in self.uploads.drain(..) {
            let name = backend.comfyui.upload(upload.name, upload.bytes).await?;
            for socket in &upload.sockets {
                self.graph.set(socket, name.as_str().into());
            }
        }
        Ok(())
    }

    /// Records this call's runs for the seeds that count, and gives the number of earlier runs.
    async fn count_runs(&self, backend: &Backend) -> Result<u64> {
        let counting: Vec<_> = self.seeds.iter().filter(|seed| seed.counts()).collect();
        if counting.is_empty() {
            return Ok(0);
        }
        let start = json::hash(&counting).to_hex();
        let name = &self.workflow_name;
        Ok(backend.jobs.count_runs(name, &start, self.count).await?)
    }

    /// All random seeds are drawn from one number, so that one `seed` repeats the run.
    fn set_seeds(&mut self, run: RunNumber) -> Vec<UsedSeed> {
        let random = u64::from(u32::from_le_bytes(random_bytes()));
        let mut used = Vec::new();
        for seed in &self.seeds {
            if let Some(value) = seed.value(run, random) {
                self.graph.set(&seed.socket, value.into());
                let socket = seed.socket.clone();
                used.push(UsedSeed { socket, value });
            }
        }
        used
    }

    async fn queue(&mut self, backend: &Backend, call: &Call, run: RunNumber) -> Result<Job> {
        let seeds = self.set_seeds(run);
        let submission = super::submission_of(&self.graph, &self.saved);
        let submitted = backend.comfyui.submit(submission, call.id()).await?;
        backend.record_job(call, &submitted, &seeds).await
    }
}

impl Tool for Generate {
    type Input = Input;
    type Output = Report;
    type Prepared = Generation;

    fn spec(&self) -> ToolSpec {
        super::comfyui_tool(
            "comfyui_generate",
            "Run a saved ComfyUI workflow, wait for it, and save its pictures, video or sound. \
             Put each result's markdown in your answer to show it.",
        )
        .permissions([Permission::Write, Permission::Network])
        .approval(Approval::Autonomous)
        .example(json!({
            "workflow": "portrait.json",
            "prompt": "a red fox in the snow",
            "count": 2,
        }))
        .error(
            ErrorCode::NotFound,
            "The workflow or the image does not exist.",
        )
        .error(
            ErrorCode::InvalidArguments,
            "An argument has no place in the workflow or several, a value does not fit, or \
             ComfyUI refused the graph.",
        )
        .security(
            "The graph runs outside the sandbox. If the workflow or the image changes after the \
             preview, the call is a conflict. Results go to `comfyui.output_dir`, and can be \
             undone.",
        )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Generation>> {
        let backend = &self.0;
        let workflow = backend.comfyui.workflow(&input.workflow).await?;
        let saved = Arc::new(workflow.contents);
        let loaded = backend.read_graph(&saved).await?;

        let mut draft = blocking(move || Draft::new(loaded)).await;
        draft.set_prompts(input.prompt, input.negative_prompt)?;
        draft.set_size(input.width, input.height)?;
        draft.set_seed(input.seed, input.count)?;
        if let Some(path) = input.image.filter(|path| !path.is_empty()) {
            draft.set_image(backend, call, &path).await?;
        }
        for named in input.inputs {
            draft.set_input(backend, call, named).await?;
        }
        draft.uploads.retain(|upload| !upload.sockets.is_empty());

        let mut what = format!("the ComfyUI workflow {}", workflow.name);
        if input.count > 1 {
            what += &format!(" {} times", input.count);
        }
        let mut plan = backend
            .plan_to_run(&what, draft.graph.classes(), &draft.graph)
            .effect(backend.plan_saving(call).await?);
        for upload in &draft.uploads {
            plan = plan.reads(&upload.path);
        }
        Ok(plan.map(|()| Generation {
            workflow_name: workflow.name,
            saved,
            seeds: draft.graph.seeds(&draft.roles.seeds, &draft.schemas),
            graph: draft.graph,
            count: input.count,
            uploads: draft.uploads,
            note: draft.note,
        }))
    }

    async fn run(&self, call: &Call, mut generation: Generation) -> Result<Report> {
        let backend = &self.0;
        generation.upload_files(backend).await?;
        let earlier = generation.count_runs(backend).await?;
        let events = backend.comfyui.events(call.id()).await;

        let count = generation.count;
        let mut note = generation.note.take();
        let mut jobs = Vec::new();
        for variation in 0..count {
            let run = RunNumber { earlier, variation };
            match generation.queue(backend, call, run).await {
                Ok(job) => jobs.push(job),
                Err(error) if jobs.is_empty() => return Err(error),
                Err(error) => {
                    let cause = error.detail;
                    note = Some(format!("Only {variation} of {count} were queued. {cause}"));
                    break;
                }
            }
        }

        backend.wait(call, &mut jobs, events).await;
        if call.is_cancelled() && !call.halt.is_cancelled() {
            backend.cancel(&mut jobs).await?;
        }
        Ok(backend.report(call, jobs, Wanted::Files, note).await)
    }
}
