//! `/v1/grants`, and the session approval of one tool, which is a grant too.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::GrantRule;
use crate::contract::{NetworkAccess, Time};
use crate::policy::{Grant, in_words};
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
#[utoipa::path(
    post,
    path = "/v1/agent/tools/{name}/approve",
    tag = "approvals",
    params(("name" = String, Path)),
    request_body = Option<GrantRule>,
    responses((status = OK, description = "Granted", body = ToolApproval)),
)]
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
    let rule = GrantRule {
        tools: vec![tool.clone()],
        ..rule
    };
    let grant = operator.grant(rule).await?;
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
#[utoipa::path(
    delete,
    path = "/v1/agent/tools/{name}/approve",
    tag = "approvals",
    params(("name" = String, Path)),
    responses((status = OK, description = "Revoked", body = ToolRevocation)),
)]
pub(crate) async fn revoke_tool(
    operator: Operator,
    Segment(tool): Segment,
) -> Result<Json<ToolRevocation>> {
    let revoked = operator.revoke_tool_grants(&tool).await?;
    Ok(Json(ToolRevocation {
        approved: false,
        tool,
        revoked,
    }))
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct GrantInfo {
    pub id: String,
    /// The same as `id`.
    grant_id: String,
    /// What it covers, in plain words.
    pub covers: String,
    pub tools: Vec<String>,
    pub token: Option<String>,
    pub session: Option<String>,
    pub paths: Option<Vec<String>>,
    pub command_prefix: Option<String>,
    pub exact_command: bool,
    pub cwd: Option<String>,
    pub hosts: Option<Vec<String>>,
    pub methods: Option<Vec<String>>,
    pub network: NetworkAccess,
    pub undoable_only: bool,
    pub created: Time,
    pub expires: Option<Time>,
    /// It is there again after a restart.
    pub lasting: bool,
    /// It comes from the settings, so revoking it lasts only until the next start.
    pub from_settings: bool,
}

impl GrantInfo {
    fn of(grant: &Grant) -> Self {
        let rule = grant.rule.clone();
        Self {
            id: grant.id.clone(),
            grant_id: grant.id.clone(),
            covers: in_words(&rule),
            tools: rule.tools,
            token: rule.token,
            session: rule.session,
            paths: rule.paths,
            command_prefix: rule.command_prefix.map(String::from),
            exact_command: rule.exact_command,
            cwd: rule.cwd,
            hosts: rule.hosts,
            methods: rule.methods,
            network: rule.network,
            undoable_only: rule.undoable_only,
            created: grant.created,
            expires: grant.expires(),
            lasting: rule.lasting || grant.is_from_settings,
            from_settings: grant.is_from_settings,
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
#[utoipa::path(
    get,
    path = "/v1/grants",
    tag = "approvals",
    responses((status = OK, description = "The grants in force", body = GrantList)),
)]
pub(crate) async fn list_grants(operator: Operator) -> Json<GrantList> {
    let grants = operator.grants();
    Json(GrantList {
        grants: grants.iter().map(|grant| GrantInfo::of(grant)).collect(),
    })
}

/// Grant tools
///
/// For the operator. A call is covered only when all of its effects are. Waiting calls that it covers go on.
#[utoipa::path(
    post,
    path = "/v1/grants",
    tag = "approvals",
    request_body = GrantRule,
    responses((status = OK, description = "Granted", body = GrantInfo)),
)]
pub(crate) async fn create_grant(
    operator: Operator,
    JsonBody(rule): JsonBody<GrantRule>,
) -> Result<Json<GrantInfo>> {
    let grant = operator.grant(rule).await?;
    Ok(Json(GrantInfo::of(&grant)))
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
