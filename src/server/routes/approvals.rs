//! `/v1/approvals`

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::registry::PendingApproval;
use crate::server::auth::Operator;
use crate::server::extract::{JsonBody, Segment};
use crate::server::problem::Result;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ApprovalList {
    pub approvals: Vec<PendingApproval>,
}

/// List the calls that wait for approval
///
/// For the operator. Oldest first.
#[utoipa::path(get, path = "/v1/approvals", tag = "approvals", responses((status = OK, description = "The waiting calls", body = ApprovalList)))]
pub(crate) async fn list_approvals(operator: Operator) -> Json<ApprovalList> {
    Json(ApprovalList {
        approvals: operator.pending_approvals(),
    })
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Decided {
    pub id: String,
    pub tool: String,
    pub approved: bool,
}

/// Approve one call
///
/// For the operator. The call runs once, as previewed, when its caller is waiting for it.
#[utoipa::path(post, path = "/v1/approvals/{id}/approve", tag = "approvals", params(("id" = String, Path)),
    responses((status = OK, description = "Approved", body = Decided)))]
pub(crate) async fn approve(operator: Operator, Segment(id): Segment) -> Result<Json<Decided>> {
    Ok(Json(Decided {
        tool: operator.approve(&id).await?,
        id,
        approved: true,
    }))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Denial {
    /// It reaches the agent.
    pub reason: Option<String>,
}

/// Deny one call
///
/// For the operator.
#[utoipa::path(post, path = "/v1/approvals/{id}/deny", tag = "approvals", params(("id" = String, Path)), request_body = Option<Denial>,
    responses((status = OK, description = "Denied", body = Decided)))]
pub(crate) async fn deny(
    operator: Operator,
    Segment(id): Segment,
    JsonBody(denial): JsonBody<Denial>,
) -> Result<Json<Decided>> {
    Ok(Json(Decided {
        tool: operator.deny(&id, denial.reason).await?,
        id,
        approved: false,
    }))
}
