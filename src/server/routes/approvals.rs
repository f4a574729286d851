//! `/v1/approvals`

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::registry::{PendingApproval, Verdict};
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
#[utoipa::path(
    get,
    path = "/v1/approvals",
    tag = "approvals",
    responses((status = OK, description = "The waiting calls", body = ApprovalList)),
)]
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
    /// Set if it was no call that waited, but a command's connection to this host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// What follows: whether the call runs now, or what it still needs.
    #[serde(default)]
    pub note: String,
}

impl Decided {
    fn of(Verdict { ticket, note }: Verdict, approved: bool) -> Self {
        Self {
            id: ticket.id.clone(),
            tool: ticket.request.tool.clone(),
            approved,
            host: ticket.request.intent.connection().map(str::to_owned),
            note: note.to_owned(),
        }
    }
}

/// Approve one call
///
/// For the operator. The call runs once, as previewed, when its caller is waiting for it. A host is
/// allowed to the command that waits for it, or else to that command's next run.
#[utoipa::path(
    post,
    path = "/v1/approvals/{id}/approve",
    tag = "approvals",
    params(("id" = String, Path)),
    responses((status = OK, description = "Approved", body = Decided)),
)]
pub(crate) async fn approve(operator: Operator, Segment(id): Segment) -> Result<Json<Decided>> {
    let verdict = operator.approve(&id).await?;
    Ok(Json(Decided::of(verdict, true)))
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
#[utoipa::path(
    post,
    path = "/v1/approvals/{id}/deny",
    tag = "approvals",
    params(("id" = String, Path)),
    request_body = Option<Denial>,
    responses((status = OK, description = "Denied", body = Decided)),
)]
pub(crate) async fn deny(
    operator: Operator,
    Segment(id): Segment,
    JsonBody(denial): JsonBody<Denial>,
) -> Result<Json<Decided>> {
    let verdict = operator.deny(&id, denial.reason).await?;
    Ok(Json(Decided::of(verdict, false)))
}
