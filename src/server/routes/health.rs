//! `/healthz`

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use crate::contract::{ErrorCode, blocking};
use crate::server::App;
use crate::server::problem::Result;

#[derive(Serialize, ToSchema)]
pub(crate) struct Health {
    /// Always `ok`.
    status: &'static str,
    version: &'static str,
}

/// Check readiness
///
/// It answers 503 while the daemon is stopping, cannot write its audit log, or has lost its journal
/// or its workspace folder.
#[utoipa::path(
    get,
    path = "/healthz",
    tag = "daemon",
    security(()),
    responses((status = OK, description = "Ready", body = Health)),
)]
pub(crate) async fn health(State(app): State<App>) -> Result<Json<Health>> {
    if app.registry.stopping.is_cancelled() {
        return Err(ErrorCode::Unavailable
            .with("The daemon is stopping.")
            .into());
    }
    if let Some(failure) = app.registry.store.audit.failure() {
        return Err(failure.into());
    }
    blocking(move || {
        app.registry.store.journal.check_in_place()?;
        app.root.check_in_place()
    })
    .await?;
    Ok(Json(Health {
        status: "ok",
        version: env!("CARGO_PKG_VERSION"),
    }))
}
