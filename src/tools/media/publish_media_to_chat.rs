//! `publish_media_to_chat`

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::publishing::Media;
use crate::contract::{
    Approval, Call, ErrorCode, Permission, Plan, Result, Tool, ToolSpec, WorkspacePath, blocking,
};
use crate::tools::Workspace;

const MAX_FILES: usize = 32;

pub(super) struct PublishMediaToChat(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// Up to 32 pictures, videos, sounds or other files.
    paths: Vec<String>,
    /// The text of their links.
    caption: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    media: Vec<Media>,
}

impl Tool for PublishMediaToChat {
    type Input = Input;
    type Output = Output;
    type Prepared = (Vec<WorkspacePath>, Option<String>);

    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            "publish_media_to_chat",
            "Get links that show workspace files to the user. \
             Put each one's markdown in your answer.",
        )
        .category("media")
        .permissions([Permission::Read])
        .approval(Approval::Never)
        .example(json!({"paths": ["plots/sales.png"], "caption": "Sales by month"}))
        .error(
            ErrorCode::AccessDenied,
            "A path is outside the workspace or on the deny list.",
        )
        .error(ErrorCode::TooLarge, "A file is over `media.max_file_mb`.")
        .security(
            "Whoever has a link and can reach the daemon gets that file, until the link expires \
             or its token is revoked. HTML is only a download, and SVG runs no script.",
        )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        if !(1..=MAX_FILES).contains(&input.paths.len()) {
            return Err(ErrorCode::InvalidArguments
                .with(format!("paths must hold 1 to {MAX_FILES} files.")));
        }
        let lookups = input
            .paths
            .iter()
            .map(|path| self.0.existing_file(call, path));
        let paths = try_join_all(lookups).await?;
        let caption = input.caption.filter(|caption| !caption.is_empty());
        let plan = paths.iter().fold(Plan::new(()), Plan::reads);
        Ok(plan.map(|()| (paths, caption)))
    }

    async fn run(&self, call: &Call, (paths, caption): Self::Prepared) -> Result<Output> {
        let workspace = self.0.clone();
        let call = call.clone();
        blocking(move || {
            let mut media = Vec::new();
            for path in &paths {
                media.push(workspace.publish(&call, path, caption.as_deref())?);
            }
            Ok(Output { media })
        })
        .await
    }
}
