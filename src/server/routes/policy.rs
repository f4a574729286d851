//! `/v1/policy`

use axum::Json;
use axum::extract::State;

use crate::policy::{Policy, PolicyChange};
use crate::server::App;
use crate::server::auth::Operator;
use crate::server::extract::JsonBody;
use crate::server::problem::Result;

/// Show the policy
///
/// For the operator.
#[utoipa::path(
    get,
    path = "/v1/policy",
    tag = "daemon",
    responses((status = OK, description = "The policy in force", body = Policy)),
)]
pub(crate) async fn get_policy(State(app): State<App>, _: Operator) -> Json<Policy> {
    Json(app.registry.policy())
}

/// Change the policy or the mode, or pause
///
/// For the operator. It is in force at once, and until the daemon stops. A pause also outlasts a restart.
#[utoipa::path(patch, path = "/v1/policy", tag = "daemon", request_body = PolicyChange,
    responses((status = OK, description = "The policy in force", body = Policy)))]
pub(crate) async fn change_policy(
    operator: Operator,
    JsonBody(change): JsonBody<PolicyChange>,
) -> Result<Json<Policy>> {
    Ok(Json(operator.change_policy(change).await?))
}
