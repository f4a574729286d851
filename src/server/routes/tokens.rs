//! `/v1/tokens`

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::grants::Revoked;
use crate::contract::{Mode, Permission, Role, Time, Token, TokenScope, ToolContext, blocking};
use crate::registry::TokenSpec;
use crate::sandbox::commands::Tier;
use crate::sandbox::files::{LastLink, View};
use crate::server::auth::Operator;
use crate::server::extract::{JsonBody, Segment};
use crate::server::problem::Result;
use crate::server::{App, Problem};

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct TokenInfo {
    pub name: String,
    pub role: Role,
    #[serde(flatten)]
    pub scope: TokenScope,
    /// Null follows the daemon's mode.
    #[serde(default)]
    pub mode: Option<Mode>,
    pub created: Time,
    pub expires: Option<Time>,
}

impl TokenInfo {
    pub(super) fn of(token: &Token) -> Self {
        Self {
            name: token.name.clone(),
            role: token.role,
            scope: token.scope.clone(),
            mode: token.mode(),
            created: token.created,
            expires: token.expires,
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct TokenList {
    pub tokens: Vec<TokenInfo>,
}

/// List the tokens
///
/// For the operator. Their secrets are not stored, so they cannot be shown.
#[utoipa::path(
    get,
    path = "/v1/tokens",
    tag = "tokens",
    responses((status = OK, description = "The live tokens", body = TokenList)),
)]
pub(crate) async fn list_tokens(State(app): State<App>, _: Operator) -> Json<TokenList> {
    let tokens = app.registry.store.tokens.list();
    Json(TokenList {
        tokens: tokens.iter().map(|token| TokenInfo::of(token)).collect(),
    })
}

/// A misspelt field is refused, since it would leave the token wider than was meant.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewToken {
    /// Up to 64 letters, digits and `. _ - @`.
    #[schema(example = "open-webui")]
    pub name: String,
    /// Recorded with calls that name no user.
    pub username: Option<String>,
    /// The frontend asks a person itself, so tools at the `autonomous` level run unasked.
    #[serde(default)]
    pub interactive: bool,
    /// Without it, all four.
    pub permissions: Option<Vec<Permission>>,
    /// When set, the only tools that the token may call.
    pub allowed_tools: Option<Vec<String>>,
    pub disallowed_tools: Option<Vec<String>>,
    /// A folder of the workspace that is the token's whole world, commands included.
    pub root: Option<String>,
    /// Images in replies carry a `data_url`.
    #[serde(default)]
    pub inline_media: bool,
    /// The person's clicks and shell in Open WebUI act unasked. Whoever holds the key can use both.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pane: bool,
    /// Each user id gets a folder under `users/`, and jobs, notes, undo, calls, events and a loopback of its own.
    /// Whoever holds the key can claim any id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub per_user: bool,
    /// Without it, the token follows the daemon's mode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// How long it lasts. Without it, until it is revoked.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub ttl_secs: Option<NonZeroU32>,
}

impl NewToken {
    pub(super) async fn into_spec(self, app: &App, operator: &Operator) -> Result<TokenSpec> {
        let NewToken {
            name,
            username,
            interactive,
            permissions,
            allowed_tools,
            disallowed_tools,
            root,
            inline_media,
            pane,
            per_user,
            mode,
            ttl_secs,
        } = self;
        let root = resolve_root(app, operator, root).await?;
        let scope = TokenScope {
            username,
            interactive,
            permissions: permissions.unwrap_or(Permission::ALL.to_vec()),
            allowed_tools,
            disallowed_tools: disallowed_tools.unwrap_or_default(),
            root,
            inline_media,
            pane,
            per_user,
        };
        let users = scope.users_folder();
        if per_user && !app.root.is_writable(users.as_ref()) {
            return Err(Problem::invalid(format!(
                "per_user makes folders in {users}, which is not in workspace.writable. Give the \
                 token a root that is."
            )));
        }
        Ok(TokenSpec {
            name,
            scope,
            mode,
            ttl: ttl_secs.map(|secs| Duration::from_secs(secs.get().into())),
        })
    }
}

