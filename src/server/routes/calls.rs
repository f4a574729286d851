//! `/v1/calls`

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::contract::{ErrorCode, HostRecord, Time, Token, ToolContext, ToolError, blocking};
use crate::server::auth::Bearer;
use crate::server::extract::{Query, Segment};
use crate::server::problem::Result;
use crate::server::{App, Problem};
use crate::store::{CallFilter, CallRecord};

const MAX_PAGE: u32 = 1000;
const MAX_WORDS: usize = 10;

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallQuery {
    pub tool: Option<String>,
    /// A token's name, which takes in its users, or `TOKEN/USER`.
    pub token: Option<String>,
    pub session: Option<String>,
    /// `ok`, an error code, `running` or `interrupted`.
    pub outcome: Option<String>,
    /// Calls that read, changed or were refused this file, or something below this folder. From the workspace root.
    pub path: Option<String>,
    /// Calls that began to change something, or the others.
    pub changed: Option<bool>,
    /// Errors, and commands that exited non-zero, timed out or were killed; or the others.
    pub failed: Option<bool>,
    /// Up to ten words. Each must be part of a name, the outcome, an argument or a changed path. A page
    /// looks through 20,000 records, so it can be short or empty and still have a `next`.
    pub search: Option<String>,
    /// Calls at or after this time.
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<Time>,
    /// How many to give; 100 without it, and never more than 1000.
    #[param(minimum = 1)]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct CallList {
    pub calls: Vec<CallRecord>,
    /// The cursor for older calls, if there are any.
    pub next: Option<String>,
}

/// List recorded calls
///
/// Newest first, refused ones included. An agent sees only its own token's.
#[utoipa::path(
    get,
    path = "/v1/calls",
    tag = "calls",
    params(CallQuery),
    responses((status = OK, description = "One page", body = CallList)),
)]
pub(crate) async fn list_calls(
    State(app): State<App>,
    Bearer(viewer): Bearer,
    Query(query): Query<CallQuery>,
) -> Result<Json<CallList>> {
    let CallQuery {
        tool,
        mut token,
        session,
        outcome,
        path,
        changed,
        failed,
        search,
        mut since,
        limit,
        cursor,
    } = query;
    let limit = limit.unwrap_or(100).min(MAX_PAGE);
    if limit == 0 {
        return Err(Problem::invalid("limit must be at least 1."));
    }
    let before = cursor
        .filter(|cursor| !cursor.is_empty())
        .map(|cursor| cursor.parse())
        .transpose()
        .map_err(|_| Problem::invalid("cursor must be the next of an earlier page."))?;
    if !viewer.is_operator() {
        if token.is_some_and(|chosen| !Token::name_covers(&chosen, &viewer.name)) {
            return Ok(Json(CallList {
                calls: Vec::new(),
                next: None,
            }));
        }
        token = Some(viewer.name.clone());
        since = since.max(Some(viewer.created));
    }
    let path = path.map(|path| {
        path.trim_start_matches("./")
            .trim_end_matches('/')
            .to_owned()
    });
    let words = search_words(&search.unwrap_or_default())?;
    let filter = CallFilter {
        token,
        tool,
        session,
        outcome,
        path,
        changed,
        failed,
        words,
        since,
        before,
        ..CallFilter::default()
    };
    let (calls, next) = app.registry.store.calls.page(filter, limit).await?;
    let in_brief = |call: CallRecord| CallRecord {
        effects: None,
        ..call.without_results()
    };
    Ok(Json(CallList {
        calls: calls.into_iter().map(in_brief).collect(),
        next: next.map(|seq| seq.to_string()),
    }))
}

fn search_words(search: &str) -> Result<Vec<String>, ToolError> {
    let words: Vec<_> = search.split_whitespace().map(str::to_owned).collect();
    if words.len() > MAX_WORDS {
        return Err(
            ErrorCode::InvalidRequest.with(format!("search may have {MAX_WORDS} words at most."))
        );
    }
    Ok(words)
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct CallDetail {
    #[serde(flatten)]
    pub call: CallRecord,
    /// The journal can still reverse it, unless a later change is in the way.
    pub undoable: bool,
    /// How its command ended, if that outlived the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Value>,
    /// The hosts that its command tried to reach with `network: "hosts"`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostRecord>,
}

/// Show one recorded call
#[utoipa::path(get, path = "/v1/calls/{id}", tag = "calls", params(("id" = String, Path)),
    responses((status = OK, description = "The call", body = CallDetail)))]
pub(crate) async fn get_call(
    State(app): State<App>,
    Bearer(viewer): Bearer,
    Segment(id): Segment,
) -> Result<Json<CallDetail>> {
    let id = id.parse()?;
    let store = &app.registry.store;
    let found = store
        .calls
        .get(id)
        .await?
        .filter(|(call, _)| viewer.is_operator() || viewer.owns(&call.token, call.time));
    let (mut call, job) = found.ok_or_else(|| {
        ErrorCode::NotFound.with("No call has that id. GET /v1/calls lists them.")
    })?;
    // A diff shows what the file held.
    if !viewer.is_operator() && !app.registry.may_read(&ToolContext::of(viewer)) {
        call.diff = None;
    }
    call.effects.get_or_insert_default();
    let journal = Arc::clone(&store.journal);
    let undoable = blocking(move || journal.is_undoable(id)).await?;
    Ok(Json(CallDetail {
        call,
        undoable,
        job,
        hosts: store.calls.hosts(id).await?,
    }))
}
