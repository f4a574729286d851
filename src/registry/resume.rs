//! The declaration of `resume_call`. What a call of it does is in `attempt/resuming.rs`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::contract::{Approval, Call, ErrorCode, Plan, Result, Tool, ToolError, ToolSpec};

pub(crate) const NAME: &str = "resume_call";

/// Only a declaration: the registry turns a call of it into the call that it resumes.
pub(super) struct ResumeCall;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// The approval_id of an approval_required error, or the call_id of a call that is still running.
    pub approval_id: String,
}

impl Tool for ResumeCall {
    type Input = Input;
    type Output = Value;
    type Prepared = std::convert::Infallible;

    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            NAME,
            "Wait for the operator's decision on a call that needed approval, then run that call \
             and give its result.",
        )
        .category("approvals")
        .approval(Approval::Never)
        .acts_unasked()
        .polls()
        .example(json!({"approval_id": "apr_1f0c9a7be2d4"}))
        .error(
            ErrorCode::ApprovalRequired,
            "The operator has still not decided.",
        )
        .error(ErrorCode::ApprovalDenied, "The operator said no.")
        .error(
            ErrorCode::NotFound,
            "The id is another token's, has expired, or is from before a restart.",
        )
        .error(
            ErrorCode::Conflict,
            "The approval was already used, or what the call touches has changed since its \
             preview.",
        )
        .security(
            "It approves nothing. The call runs once, as previewed, and is recorded under its own \
             tool's name. For one of a command's `blocked_hosts` it only waits for the decision, \
             and runs nothing.",
        )
    }

    async fn plan(&self, _: &Call, _: Input) -> Result<Plan<Self::Prepared>> {
        Err(ToolError::internal(
            "resume_call was planned as an ordinary tool",
        ))
    }

    async fn run(&self, _: &Call, never: Self::Prepared) -> Result<Value> {
        match never {}
    }
}
