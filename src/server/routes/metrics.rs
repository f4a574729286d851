//! `/metrics`

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use crate::contract::{ErrorCode, ToolError};
use crate::server::App;
use crate::server::auth::Bearer;
use crate::server::problem::Result;

/// Give metrics to Prometheus
///
/// Calls, refusals and latencies by tool, and the approvals that wait. A token with no permissions is enough.
#[utoipa::path(
    get,
    path = "/metrics",
    tag = "daemon",
    responses(
        (
            status = OK,
            description = "The metrics",
            content_type = "application/openmetrics-text",
            body = String,
        ),
    ),
)]
pub(crate) async fn metrics(
    State(app): State<App>,
    Bearer(token): Bearer,
) -> Result<impl IntoResponse> {
    if token.is_of_user() {
        let detail = "The metrics count all users' calls, so a per_user token cannot read them. \
                      Ask the operator for another token.";
        return Err(ErrorCode::Forbidden.with(detail).into());
    }
    let text = app.registry.metrics().map_err(ToolError::internal)?;
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, kind)], text))
}
