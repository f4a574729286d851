//! `/v1/events`

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use tokio::sync::broadcast::error::RecvError;

use crate::server::App;
use crate::server::auth::Bearer;

/// Follow calls as they happen
///
/// Server-sent events named `tool_call_started`, `tool_call_progress`, `tool_call_finished`, `tool_call_error`,
/// `job_ended`, `approval_requested` and `approval_resolved`, each with JSON data. An agent sees only its own token's.
/// The operator also gets `policy_changed`, and `access_changed` when grants or tokens change.
/// A listener that falls 1024 events behind gets `lagged` with the number that it missed.
///
/// While the operator is connected here, calls that need approval are held instead of refused.
#[utoipa::path(
    get,
    path = "/v1/events",
    tag = "calls",
    responses(
        (
            status = OK,
            description = "The stream",
            content_type = "text/event-stream",
            body = String,
        ),
    ),
)]
pub(crate) async fn stream_events(
    State(app): State<App>,
    Bearer(viewer): Bearer,
) -> impl IntoResponse {
    let bus = &app.registry.events;
    let receiver = bus.subscribe();
    // The stream holds this guard, so that calls are held for as long as the operator listens.
    let watching = viewer.is_operator().then(|| bus.watch());
    let state = (receiver, watching, viewer.clone());
    let events = stream::unfold(state, async |(mut receiver, watching, viewer)| {
        let event = loop {
            match receiver.recv().await {
                Ok(event) if viewer.is_operator() || Arc::ptr_eq(&event.token, &viewer) => {
                    let name = event.kind.to_string();
                    break Event::default().event(name).data(&event.data);
                }
                Ok(_) => {}
                Err(RecvError::Lagged(missed)) => break lagged(missed),
                Err(RecvError::Closed) => return None,
            }
        };
        Some((event, (receiver, watching, viewer)))
    });
    let end = async move {
        let stopping = &app.registry.stopping;
        stopping.run_until_cancelled(viewer.ended()).await;
    };
    // The first bytes make a proxy pass the reply on at once.
    let events = stream::iter([Event::default().comment("connected")])
        .chain(events)
        .take_until(end)
        .map(Ok::<_, Infallible>);
    let keep_alive = KeepAlive::new().interval(Duration::from_secs(15));
    let stream = Sse::new(events).keep_alive(keep_alive);
    ([("x-accel-buffering", "no")], stream)
}

fn lagged(missed: u64) -> Event {
    let data = format!(r#"{{"type":"lagged","missed":{missed}}}"#);
    Event::default().event("lagged").data(data)
}
