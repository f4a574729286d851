//! Pictures, sound and video in a tool's output.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::Serialize;

use crate::contract::{Call, WorkspacePath};

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Media {
    path: String,
    /// `image`, `video` or `audio`.
    media_kind: String,
    mime_type: String,
    /// The image itself, for tokens with `inline_media`.
    #[serde(skip_serializing_if = "Option::is_none")]
    data_url: Option<String>,
}

/// The type of an image that models can look at, from its first bytes.
pub(crate) fn image_type(head: &[u8]) -> Option<&'static str> {
    infer::get(head)
        .map(|kind| kind.mime_type())
        .filter(|mime| matches!(*mime, "image/png" | "image/jpeg" | "image/gif" | "image/webp"))
}

impl Media {
    pub(crate) fn image(call: &Call, path: &WorkspacePath, mime_type: &str, bytes: &[u8]) -> Self {
        Self {
            path: path.to_string(),
            media_kind: "image".to_owned(),
            mime_type: mime_type.to_owned(),
            data_url: call
                .context
                .inline_media
                .then(|| format!("data:{mime_type};base64,{}", BASE64_STANDARD.encode(bytes))),
        }
    }
}
