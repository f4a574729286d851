//! `comfyui_generate`

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::graph::{Graph, RunNumber, Seed, Socket};
use super::jobs::{Report, Wanted};
use super::{Loaded, Studio};
use crate::contract::{
    Approval, Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec, WorkspacePath, blocking,
    json, random_bytes,
};
use crate::tools::media::media_type;

pub(super) struct Generate(pub Arc<Studio>);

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

pub(super) struct Order {
    name: String,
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
    /// It follows from the contents, and tells nothing of the path.
    name: String,
    sockets: BTreeSet<Socket>,
}

impl Upload {
    async fn read(
        studio: &Studio,
        call: &Call,
        path: &str,
        sockets: BTreeSet<Socket>,
    ) -> Result<Self> {
        let (workspace, path) = (
            studio.workspace.clone(),
            studio.workspace.existing_file(call, path).await?,
        );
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

/// Gives the seeds that it has set. Those that are drawn get one number, so that one `seed` repeats the run.
fn set_seeds(graph: &mut Graph, seeds: &[Seed], run: RunNumber) -> Vec<(Socket, u64)> {
    let random = u64::from(u32::from_le_bytes(random_bytes()) >> 1);
    let mut used = Vec::new();
    for seed in seeds {
        if let Some(value) = seed.value(run, random) {
            graph.set(&seed.socket, value.into());
            used.push((seed.socket.clone(), value));
        }
    }
    used
}

impl Tool for Generate {
    type Input = Input;
    type Output = Report;
    type Prepared = Order;

    fn spec(&self) -> ToolSpec {
        super::comfyui_tool("comfyui_generate", "Run a saved ComfyUI workflow, wait for it, and save its pictures, video or sound. Put each result's markdown in your answer to show it.")
            .permissions([Permission::Write, Permission::Network])
            .approval(Approval::Autonomous)
            .example(json!({"workflow": "portrait.json", "prompt": "a red fox in the snow", "count": 2}))
            .error(ErrorCode::NotFound, "The workflow or the image does not exist.")
            .error(ErrorCode::InvalidArguments, "An argument has no place in the workflow or several, a value does not fit, or ComfyUI refused the graph.")
            .security("The graph runs outside the sandbox. If the workflow or the image changes after the preview, the call is a conflict. Results go to `comfyui.output_dir`, and can be undone.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Order>> {
        let studio = &self.0;
        let (name, saved) = studio.comfyui.workflow(&input.workflow).await?;
        let saved = Arc::new(saved);
        let Loaded {
            mut graph,
            schemas,
            roles,
        } = studio.read_graph(&saved).await?;
        for (argument, sockets, text) in [
            ("prompt", &roles.positive, input.prompt),
            ("negative_prompt", &roles.negative, input.negative_prompt),
        ] {
            text.filter(|text| !text.is_empty() || !sockets.is_empty())
                .map_or(Ok(()), |text| {
                    graph.set_role(argument, sockets, &roles, &text.into())
                })?;
        }
        let mut note = None;
        for (argument, sockets, pixels) in [
            ("width", &roles.widths, input.width),
            ("height", &roles.heights, input.height),
        ] {
            // Models fill in an optional argument with an empty value.
            if let Some(pixels) = pixels.filter(|pixels| *pixels > 0) {
                graph.set_size(argument, sockets, &roles, &schemas, pixels)?;
                note = roles.later_scaler.as_ref().map(|node| {
                    format!("Node {node} then scales the picture to a size of its own, which inputs can set.")
                });
            }
        }
        if roles.seeds.is_empty() && (input.seed.is_some() || input.count > 1) {
            return Err(ErrorCode::InvalidArguments
                .with("This workflow has no seed, so every run gives the same result. Leave out seed and count."));
        }
        input.seed.iter().for_each(|seed| {
            roles
                .seeds
                .iter()
                .for_each(|socket| graph.set(socket, (*seed).into()))
        });
        let mut uploads = Vec::new();
        if let Some(path) = input.image.filter(|path| !path.is_empty()) {
            let upload = Upload::read(studio, call, &path, roles.images.clone()).await?;
            graph.set_role("image", &roles.images, &roles, &upload.name.as_str().into())?;
            uploads.push(upload);
        }
        for Override { name, value } in input.inputs {
            let socket = graph.set_named(&schemas, &name, value.clone())?;
            uploads
                .iter_mut()
                .for_each(|upload| _ = upload.sockets.remove(&socket));
            let Some(path) = value.as_str().filter(|_| {
                roles.uploads.contains(&socket) && call.permissions.contains(&Permission::Read)
            }) else {
                continue;
            };
            match Upload::read(studio, call, path, [socket.clone()].into()).await {
                Ok(upload) => {
                    graph.set(&socket, upload.name.as_str().into());
                    uploads.push(upload);
                }
                // Then it names a file that ComfyUI has.
                Err(error) if error.code == ErrorCode::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        uploads.retain(|upload| !upload.sockets.is_empty());

        let what = format!(
            "the ComfyUI workflow {name}{}",
            if input.count > 1 {
                format!(" {} times", input.count)
            } else {
                String::new()
            }
        );
        let plan = studio.plan_to_run(&what, graph.classes(), &graph).effect(
            studio
                .workspace
                .plan_files_in(call, &studio.output_dir)
                .await?,
        );
        let plan = uploads
            .iter()
            .fold(plan, |plan, upload| plan.reads(&upload.path));
        Ok(plan.map(|()| Order {
            name,
            saved,
            seeds: graph.seeds(&roles.seeds, &schemas),
            graph,
            count: input.count,
            uploads,
            note,
        }))
    }

    async fn run(
        &self,
        call: &Call,
        Order {
            name,
            saved,
            mut graph,
            seeds,
            count,
            uploads,
            mut note,
        }: Order,
    ) -> Result<Report> {
        let studio = &self.0;
        for Upload {
            name,
            bytes,
            sockets,
            ..
        } in uploads
        {
            let name = studio.comfyui.upload(name, bytes).await?;
            sockets
                .iter()
                .for_each(|socket| graph.set(socket, name.as_str().into()));
        }
        let mut earlier = 0;
        let counting: Vec<_> = seeds.iter().filter(|seed| seed.counts()).collect();
        if !counting.is_empty() {
            let start = json::hash(&counting).to_hex();
            earlier = studio.jobs.count_runs(&name, &start, count).await?;
        }
        let news = studio.comfyui.news(call.id()).await;
        let mut jobs = Vec::new();
        for variation in 0..count {
            let used = set_seeds(&mut graph, &seeds, RunNumber { earlier, variation });
            let submission = super::submission_of(&graph, &saved);
            match studio.submit(call, submission, used).await {
                Ok((_, job)) => jobs.push(job),
                Err(error) if jobs.is_empty() => return Err(error),
                Err(error) => {
                    let cause = error.detail;
                    note = Some(format!("Only {variation} of {count} were queued. {cause}"));
                    break;
                }
            }
        }
        studio.wait(call, &mut jobs, news).await;
        if call.is_cancelled() && !call.halt.is_cancelled() {
            studio.cancel(&mut jobs).await?;
        }
        Ok(studio.report(call, jobs, Wanted::Files, note).await)
    }
}
