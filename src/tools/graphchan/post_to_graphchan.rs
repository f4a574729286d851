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

pub(super) struct PostToGraphchan(pub Arc<Graphchan>, pub Workspace);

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

impl Tool for PostToGraphchan {
    type Input = Input;
    type Output = Output;
    type Prepared = (Draft, Vec<(WorkspacePath, Vec<u8>)>);

    fn spec(&self) -> ToolSpec {
        super::graphchan_tool("post_to_graphchan", "Publish a post in a Graphchan thread, with generated media attached.")
            .only_adds()
            .example(json!({"thread_id": "7b1e", "body": "Today's fox.", "media_paths": ["generated/fox.png"]}))
            .error(ErrorCode::InvalidArguments, "A file is no picture, video or sound.")
            .security("The post and its files go out to peers, under the caller's username. A picture from ComfyUI holds the graph that made it.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let (mut files, mut total) = (Vec::new(), 0);
        for path in &input.media_paths {
            let (workspace, path) = (self.1.clone(), self.1.existing_file(call, path).await?);
            let (bytes, path) =
                blocking(move || workspace.read_media(&path).map(|bytes| (bytes, path))).await?;
            media_type(&bytes, &path)?;
            total += bytes.len();
            if files.len() == MAX_FILES || total > self.1.media.max_file_size() {
                return Err(ErrorCode::TooLarge.with(format!(
                    "A post takes {MAX_FILES} files, of media.max_file_mb together. Attach fewer."
                )));
            }
            files.push((path, bytes));
        }
        let mut plan = super::plan_post(&self.0, call, input.thread_id, None, input.body).await?;
        for (path, bytes) in &files {
            plan = plan.reads(path).based_on(blake3::hash(bytes).to_string());
        }
        Ok(plan.map(|draft| (draft, files)))
    }

    async fn run(&self, _: &Call, (draft, files): Self::Prepared) -> Result<Output> {
        let mut output = Output {
            post_id: self.0.post(&draft).await?,
            not_attached: Vec::new(),
        };
        for (path, bytes) in files {
            let name = path
                .real()
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            if let Err(error) = self
                .0
                .attach(
                    &output.post_id,
                    name,
                    media_type(&bytes, &path)?.mime_type(),
                    bytes,
                )
                .await
            {
                output
                    .not_attached
                    .push(format!("{path}: {}", error.detail));
            }
        }
        Ok(output)
    }
}
