//! `/v1/grants`, and the session approval of one tool, which is a grant too.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::GrantRule;
use crate::contract::Time;
use crate::policy::Grant;
use crate::server::Problem;
use crate::server::auth::Operator;
use crate::server::extract::{JsonBody, Segment};
use crate::server::problem::Result;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ToolApproval {
    approved: bool,
    tool: String,
    grant_id: String,
}

/// Approve a tool for this run of the daemon
///
/// For the operator. With no body it covers every call of the tool until the daemon stops. A body narrows it.
#[utoipa::path(post, path = "/v1/agent/tools/{name}/approve", tag = "approvals", params(("name" = String, Path)),
    request_body = Option<GrantRule>, responses((status = OK, description = "Granted", body = ToolApproval)))]
pub(crate) async fn approve_tool(
    operator: Operator,
    Segment(tool): Segment,
    JsonBody(rule): JsonBody<GrantRule>,
) -> Result<Json<ToolApproval>> {
    if rule.tools.iter().any(|other| *other != tool) {
        return Err(Problem::invalid(
            "The path names the tool. To grant several, use POST /v1/grants.",
        ));
    }
    let grant = operator
        .grant(GrantRule {
            tools: vec![tool.clone()],
            ..rule
        })
        .await?;
    Ok(Json(ToolApproval {
        approved: true,
        tool,
        grant_id: grant.id.clone(),
    }))
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ToolRevocation {
    /// Always false.
    approved: bool,
    tool: String,
    /// The grants that named the tool. One that names others too lives on for those.
    revoked: Vec<String>,
}

/// Revoke a tool's grants
///
/// For the operator.
#[utoipa::path(delete, path = "/v1/agent/tools/{name}/approve", tag = "approvals", params(("name" = String, Path)),
    responses((status = OK, description = "Revoked", body = ToolRevocation)))]
pub(crate) async fn revoke_tool(
    operator: Operator,
    Segment(tool): Segment,
) -> Result<Json<ToolRevocation>> {
    Ok(Json(ToolRevocation {
        approved: false,
        revoked: operator.revoke_tool_grants(&tool).await?,
        tool,
    }))
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct GrantInfo {
    pub id: String,
    /// The same as `id`.
    grant_id: String,
    pub tools: Vec<String>,
    pub token: Option<String>,
    pub session: Option<String>,
    pub paths: Option<Vec<String>>,
    pub command_prefix: Option<String>,
    pub hosts: Option<Vec<String>>,
    pub network: crate::contract::NetworkAccess,
    pub created: Time,
    pub expires: Option<Time>,
    /// It comes from the settings, so it is back after a restart.
    pub lasting: bool,
}

impl GrantInfo {
    fn of(grant: &Grant) -> Self {
        let GrantRule {
            tools,
            token,
            session,
            paths,
            command_prefix,
            hosts,
            network,
            ttl_secs: _,
        } = grant.rule.clone();
        let (id, command_prefix) = (grant.id.clone(), command_prefix.map(String::from));
        let Grant {
            created,
            expires,
            lasting,
            ..
        } = *grant;
        Self {
            grant_id: id.clone(),
            id,
            tools,
            token,
            session,
            paths,
            command_prefix,
            hosts,
            network,
            created,
            expires,
            lasting,
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct GrantList {
    pub grants: Vec<GrantInfo>,
}

/// List the grants
///
/// For the operator.
#[utoipa::path(get, path = "/v1/grants", tag = "approvals", responses((status = OK, description = "The grants in force", body = GrantList)))]
pub(crate) async fn list_grants(operator: Operator) -> Json<GrantList> {
    Json(GrantList {
        grants: operator
            .grants()
            .iter()
            .map(|grant| GrantInfo::of(grant))
            .collect(),
    })
}

/// Grant tools
///
/// For the operator. A call is covered only when all of its effects are. Waiting calls that it covers go on.
#[utoipa::path(post, path = "/v1/grants", tag = "approvals", request_body = GrantRule, responses((status = OK, description = "Granted", body = GrantInfo)))]
pub(crate) async fn create_grant(
    operator: Operator,
    JsonBody(rule): JsonBody<GrantRule>,
) -> Result<Json<GrantInfo>> {
    Ok(Json(GrantInfo::of(&*operator.grant(rule).await?)))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Revoked {
    /// The grant's id, or the token's name.
    pub revoked: String,
}

/// Revoke a grant
///
/// For the operator.
#[utoipa::path(delete, path = "/v1/grants/{id}", tag = "approvals", params(("id" = String, Path)),
    responses((status = OK, description = "Revoked", body = Revoked)))]
pub(crate) async fn revoke_grant(
    operator: Operator,
    Segment(id): Segment,
) -> Result<Json<Revoked>> {
    operator.revoke_grant(&id).await?;
    Ok(Json(Revoked { revoked: id }))
}
