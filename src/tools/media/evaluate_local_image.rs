//! `evaluate_local_image`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::picture::Picture;
use super::publishing::Media;
use crate::contract::{Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec, blocking};
use crate::tools::Workspace;
use crate::upstream::model::Model;

pub(super) struct EvaluateLocalImage {
    pub workspace: Workspace,
    pub model: Arc<Model>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// A PNG, JPEG, GIF or WebP image.
    path: String,
    /// What to find out. Without it, the image is described.
    question: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    answer: String,
    media: Vec<Media>,
}

impl Tool for EvaluateLocalImage {
    type Input = Input;
    type Output = Output;
    type Prepared = (Picture, String);

    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            "evaluate_local_image",
            "Ask a vision model about an image in the workspace.",
        )
        .category("media")
        .permissions([Permission::Read, Permission::Network])
        .timeout(std::time::Duration::from_secs(3600))
        .only_adds()
        .example(json!({"path": "generated/fox.png", "question": "Does the fox have four legs?"}))
        .error(
            ErrorCode::InvalidArguments,
            "The file is not such an image, or is damaged.",
        )
        .error(
            ErrorCode::TooLarge,
            "The image has over 120 million pixels.",
        )
        .error(
            ErrorCode::UpstreamError,
            "The model is unreachable, or takes no images.",
        )
        .security("The image goes to `model.url`, scaled to 2048 pixels a side at most.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let picture = read_picture(&self.workspace, call, &input.path).await?;
        let host = self.model.service.host();
        let question = input
            .question
            .filter(|question| !question.is_empty())
            .unwrap_or("Describe this image in detail.".to_owned());
        let summary = format!(
            "Send {} to the model at {host}",
            picture.path.in_workspace()
        );
        let plan = Plan::new(())
            .reads(&picture.path)
            .summary(summary)
            .contacts(host)
            .based_on(blake3::hash(&picture.bytes).to_string());
        Ok(plan.map(|()| (picture, question)))
    }

    async fn run(&self, call: &Call, (picture, question): Self::Prepared) -> Result<Output> {
        let path = picture.path.clone();
        let data_url = blocking(move || picture.data_url()).await?;
        let answer = self.model.look_at(data_url, &question).await?;
        let workspace = self.workspace.clone();
        let call = call.clone();
        let media = blocking(move || workspace.publish(&call, &path, None)).await?;
        Ok(Output {
            answer,
            media: vec![media],
        })
    }
}

async fn read_picture(workspace: &Workspace, call: &Call, path: &str) -> Result<Picture> {
    let path = workspace.existing_file(call, path).await?;
    let workspace = workspace.clone();
    blocking(move || Picture::of(workspace.read_media(&path)?, path)).await
}
