//! Every failure becomes a reply here, as RFC 9457 describes.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::contract::{CallId, ErrorCode, ToolError};
use crate::store::StoreError;

pub(super) type Result<T, E = Problem> = std::result::Result<T, E>;

/// A failure.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Problem {
    /// Always `about:blank`: `code` tells the kinds apart.
    r#type: String,
    title: String,
    status: u16,
    pub code: ErrorCode,
    /// The cause and the next step.
    pub detail: String,
    /// The call's id in the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    call_id: Option<CallId>,
    /// What the operator decides, and what `resume_call` takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// With `approval_required`, a link to that card in the console. It holds no credential.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_url: Option<String>,
    /// The same as the `Retry-After` header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retry_after_secs: Option<u32>,
}

impl Problem {
    pub(super) fn of_call(error: ToolError, call_id: CallId) -> Self {
        Self {
            call_id: Some(call_id),
            ..error.into()
        }
    }

    pub(super) fn invalid(detail: impl Into<String>) -> Self {
        ErrorCode::InvalidRequest.with(detail).into()
    }

    pub(super) fn wrong_method() -> Self {
        Self::invalid(
            "This route does not take that method. The Allow header lists those that it does.",
        )
        .with_status(405)
    }

    pub(super) fn with_status(self, status: u16) -> Self {
        Self {
            status,
            title: title_of(status),
            ..self
        }
    }
}

fn title_of(status: u16) -> String {
    let reason = StatusCode::from_u16(status)
        .ok()
        .and_then(|status| status.canonical_reason());
    reason.unwrap_or_default().to_owned()
}

impl From<ToolError> for Problem {
    fn from(error: ToolError) -> Self {
        let ToolError {
            code,
            detail,
            approval_id,
            approval_url,
            retry_after,
        } = error;
        let status = code.http_status();
        Self {
            r#type: "about:blank".to_owned(),
            title: title_of(status),
            status,
            code,
            detail,
            call_id: None,
            approval_id,
            approval_url,
            retry_after_secs: retry_after.map(|wait| wait.as_secs_f64().ceil().max(1.0) as u32),
        }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        ToolError::from(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.respond_with(())
    }
}

impl Problem {
    /// The fields of `more` join the problem's own.
    pub(super) fn respond_with(self, more: impl Serialize) -> Response {
        #[derive(Serialize)]
        struct Extended<'a, T> {
            #[serde(flatten)]
            problem: &'a Problem,
            #[serde(flatten)]
            more: T,
        }
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let body = axum::Json(Extended {
            problem: &self,
            more,
        });
        let mut response = (status, content_type, body).into_response();
        let headers = response.headers_mut();
        if let Some(secs) = self.retry_after_secs {
            headers.insert(header::RETRY_AFTER, secs.into());
        }
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
