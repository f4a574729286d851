//! `write_file` with raw bytes, behind `PUT /v1/files/{path}`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::uploads::{UploadBody, Uploads};
use crate::contract::{Call, ErrorCode, Plan, Result, Tool, ToolError, ToolSpec};
use crate::tools::{Change, Workspace};

pub(super) struct Upload {
    pub workspace: Workspace,
    pub uploads: Arc<Uploads>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    path: String,
    /// Refuse to replace a file.
    #[serde(default)]
    only_new: bool,
    /// Refuse to make one.
    #[serde(default)]
    only_existing: bool,
    expected_version: Option<String>,
    /// Both are missing in the plan that is made before the body is read.
    #[expect(
        dead_code,
        reason = "it is for the record, and for the person who approves"
    )]
    size: Option<u64>,
    blake3: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    path: String,
    size: u64,
    version: String,
    blake3: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_id: Option<String>,
}

impl Tool for Upload {
    type Input = Input;
    type Output = Output;
    /// `None` in the plan that is made before the body is read.
    type Prepared = Option<(Change, Arc<UploadBody>, Output)>;

    fn spec(&self) -> ToolSpec {
        super::changing_tool("write_file", "Upload a file.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let Self { workspace, uploads } = self;
        let existing = workspace
            .open_for_rewrite(call, &input.path, input.expected_version)
            .await?;
        if input.only_new && existing.exists() {
            return Err(ErrorCode::Conflict.with(format!(
                "{} exists already, so nothing was written.",
                existing.path.quoted()
            )));
        }
        if input.only_existing && !existing.exists() {
            return Err(ErrorCode::Conflict.with(format!(
                "{} does not exist, so nothing was written.",
                existing.path.quoted()
            )));
        }
        let Some(hash) = input.blake3 else {
            return Ok(Plan::new(None));
        };
        let body = uploads.find(&call.context, &input.path, &hash)?;
        let mut output = Output {
            path: existing.path.to_string(),
            size: body.size,
            version: existing.version().unwrap_or_default(),
            blake3: hash,
            note: None,
            call_id: None,
        };
        let plan = existing.plan(move |existing| {
            let plan = existing.rewrite_from(&body.file, body.size, body.hash)?;
            output.note = super::note(plan.intent.preview.warnings.iter().map(String::as_str));
            Ok(plan.map(|change| Some((change, body, output))))
        });
        plan.await
    }

    async fn run(&self, call: &Call, prepared: Self::Prepared) -> Result<Output> {
        let Self { workspace, uploads } = self;
        let (change, body, output) =
            prepared.ok_or_else(|| ToolError::internal("an upload ran with no body"))?;
        let written = change.commit(&workspace.journal, call).await;
        uploads.release(body).await;
        let written = written?;
        Ok(Output {
            call_id: written.map(|_| call.id.to_string()),
            version: written.map_or(output.version, |stamp| stamp.version()),
            ..output
        })
    }
}
