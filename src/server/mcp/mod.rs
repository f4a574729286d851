//! MCP over streamable HTTP. All that knows of rmcp's server is here, and nothing is kept between
//! requests.

mod cancellation;
mod tools;

use std::num::NonZeroUsize;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, Implementation, ListPromptsResult,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use tokio::sync::mpsc;
use utoipa::IntoParams;

use self::cancellation::RunningCall;
use super::auth::Caller;
use super::extract::{Query, read_body, read_calls};
use super::problem::Result;
use super::routes::oauth::with_challenge;
use super::{App, Problem};
use crate::contract::{Replies, ToolContext, json};
use crate::registry::{CallRequest, Form, Registry};

/// A client's own working directory is often another folder, or on another machine.
const INSTRUCTIONS: &str = "Tools on the user's own machine. Give paths relative to the workspace. \
    What you are told elsewhere of a working directory, its git status or a sandbox does not hold \
    for these tools. \
    Before you work on a project, read its AGENTS.md, CLAUDE.md or GEMINI.md, if it has one. \
    If a call needs approval, give the user its link, then call resume_call.";

/// What a client chooses for its connection, in the one place that every client can set: the URL.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ConnectionQuery {
    /// With `text`, results are plain text for a model, and tools have no output schemas.
    #[param(inline)]
    replies: Option<Replies>,
    /// A smaller page than `limits.max_output_kb`, for a client that would cut longer replies.
    #[param(value_type = Option<u32>, minimum = 1)]
    max_output_kb: Option<NonZeroUsize>,
}

/// Serve MCP
///
/// The Model Context Protocol over streamable HTTP: revision 2026-07-28, and the earlier ones with `initialize`.
/// The headers of a tool call work here too.
#[utoipa::path(
    post,
    path = "/mcp",
    tag = "tools",
    params(ConnectionQuery),
    request_body = Object,
    responses(
        (
            status = OK,
            description = "A JSON-RPC reply",
            content((Object = "application/json"), (String = "text/event-stream")),
        ),
        (status = ACCEPTED, description = "A notification was taken"),
        (
            status = "4XX",
            description = "The request breaks the protocol",
            content((Object = "application/json"), (Problem = "application/problem+json")),
        ),
    ),
)]
pub(super) async fn serve_mcp(
    State(app): State<App>,
    caller: Result<Caller>,
    query: Result<Query<ConnectionQuery>>,
    request: Request,
) -> Result<Response> {
    let caller = match caller {
        Ok(caller) => caller,
        Err(refusal) => return Ok(with_challenge(&app, request.uri().query(), refusal)),
    };
    let Query(query) = query?;
    let (parts, body) = request.into_parts();
    let body = read_calls(&app, &caller.context, body).await?;
    json::check_size(&body)
        .map_err(|cause| Problem::invalid(format!("The body is too large: {cause}.")))?;
    cancellation::cancel_if_asked(&caller.context, &body);

    let max_output_kb = query.max_output_kb.map_or(usize::MAX, NonZeroUsize::get);
    let context = Arc::new(ToolContext {
        // An MCP client takes images as blocks of their own.
        inline_media: true,
        replies: query.replies.unwrap_or_default(),
        max_reply_bytes: max_output_kb.saturating_mul(1024),
        ..(*caller.context).clone()
    });
    let service = service(&app, Caller { context, ..caller });
    let request = Request::from_parts(parts, Body::from(body));
    let response = service.handle(request).await.map(Body::new);

    // rmcp refuses a wrong header in bare text.
    let status = response.status();
    if status.is_client_error() && !response.headers().contains_key(header::CONTENT_TYPE) {
        let text = read_body(response.into_body(), 64 << 10).await?;
        return Err(Problem::invalid(String::from_utf8_lossy(&text)).with_status(status.as_u16()));
    }
    Ok(([("x-accel-buffering", "no")], response).into_response())
}

/// rmcp's server, for one request.
fn service(app: &App, caller: Caller) -> StreamableHttpService<Handler, NeverSessionManager> {
    let handler = Handler {
        registry: Arc::clone(&app.registry),
        caller,
    };
    // The gate has checked Host and Origin by the daemon's own rules.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .disable_allowed_origins()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(app.max_call_bytes);
    StreamableHttpService::new(
        move || Ok(handler.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    )
}

#[derive(Clone)]
struct Handler {
    registry: Arc<Registry>,
    caller: Caller,
}

/// Clients ask for prompts and resources at each start, and some show an error where there is no
/// answer.
macro_rules! always_empty {
    ($($method:ident: $list:ty),*) => {$(
        async fn $method(
            &self,
            _: Option<PaginatedRequestParams>,
            _: RequestContext<RoleServer>,
        ) -> Result<$list, ErrorData> {
            let mut list = <$list>::default();
            list.cache_scope = Some(CacheScope::Public);
            list.ttl_ms = Some(3_600_000);
            Ok(list)
        }
    )*};
}

impl ServerHandler for Handler {
    always_empty!(
        list_prompts: ListPromptsResult,
        list_resources: ListResourcesResult,
        list_resource_templates: ListResourceTemplatesResult
    );

    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_prompts()
            .enable_resources()
            .enable_tools()
            .build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("toolbooth", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let caller = &self.caller.context;
        let described = self
            .registry
            .listed(caller)
            .iter()
            .map(|tool| tools::describe(tool, &self.registry, caller))
            .collect();
        let mut list = ListToolsResult::with_all_items(described);
        // The list depends on the token, and the operator can change it at any time.
        list.cache_scope = Some(CacheScope::Private);
        list.ttl_ms = Some(0);
        Ok(list)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        mcp: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Caller {
            context,
            patience,
            idempotency_key,
        } = self.caller.clone();
        let running = RunningCall::register(Arc::clone(&context), mcp.id.clone());
        let cancel = &running.cancel;
        let progress_token = mcp.meta.get_progress_token();
        let (reporter, mut reports) = mpsc::channel(64);
        let arguments = request.arguments.unwrap_or_default().into();
        let mut call = std::pin::pin!(self.registry.call(CallRequest {
            context,
            tool: request.name.into_owned(),
            arguments: std::future::ready(Ok(arguments)).boxed(),
            form: Form::Json,
            via: "mcp",
            patience,
            idempotency_key,
            cancel: cancel.clone(),
            progress: progress_token.is_some().then_some(reporter),
        }));
        // A closed stream means cancel, whether rmcp signals it or drops this future.
        let cancel_if_dropped = cancel.clone().drop_guard();
        let mut count = 0.0;
        let reply = loop {
            tokio::select! {
                biased;
                () = mcp.ct.cancelled(), if !cancel.is_cancelled() => cancel.cancel(),
                Some(report) = reports.recv() => {
                    if let Some(token) = progress_token.clone() {
                        count += 1.0;
                        let progress = ProgressNotificationParam::new(token, count)
                            .with_message(report.message);
                        drop(mcp.peer.notify_progress(progress).await);
                    }
                }
                reply = &mut call => break reply,
            }
        };
        cancel_if_dropped.disarm();
        tools::result(reply, &self.registry, self.caller.context.replies).map(Into::into)
    }
}
