//! `/v1/activity`

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::contract::Time;
use crate::server::auth::Operator;
use crate::server::extract::Query;
use crate::server::problem::Result;
use crate::server::{App, Problem};
use crate::store::Interval;

const INTERVALS: u32 = 60;
const MAX_HOURS: u32 = 366 * 24;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct ActivityQuery {
    /// How far back to count; 1 without it.
    #[param(minimum = 1, maximum = 8784)]
    hours: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Activity {
    /// Sixty of equal length, oldest first.
    intervals: Vec<Interval>,
}

/// Count calls over time
///
/// For the operator.
#[utoipa::path(get, path = "/v1/activity", tag = "calls", params(ActivityQuery),
    responses((status = OK, description = "The counts", body = Activity)))]
pub(crate) async fn count_calls(
    State(app): State<App>,
    _: Operator,
    Query(query): Query<ActivityQuery>,
) -> Result<Json<Activity>> {
    let hours = query.hours.unwrap_or(1);
    if !(1..=MAX_HOURS).contains(&hours) {
        return Err(Problem::invalid(format!(
            "hours must be from 1 to {MAX_HOURS}."
        )));
    }
    let length = Duration::from_secs(3600) * hours / INTERVALS;
    let now = Time::now();
    let starts: Vec<_> = (1..=INTERVALS)
        .rev()
        .map(|back| now.minus(length * back))
        .collect();
    let intervals = app.registry.store.calls.count_from(&starts).await?;
    Ok(Json(Activity { intervals }))
}
