//! `post_to_graphchan`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contract::{Call, ErrorCode, Plan, Result, Tool, ToolSpec, WorkspacePath, blocking};
use crate::tools::Workspace;
use crate::tools::media::media_type;
use crate::upstream::graphchan::{Draft, Graphchan};

const MAX_FILES: usize = 32;

pub(super) struct PostToGraphchan {
    pub node: Arc<Graphchan>,
    pub workspace: Workspace,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// The thread to post in.
    thread_id: String,
    /// The text of the post.
    body: String,
    /// Up to 32 pictures, videos or sounds of the workspace to attach.
    #[serde(default)]
    media_paths: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    post_id: String,
    /// Files that could not be attached. The post is out all the same, so do not send it again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_attached: Vec<String>,
}

pub(super) struct Attachment {
    path: WorkspacePath,
    bytes: Vec<u8>,
    mime_type: &'static str,
}

impl Tool for PostToGraphchan {
    type Input = Input;
    type Output = Output;
    type Prepared = (Draft, Vec<Attachment>);

    fn spec(&self) -> ToolSpec {
        super::graphchan_tool(
            "post_to_graphchan",
            "Publish a post in a Graphchan thread, with generated media attached.",
        )
        .only_adds()
        .example(json!({
            "thread_id": "7b1e",
            "body": "Today's fox.",
            "media_paths": ["generated/fox.png"],
        }))
        .error(
            ErrorCode::InvalidArguments,
            "A file is no picture, video or sound.",
        )
        .security(
            "The post and its files go out to peers, under the caller's username. \
             A picture from ComfyUI holds the graph that made it.",
        )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let files = self.read_attachments(call, &input.media_paths).await?;
        let mut plan =
            super::plan_post(&self.node, call, input.thread_id, None, input.body).await?;
        for file in &files {
            let hash = blake3::hash(&file.bytes);
            plan = plan.reads(&file.path).based_on(hash.to_string());
        }
        Ok(plan.map(|draft| (draft, files)))
    }

    async fn run(&self, _: &Call, (draft, files): Self::Prepared) -> Result<Output> {
        let post_id = self.node.post(&draft).await?;
        let mut not_attached = Vec::new();
        for Attachment {
            path,
            bytes,
            mime_type,
        } in files
        {
            let name = path.real().file_name().unwrap_or_default();
            let name = name.to_string_lossy().into_owned();
            if let Err(error) = self.node.attach(&post_id, name, mime_type, bytes).await {
                not_attached.push(format!("{path}: {}", error.detail));
            }
        }
        Ok(Output {
            post_id,
            not_attached,
        })
    }
}

impl PostToGraphchan {
    async fn read_attachments(&self, call: &Call, paths: &[String]) -> Result<Vec<Attachment>> {
        let mut files = Vec::new();
        let mut total_bytes = 0;
        for path in paths {
            let path = self.workspace.existing_file(call, path).await?;
            let workspace = self.workspace.clone();
            let file = blocking(move || Attachment::read(&workspace, path)).await?;
            total_bytes += file.bytes.len();
            if files.len() == MAX_FILES || total_bytes > self.workspace.media.max_file_size() {
                return Err(ErrorCode::TooLarge.with(format!(
                    "A post takes {MAX_FILES} files, of media.max_file_mb together. Attach fewer."
                )));
            }
            files.push(file);
        }
        Ok(files)
    }
}

impl Attachment {
    /// This blocks.
    fn read(workspace: &Workspace, path: WorkspacePath) -> Result<Self> {
        let bytes = workspace.read_media(&path)?;
        let mime_type = media_type(&bytes, &path)?.mime_type();
        Ok(Self {
            path,
            bytes,
            mime_type,
        })
    }
}
