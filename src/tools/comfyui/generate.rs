//! `comfyui_generate`

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Studio;
use super::graph::{Graph, Socket};
use super::jobs::{Report, Wanted};
use crate::contract::{
    Approval, Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec, WorkspacePath, blocking,
    random_bytes,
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
    /// Repeats an earlier result. Without it, the workflow's own, or a new one if it is set to randomize.
    seed: Option<u64>,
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
    graph: Graph,
    seeds: BTreeSet<Socket>,
    count: u64,
    uploads: Vec<Upload>,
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
        let (mut graph, schemas) = studio.read_graph(saved).await?;
        let roles = graph.roles(&schemas);
        for (argument, sockets, text) in [
            ("prompt", &roles.positive, input.prompt),
            ("negative_prompt", &roles.negative, input.negative_prompt),
        ] {
            text.filter(|text| !text.is_empty() || !sockets.is_empty())
                .map_or(Ok(()), |text| {
                    graph.set_role(argument, sockets, &roles, &text.into())
                })?;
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
            graph,
            seeds: roles.seeds,
            count: input.count,
            uploads,
        }))
    }

    async fn run(
        &self,
        call: &Call,
        Order {
            mut graph,
            seeds,
            count,
            uploads,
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
        let (news, mut jobs, mut note) = (studio.comfyui.news(call.id()).await, Vec::new(), None);
        for run in 0..count {
            let mut graph = graph.clone();
            // Hosted models and JavaScript clients take no more than 31 bits safely.
            let used = graph.set_seeds(
                &seeds,
                run,
                (u32::from_le_bytes(random_bytes()) >> 1).into(),
            );
            match studio.submit(call, &super::prompt_of(&graph), used).await {
                Ok((_, job)) => jobs.push(job),
                Err(error) if jobs.is_empty() => return Err(error),
                Err(error) => {
                    note = Some(format!(
                        "Only {run} of {count} were queued. {}",
                        error.detail
                    ))
                }
            }
            if note.is_some() {
                break;
            }
        }
        studio.wait(call, &mut jobs, news).await;
        if call.is_cancelled() && !call.halt.is_cancelled() {
            studio.cancel(&mut jobs).await?;
        }
        Ok(studio.report(call, jobs, Wanted::Files, note).await)
    }
}
