//! `/v1/tool-calls`

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::agent::{Batch, Format, MAX_CALLS};
use crate::contract::ErrorCode;
use crate::server::App;
use crate::server::auth::Caller;
use crate::server::extract::{Query, parse_json, read_calls};
use crate::server::problem::Result;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct BatchQuery {
    /// The provider whose message this is. Without it, `openai`.
    #[param(inline)]
    format: Option<Format>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ToolResults {
    /// Append these to the conversation. Empty when the model called nothing.
    messages: Vec<Value>,
}

/// Run the tool calls in a model's message
///
/// The body is the assistant's message, or the provider's whole response, with up to 128 calls. Reads run side
/// by side, and changes in their order. A call that fails gives a result that says so, and the others still run.
#[utoipa::path(
    post,
    path = "/v1/tool-calls",
    tag = "tools",
    params(BatchQuery),
    request_body = Value,
    responses((status = OK, description = "One result for each call", body = ToolResults)),
)]
pub(crate) async fn run_tool_calls(
    State(app): State<App>,
    caller: Caller,
    Query(query): Query<BatchQuery>,
    body: Body,
) -> Result<Json<ToolResults>> {
    let format = query.format.unwrap_or(Format::Openai);
    let body = read_calls(&app, &caller.context, body).await?;
    let calls = format.calls(&parse_json(body).await?)?;
    if calls.len() > MAX_CALLS {
        let detail = format!("A message may hold {MAX_CALLS} calls. Send them in parts.");
        return Err(ErrorCode::TooLarge.with(detail).into());
    }
    let Caller {
        context,
        patience,
        idempotency_key,
    } = caller;
    let batch = Batch {
        registry: &app.registry,
        context,
        patience,
        idempotency_key,
        via: "batch",
        cancel: Default::default(),
    };
    Ok(Json(ToolResults {
        messages: format.results(batch.run(calls).await),
    }))
}