/// A token's folder, from the workspace root. `None` for the whole workspace.
///
/// Links are resolved now and never again, so that no later link can move the token's world.
async fn resolve_root(
    app: &App,
    operator: &Operator,
    asked: Option<String>,
) -> Result<Option<String>> {
    let Some(asked) = asked else {
        return Ok(None);
    };
    let workspace = Arc::clone(&app.root);
    let context = ToolContext::of(Arc::clone(&operator.token));
    let resolve = move || {
        let view = View::of(&workspace, &context)?;
        view.resolve(&asked, LastLink::Follow)?.folder()
    };
    let folder = blocking(resolve)
        .await
        .map_err(|error| Problem::invalid(format!("root: {}", error.detail)))?;
    Ok(Some(folder.in_workspace()).filter(|folder| folder != "."))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct CreatedToken {
    /// The secret. It is shown only here.
    pub token: String,
    /// What this token does not protect on this machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub info: TokenInfo,
}

/// Create an agent token
///
/// For the operator.
#[utoipa::path(
    post,
    path = "/v1/tokens",
    tag = "tokens",
    request_body = NewToken,
    responses((status = OK, description = "Created", body = CreatedToken)),
)]
pub(crate) async fn create_token(
    State(app): State<App>,
    operator: Operator,
    JsonBody(new): JsonBody<NewToken>,
) -> Result<Json<CreatedToken>> {
    let spec = new.into_spec(&app, &operator).await?;
    let (token, secret) = operator.create_token(spec).await?;
    Ok(Json(CreatedToken {
        token: secret.expose_secret().to_owned(),
        warnings: Vec::from_iter(isolation_warning(&app, &token.scope).map(str::to_owned)),
        info: TokenInfo::of(&token),
    }))
}

/// What this machine's sandbox lets one user of a `per_user` token see of another.
fn isolation_warning(app: &App, scope: &TokenScope) -> Option<&'static str> {
    if !scope.per_user || !scope.permissions.contains(&Permission::Execute) {
        return None;
    }
    match app.runner.sandbox.usable_tier().ok()? {
        Tier::Bubblewrap(_) => None,
        Tier::Landlock(_) => Some(
            "Under Landlock, a user's commands can see the others' command lines and /dev/shm, and \
             the size and time of a file whose name they know. bubblewrap hides these.",
        ),
        Tier::None => {
            Some("With no sandbox, a user's commands can read and change the others' files.")
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TokenChange {
    /// Null follows the daemon's mode.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required = true)]
    pub mode: Option<Mode>,
}

/// Switch a token's mode
///
/// For the operator. It is in force at once, and outlasts a restart.
#[utoipa::path(
    patch,
    path = "/v1/tokens/{name}",
    tag = "tokens",
    params(("name" = String, Path)),
    request_body = TokenChange,
    responses((status = OK, description = "The token", body = TokenInfo)),
)]
pub(crate) async fn change_token(
    operator: Operator,
    Segment(name): Segment,
    JsonBody(change): JsonBody<TokenChange>,
) -> Result<Json<TokenInfo>> {
    let token = operator.set_token_mode(&name, change.mode).await?;
    Ok(Json(TokenInfo::of(&token)))
}

/// Revoke a token
///
/// For the operator. Its calls, event streams, jobs, grants and waiting approvals end at once.
#[utoipa::path(delete, path = "/v1/tokens/{name}", tag = "tokens", params(("name" = String, Path)),
    responses((status = OK, description = "Revoked", body = Revoked)))]
pub(crate) async fn revoke_token(
    operator: Operator,
    Segment(name): Segment,
) -> Result<Json<Revoked>> {
    operator.revoke_token(&name).await?;
    Ok(Json(Revoked { revoked: name }))
}
