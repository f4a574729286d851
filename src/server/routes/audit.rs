//! `/v1/audit`

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::stream;

use crate::server::App;
use crate::server::auth::Operator;
use crate::server::problem::Result;
use crate::store::{StoreError, Verification};

/// Export the audit log
///
/// For the operator. Every record, oldest first, as JSON Lines. A line's `hash` is BLAKE3 of the hash before it
/// (32 bytes) and the line without its `hash` field.
#[utoipa::path(get, path = "/v1/audit", tag = "calls",
    responses((status = OK, description = "The records", content_type = "application/x-ndjson", body = String)))]
pub(crate) async fn export_audit(State(app): State<App>, _: Operator) -> impl IntoResponse {
    let pages = stream::try_unfold((app.registry.store.chain.clone(), 0), async |(chain, after)| {
        let page = chain.after(after).await?;
        let lines: String = page.iter().map(|link| link.to_json_line()).collect();
        Ok::<_, StoreError>(page.last().map(|last| (lines, (chain, last.seq))))
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(pages))
}

/// Check the audit log's hash chain
///
/// For the operator.
#[utoipa::path(get, path = "/v1/audit/verify", tag = "calls", responses((status = OK, description = "The result", body = Verification)))]
pub(crate) async fn verify_audit(State(app): State<App>, _: Operator) -> Result<Json<Verification>> {
    Ok(Json(app.registry.store.chain.verify().await?))
}
