//! `/v1/undo`

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::contract::undo::{self as contract, UndoReport, UndoRequest};
use crate::registry::Form;
use crate::server::App;
use crate::server::auth::{Caller, Operator};
use crate::server::extract::{parse_json, read_calls};
use crate::server::problem::Result;

/// Undo file changes
///
/// For the operator. It restores one call, a conversation, a token's calls, or all since a time, newest first.
/// A later change by someone else is never overwritten: it is reported in `conflicts`, and nothing is restored
/// unless `skip_conflicts` is set.
#[utoipa::path(
    post,
    path = "/v1/undo",
    tag = "calls",
    request_body = UndoRequest,
    responses(
        (status = OK, description = "What was restored, and what could not be", body = UndoReport),
    ),
)]
pub(crate) async fn undo(
    State(app): State<App>,
    _: Operator,
    caller: Caller,
    body: Body,
) -> Result<Json<Value>> {
    // The body may name thousands of paths, so it gets the size limit of a call.
    let body = read_calls(&app, &caller.context, body).await?;
    let request: UndoRequest = parse_json(body).await?;
    let arguments = std::future::ready(Ok(json!(request))).boxed();
    let tool = contract::TOOL.to_owned();
    let reply = super::tools::call(&app, caller, tool, arguments, Form::Json).await?;
    Ok(Json(reply.output))
}
