//! `/v1/pairings`

use axum::Json;
use axum::extract::State;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::tokens::{CreatedToken, TokenInfo};
use crate::contract::Time;
use crate::server::App;
use crate::server::auth::Operator;
use crate::server::extract::JsonBody;
use crate::server::problem::Result;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Pairing {
    pub code: String,
    /// The console at `server.public_url`, with the code in the fragment, which browsers send to no server.
    pub url: String,
    pub expires: Time,
}

/// Make a link that signs a browser in
///
/// For the operator's own token. It works once, within five minutes.
#[utoipa::path(
    post,
    path = "/v1/pairings",
    tag = "tokens",
    responses((status = OK, description = "The link", body = Pairing)),
)]
pub(crate) async fn create_pairing(
    State(app): State<App>,
    operator: Operator,
) -> Result<Json<Pairing>> {
    let (code, expires) = operator.new_pairing_code()?;
    Ok(Json(Pairing {
        url: format!("{}/#pair={code}", app.public_url),
        code,
        expires,
    }))
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct Redemption {
    code: String,
}

/// Trade a pairing code for a token
///
/// The token has the operator's role, lasts 30 days, and can be revoked like any other.
#[utoipa::path(
    post,
    path = "/v1/pairings/redeem",
    tag = "tokens",
    security(()),
    request_body = Redemption,
    responses((status = OK, description = "Signed in", body = CreatedToken)),
)]
pub(crate) async fn redeem_pairing(
    State(app): State<App>,
    JsonBody(redemption): JsonBody<Redemption>,
) -> Result<Json<CreatedToken>> {
    let (token, secret) = app.registry.redeem_pairing_code(&redemption.code).await?;
    Ok(Json(CreatedToken {
        warnings: Vec::new(),
        token: secret.expose_secret().to_owned(),
        info: TokenInfo::of(&token),
    }))
}
