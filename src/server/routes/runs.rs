//! `/v1/agent/runs`

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::agent::{RunEvent, RunOutcome};
use crate::contract::ToolError;
use crate::server::auth::Caller;
use crate::server::extract::{parse_json, read_calls};
use crate::server::problem::Result;
use crate::server::{App, Problem};

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RunRequest {
    /// The task. With `messages`, the user's next message.
    pub prompt: Option<String>,
    /// A conversation in OpenAI's chat format, such as the `messages` of an earlier run.
    pub messages: Vec<Value>,
    /// How often the model may be asked; 25 without it.
    #[schema(minimum = 1, maximum = 1000)]
    pub max_iterations: Option<u32>,
    /// Answer with server-sent events: `text`, `tool_call` and `tool_result`, and last `done` or `error`.
    pub stream: bool,
}

/// Run the model with this token's tools
///
/// Its calls are always autonomous. The run stops when the caller leaves. If the model fails, the problem also has
/// the fields of a result, so that the run can go on from `messages`.
#[utoipa::path(
    post,
    path = "/v1/agent/runs",
    tag = "tools",
    request_body = RunRequest,
    responses(
        (
            status = OK,
            description = "How the run ended",
            content((RunOutcome = "application/json"), (String = "text/event-stream")),
        ),
    ),
)]
pub(crate) async fn run_agent(
    State(app): State<App>,
    caller: Caller,
    body: Body,
) -> Result<Response> {
    let body = read_calls(&app, &caller.context, body).await?;
    let RunRequest {
        prompt,
        mut messages,
        max_iterations,
        stream,
    } = parse_json(body).await?;
    let max_iterations = max_iterations.unwrap_or(25);
    if !(1..=1000).contains(&max_iterations) {
        return Err(Problem::invalid("max_iterations must be from 1 to 1000."));
    }
    if let Some(prompt) = prompt.filter(|prompt| !prompt.trim().is_empty()) {
        messages.push(json!({"role": "user", "content": prompt}));
    }
    let mut events = app
        .agent
        .start(&caller.context, caller.patience, messages, max_iterations)?;
    if stream {
        let events = stream::poll_fn(move |waker| events.poll_recv(waker)).map(|event| {
            let data = json!(event);
            Event::default()
                .event(data["type"].as_str().unwrap_or_default())
                .json_data(&data)
        });
        let body = Sse::new(events).keep_alive(KeepAlive::new());
        return Ok(([("x-accel-buffering", "no")], body).into_response());
    }
    while let Some(event) = events.recv().await {
        match event {
            RunEvent::Done(outcome) => return Ok(Json(outcome).into_response()),
            RunEvent::Error { error, outcome } => {
                return Ok(Problem::from(error).respond_with(outcome));
            }
            _ => {}
        }
    }
    Err(ToolError::internal("a run ended with no result").into())
}
