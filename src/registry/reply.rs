//! The answer to a call, and the ways that it is put to a model.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::contract::plain::TextForm;
use crate::contract::{CallId, ErrorCode, Image, Result, WorkState};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub call_id: CallId,
    pub tool: String,
    pub duration_ms: u64,
    pub result: Result<Value>,
}

impl Reply {
    /// Whether the work outlasted this reply.
    pub(crate) fn goes_on(&self) -> bool {
        match &self.result {
            Ok(output) => WorkState::of(output) == WorkState::Running,
            Err(error) => error.code == ErrorCode::Timeout && error.approval_id.is_some(),
        }
    }

    /// Takes inline images out of the output, where they would flood a model as text.
    pub(crate) fn take_images(&mut self) -> Vec<Image> {
        match &mut self.result {
            Ok(output) => Image::take_all_from(output),
            Err(_) => Vec::new(),
        }
    }

    /// The output in the tool's own words. A failure is its code and its detail, which has any
    /// link.
    pub(crate) fn as_text(&self, form: TextForm) -> String {
        match &self.result {
            Ok(output) => form(output).to_string(),
            Err(error) => error.to_string(),
        }
    }

    /// Text as it is, and anything else as JSON. A failure is
    /// `{"error": code, "detail", "approval_id", "approval_url"}`.
    pub(crate) fn for_model(&self) -> String {
        match &self.result {
            Ok(Value::String(text)) => text.clone(),
            Ok(output) => output.to_string(),
            Err(error) => {
                let mut failure = json!({"error": error.code, "detail": error.detail});
                if let Some(id) = &error.approval_id {
                    failure["approval_id"] = id.as_str().into();
                }
                if let Some(url) = &error.approval_url {
                    failure["approval_url"] = url.as_str().into();
                }
                failure.to_string()
            }
        }
    }
}
