//! `publish_media_to_chat`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Media;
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
        ToolSpec::new("publish_media_to_chat", "Get links that show workspace files to the user. Put each one's markdown in your answer.")
            .category("media")
            .permissions([Permission::Read])
            .approval(Approval::Never)
            .example(json!({"paths": ["plots/sales.png"], "caption": "Sales by month"}))
            .error(ErrorCode::AccessDenied, "A path is outside the workspace or on the deny list.")
            .error(ErrorCode::TooLarge, "A file is over `media.max_file_mb`.")
            .security("Whoever has a link and can reach the daemon gets that file, until the link expires or its token is revoked. HTML is only a download, and SVG runs no script.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        if !(1..=MAX_FILES).contains(&input.paths.len()) {
            return Err(ErrorCode::InvalidArguments
                .with(format!("paths must hold 1 to {MAX_FILES} files.")));
        }
        let paths = futures_util::future::try_join_all(
            input
                .paths
                .iter()
                .map(|path| self.0.existing_file(call, path)),
        )
        .await?;
        Ok(paths
            .iter()
            .fold(Plan::new(()), Plan::reads)
            .map(|()| (paths, input.caption.filter(|caption| !caption.is_empty()))))
    }

    async fn run(&self, call: &Call, (paths, caption): Self::Prepared) -> Result<Output> {
        let (workspace, call) = (self.0.clone(), call.clone());
        blocking(move || {
            Ok(Output {
                media: paths
                    .iter()
                    .map(|path| workspace.publish(&call, path, caption.as_deref()))
                    .collect::<Result<_>>()?,
            })
        })
        .await
    }
}
