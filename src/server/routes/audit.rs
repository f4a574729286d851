//! `/v1/audit`

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::TryStreamExt;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::server::auth::Operator;
use crate::server::extract::Query;
use crate::server::problem::Result;
use crate::server::{App, Problem};
use crate::store::Verification;

/// Export the audit log
///
/// For the operator. Every record, oldest first, as JSON Lines. A line's `hash` is BLAKE3 of the hash before it
/// (32 bytes) and the line without its `hash` field.
#[utoipa::path(
    get,
    path = "/v1/audit",
    tag = "calls",
    responses(
        (
            status = OK,
            description = "The records",
            content_type = "application/x-ndjson",
            body = String,
        ),
    ),
)]
pub(crate) async fn export_audit(State(app): State<App>, _: Operator) -> Result<impl IntoResponse> {
    let pages = app.registry.store.chain.pages().await?;
    let lines = pages.map_ok(|page| String::from_iter(page.iter().map(|link| link.to_json_line())));
    let content_type = [(header::CONTENT_TYPE, "application/x-ndjson")];
    Ok((content_type, Body::from_stream(lines)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct VerifyQuery {
    /// The `head` of an earlier check, kept elsewhere. The log is valid only if it still holds that record.
    head: Option<String>,
}

/// Check the audit log's hash chain
///
/// For the operator.
#[utoipa::path(
    get,
    path = "/v1/audit/verify",
    tag = "calls",
    params(VerifyQuery),
    responses((status = OK, description = "The result", body = Verification)),
)]
pub(crate) async fn verify_audit(
    State(app): State<App>,
    _: Operator,
    Query(query): Query<VerifyQuery>,
) -> Result<Json<Verification>> {
    let earlier = query.head.map(|head| head.trim().parse()).transpose();
    let earlier = earlier.map_err(|_| {
        Problem::invalid("head must be the 64 hex digits that an earlier check gave.")
    })?;
    Ok(Json(app.registry.store.chain.verify(earlier).await?))
}
