//! The HTTP server: who may come in, and one file for each resource.

mod auth;
mod console;
mod disposition;
mod extract;
mod front;
mod gate;
mod listener;
mod mcp;
mod open_webui;
mod openapi;
mod problem;
pub(crate) mod routes;

use std::sync::Arc;

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::http::HeaderName;
use axum::routing::get;
pub(crate) use front::Front;
pub(crate) use listener::Listener;
pub(crate) use problem::Problem;
use tower_http::trace::TraceLayer;
use tracing::level_filters::LevelFilter;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::routes::{
    activity, approvals, audit, calls, changes, consents, events, files, grants, health, jobs,
    media, metrics, oauth, pairings, policy, runs, tokens, tool_calls, tools, undo,
};
use crate::agent::{Agent, Model};
use crate::config::{Settings, megabytes};
use crate::contract::{ErrorCode, PerTokenLimit};
use crate::oauth::Issuer;
use crate::registry::Registry;
use crate::sandbox::files::Root;
use crate::tools::{Reviewer, Runner, Uploads, Workspace};

/// Names the call in the log, where the reply is a file's raw bytes.
const CALL_ID_HEADER: HeaderName = HeaderName::from_static("toolbooth-call-id");

/// What every handler has.
pub(crate) type App = Arc<Shared>;

pub(crate) struct Shared {
    registry: Arc<Registry>,
    root: Arc<Root>,
    agent: Arc<Agent>,
    runner: Arc<Runner>,
    reviewer: Reviewer,
    uploads: Arc<Uploads>,
    sidebars: open_webui::Sidebars,
    zips: PerTokenLimit,
    /// With `oauth.enabled`.
    oauth: Option<Arc<oauth::OAuth>>,
    /// Where people reach the daemon, with no `/` at its end.
    public_url: String,
    /// Of a body that holds a call. JSON can take three bytes for each byte of a file.
    max_call_bytes: usize,
}

fn api() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(tools::list_tools))
        .routes(routes!(tools::get_tool))
        .routes(routes!(tools::call_tool))
        .routes(routes!(tool_calls::run_tool_calls))
        .routes(routes!(files::download_file, files::upload_file))
        .routes(routes!(runs::run_agent))
        .routes(routes!(approvals::list_approvals))
        .routes(routes!(approvals::approve))
        .routes(routes!(approvals::deny))
        .routes(routes!(grants::approve_tool, grants::revoke_tool))
        .routes(routes!(grants::list_grants, grants::create_grant))
        .routes(routes!(grants::revoke_grant))
        .routes(routes!(calls::list_calls))
        .routes(routes!(calls::get_call))
        .routes(routes!(activity::count_calls))
        .routes(routes!(jobs::list_jobs))
        .routes(routes!(jobs::get_job, jobs::end_job))
        .routes(routes!(jobs::forward_port))
        .routes(routes!(changes::review_changes))
        .routes(routes!(undo::undo))
        .routes(routes!(events::stream_events))
        .routes(routes!(audit::export_audit))
        .routes(routes!(audit::verify_audit))
        .routes(routes!(tokens::list_tokens, tokens::create_token))
        .routes(routes!(tokens::change_token, tokens::revoke_token))
        .routes(routes!(pairings::create_pairing))
        .routes(routes!(pairings::redeem_pairing))
        .routes(routes!(oauth::describe_resource))
        .routes(routes!(oauth::describe_authorization_server))
        .routes(routes!(oauth::register_client))
        .routes(routes!(oauth::authorize))
        .routes(routes!(oauth::exchange_token))
        .routes(routes!(oauth::give_up_token))
        .routes(routes!(consents::get_consent_prompt))
        .routes(routes!(consents::decide_consent))
        .routes(routes!(policy::get_policy, policy::change_policy))
        .routes(routes!(metrics::metrics))
        .routes(routes!(openapi::frontend_document))
        .routes(routes!(mcp::serve_mcp))
        .routes(routes!(media::get_named_media))
        .routes(routes!(media::get_media))
        .routes(routes!(health::health))
}

pub(crate) fn front(
    settings: &Settings,
    registry: Arc<Registry>,
    workspace: Workspace,
    runner: Arc<Runner>,
    uploads: Arc<Uploads>,
    model: Arc<Model>,
    public_url: &str,
) -> Front {
    let max_call_bytes = 3 * megabytes(settings.workspace.max_file_size_mb) + (1 << 20);
    let max_call_bytes = usize::try_from(max_call_bytes).unwrap_or(usize::MAX);
    let agent = Arc::new(Agent::new(Arc::clone(&registry), model));
    let root = Arc::clone(&workspace.root);
    let reviewer = Reviewer {
        workspace,
        calls: registry.store.calls.clone(),
    };
    let oauth = settings.oauth.enabled.then(|| {
        let issuer = Issuer::new(&settings.oauth, Arc::clone(&registry), public_url);
        Arc::new(oauth::OAuth::new(issuer))
    });
    let app = Arc::new(Shared {
        agent,
        registry,
        root,
        runner,
        reviewer,
        uploads,
        sidebars: open_webui::Sidebars::new(&settings.server),
        zips: PerTokenLimit::new(open_webui::ZIPS_OF_A_TOKEN),
        oauth,
        max_call_bytes,
        public_url: public_url.into(),
    });
    Front::new(&settings.server, traced(router().with_state(app)))
}

/// The API, and the routes that its OpenAPI document leaves out.
fn router() -> Router<App> {
    Router::from(api())
        // Clients put the path of the resource, or of the public URL, after the well-known name.
        .route(
            "/.well-known/oauth-protected-resource/{*path}",
            get(oauth::describe_resource),
        )
        .route(
            "/.well-known/oauth-authorization-server/{*path}",
            get(oauth::describe_authorization_server),
        )
        .merge(openapi::documentation())
        .merge(console::files())
        .nest("/open-webui", open_webui::routes())
        .fallback(async || {
            Problem::from(
                ErrorCode::NotFound.with("There is no such route. /docs describes the API."),
            )
        })
        .method_not_allowed_fallback(async || Problem::wrong_method())
}

/// Requests are logged at the debug level. Below that, the layer would only cost time.
fn traced(routes: Router) -> Router {
    if LevelFilter::current() < LevelFilter::DEBUG {
        return routes;
    }
    // The route stands for the path, since a signed link is a secret.
    let span = |request: &Request| {
        let route = request.extensions().get().map(MatchedPath::as_str);
        tracing::debug_span!("request", method = %request.method(), route)
    };
    routes.layer(
        TraceLayer::new_for_http()
            .on_failure(())
            .make_span_with(span),
    )
}
