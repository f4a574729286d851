//! Why a call or a request failed, in words that a model can act on.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) type Result<T, E = ToolError> = std::result::Result<T, E>;

/// The kind of a failure. Programs branch on this; people and models read the detail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// The request itself is malformed.
    InvalidRequest,
    /// The token is missing, unknown or expired.
    Unauthenticated,
    /// The role, the Host or the Origin is not accepted.
    Forbidden,
    /// The tool is outside the caller's scope or permissions, or is disabled.
    ToolNotAllowed,
    /// A path or an address is out of bounds.
    AccessDenied,
    /// The settings refuse this command.
    CommandNotAllowed,
    /// The operator has yet to decide.
    ApprovalRequired,
    /// The operator said no.
    ApprovalDenied,
    /// No tool has that name.
    UnknownTool,
    /// The thing named does not exist.
    NotFound,
    /// The present state does not allow it.
    Conflict,
    /// The caller left or cancelled.
    Cancelled,
    /// A size limit was passed.
    TooLarge,
    /// The arguments do not fit the tool.
    InvalidArguments,
    /// The bytes are not text in the encoding asked for.
    NotText,
    /// The tool ran and failed.
    ToolFailed,
    /// The token makes too many calls.
    RateLimited,
    /// One call keeps giving one result.
    LoopDetected,
    /// A fault in the daemon or in a tool's code.
    Internal,
    /// A service behind the daemon failed.
    UpstreamError,
    /// The daemon cannot serve this now.
    Unavailable,
    /// The work outlasted its time.
    Timeout,
}

impl ErrorCode {
    pub(crate) fn http_status(self) -> u16 {
        match self {
            Self::InvalidRequest => 400,
            Self::Unauthenticated => 401,
            Self::Forbidden
            | Self::ToolNotAllowed
            | Self::AccessDenied
            | Self::CommandNotAllowed
            | Self::ApprovalRequired
            | Self::ApprovalDenied => 403,
            Self::UnknownTool | Self::NotFound => 404,
            Self::Conflict | Self::Cancelled => 409,
            Self::TooLarge => 413,
            Self::InvalidArguments | Self::NotText | Self::ToolFailed => 422,
            Self::RateLimited | Self::LoopDetected => 429,
            Self::Internal => 500,
            Self::UpstreamError => 502,
            Self::Unavailable => 503,
            Self::Timeout => 504,
        }
    }

    /// An error of this kind. `detail` should name the cause and the next step.
    pub fn with(self, detail: impl Into<String>) -> ToolError {
        ToolError {
            code: self,
            detail: detail.into(),
            approval_id: None,
            approval_url: None,
            retry_after: None,
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A failure with its [`ErrorCode`]. Make one with [`ErrorCode::with`].
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {detail}")]
pub struct ToolError {
    pub(crate) code: ErrorCode,
    pub(crate) detail: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval_id: Option<String>,
    /// Opens the waiting call's card in the console.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval_url: Option<String>,
    #[serde(skip)]
    pub(crate) retry_after: Option<Duration>,
}

impl ToolError {
    /// The kind of failure.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// The cause and the next step.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    pub(crate) fn retry_after(self, wait: Duration) -> Self {
        Self {
            retry_after: Some(wait),
            ..self
        }
    }

    /// Logs the cause instead of sending it, since it may hold paths outside the workspace.
    pub(crate) fn internal(cause: impl fmt::Display) -> Self {
        tracing::error!(%cause, "internal error");
        ErrorCode::Internal
            .with("Something failed inside the daemon. Ask the operator to look at its log.")
    }
}
