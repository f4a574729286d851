//! `/v1/changes`

use axum::Json;
use axum::extract::State;

use crate::contract::review::{Review, ReviewQuery};
use crate::server::App;
use crate::server::auth::Operator;
use crate::server::extract::Query;
use crate::server::problem::Result;

/// Review the net change
///
/// For the operator. It covers a conversation, a token, all since a time, or with no choice the whole journal.
/// What was undone is left out. `POST /v1/undo` with the same choice and `paths` takes back single files.
#[utoipa::path(get, path = "/v1/changes", tag = "calls", params(ReviewQuery),
    responses((status = OK, description = "One page", body = Review)))]
pub(crate) async fn review_changes(
    State(app): State<App>,
    _: Operator,
    Query(query): Query<ReviewQuery>,
) -> Result<Json<Review>> {
    let mut review = app.reviewer.review(query).await?;
    let secrets = &app.registry.secrets;
    let git_config = review
        .summary
        .iter_mut()
        .flat_map(|summary| &mut summary.git_config);
    for file in review.files.iter_mut().chain(git_config) {
        if let Some(diff) = &mut file.diff {
            secrets.hide_own_in(diff);
        }
    }
    Ok(Json(review))
}
