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
#[utoipa::path(post, path = "/v1/undo", tag = "calls", request_body = UndoRequest,
    responses((status = OK, description = "What was restored, and what could not be", body = UndoReport)))]
pub(crate) async fn undo(
    State(app): State<App>,
    _: Operator,
    caller: Caller,
    body: Body,
) -> Result<Json<Value>> {
    // It may name thousands of paths.
    let request: UndoRequest = parse_json(read_calls(&app, &caller.context, body).await?).await?;
    let arguments = std::future::ready(Ok(json!(request))).boxed();
    Ok(Json(
        super::tools::call(
            &app,
            caller,
            contract::TOOL.to_owned(),
            arguments,
            Form::Json,
        )
        .await?
        .output,
    ))
}
