//! Why an OAuth request was refused, in the words of RFC 6749.

use serde::Serialize;
use utoipa::ToSchema;

use crate::contract::{ErrorCode, ToolError};
use crate::store::StoreError;

pub(crate) type Result<T> = std::result::Result<T, OAuthError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OAuthErrorCode {
    InvalidRequest,
    InvalidClient,
    InvalidGrant,
    /// The `resource` is another server.
    InvalidTarget,
    InvalidRedirectUri,
    InvalidClientMetadata,
    UnsupportedGrantType,
    UnsupportedResponseType,
    /// The route's rate limit is used up.
    SlowDown,
    TemporarilyUnavailable,
}

/// A failure of an OAuth route. Its clients read this shape, and no other.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct OAuthError {
    pub error: OAuthErrorCode,
    pub error_description: String,
}

impl OAuthErrorCode {
    pub(crate) fn with(self, description: impl Into<String>) -> OAuthError {
        OAuthError {
            error: self,
            error_description: description.into(),
        }
    }
}

/// A client drops its tokens at `invalid_grant`, so a fault of the daemon needs another code.
pub(super) fn unavailable(error: ToolError) -> OAuthError {
    OAuthErrorCode::TemporarilyUnavailable.with(error.detail)
}

impl From<StoreError> for OAuthError {
    fn from(error: StoreError) -> Self {
        unavailable(error.into())
    }
}

/// For the operator's routes, which answer as the rest of the API does.
impl From<OAuthError> for ToolError {
    fn from(error: OAuthError) -> Self {
        ErrorCode::InvalidRequest.with(error.error_description)
    }
}
