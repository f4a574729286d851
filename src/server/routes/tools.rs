//! `/v1/tools`

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use utoipa::openapi::schema::{AnyOfBuilder, Array, Object, Ref, Schema, Type};
use utoipa::{IntoParams, ToSchema};

use crate::agent::Format;
use crate::contract::{self, Approval, CallId, ErrorCode, Permission, ToolError};
use crate::registry::{CallRequest, Form, Registered, Reply};
use crate::server::auth::{Caller, Operator};
use crate::server::extract::{Query, Segment, read_json};
use crate::server::problem::Result;
use crate::server::{App, Problem};

const USUAL_REPLY_BYTES: usize = 2048;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ToolSummary {
    pub name: String,
    pub description: String,
    pub category: String,
    pub permissions: Vec<Permission>,
    pub approval: Approval,
    /// A JSON Schema, in the subset that every frontend accepts.
    #[schema(value_type = Object)]
    input_schema: Value,
    output_schema: Value,
}

impl ToolSummary {
    fn of(tool: &Registered) -> Self {
        let spec = tool.spec();
        Self {
            name: spec.name.clone(),
            description: spec.description.clone(),
            category: spec.category.clone(),
            permissions: spec.permissions.clone(),
            approval: tool.approval,
            input_schema: tool.shape.to_schema(),
            output_schema: tool.output_schema().clone(),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListQuery {
    /// Give definitions that are ready for this provider.
    #[param(inline)]
    format: Option<Format>,
    /// Use OpenAI's strict mode. Only with the two OpenAI formats.
    strict: Option<bool>,
    /// Also those that the policy keeps from being called. For the operator.
    all: Option<bool>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ListedTool {
    Summary(ToolSummary),
    Definition(Value),
}

fn listed_tools() -> Array {
    let either = AnyOfBuilder::new()
        .item(Ref::from_schema_name("ToolSummary"))
        .item(Object::with_type(Type::Object));
    Array::new(Schema::AnyOf(either.build()))
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ToolList {
    /// As toolbooth describes them or, with `format`, as a provider takes them.
    #[schema(schema_with = listed_tools)]
    tools: Vec<ListedTool>,
}

/// List the tools
///
/// Only those that this token, with these headers, may call.
#[utoipa::path(get, path = "/v1/tools", tag = "tools", params(ListQuery),
    responses((status = OK, description = "The tools", body = ToolList)))]
pub(crate) async fn list_tools(
    State(app): State<App>,
    caller: Caller,
    Query(query): Query<ListQuery>,
) -> Result<Json<ToolList>> {
    let tools = if query.all == Some(true) {
        Operator::of(&app.registry, caller.context.token.clone())?;
        app.registry.tools.offered()
    } else {
        app.registry.listed(&caller.context)
    };
    let strict = query.strict.unwrap_or(false);
    if strict && !matches!(query.format, Some(Format::Openai | Format::OpenaiResponses)) {
        return Err(Problem::invalid(
            "strict needs format=openai or format=openai-responses.",
        ));
    }
    let tools = match query.format {
        Some(format) => format
            .definitions(tools.iter(), strict)
            .into_iter()
            .map(ListedTool::Definition)
            .collect(),
        None => tools
            .iter()
            .map(|tool| ListedTool::Summary(ToolSummary::of(tool)))
            .collect(),
    };
    Ok(Json(ToolList { tools }))
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ToolDetail {
    #[serde(flatten)]
    summary: ToolSummary,
    /// Example arguments.
    examples: Vec<Value>,
    /// Failures that are particular to this tool.
    errors: Vec<ToolFailure>,
    /// What an operator should know before allowing it.
    security: String,
}

#[derive(Serialize, ToSchema)]
struct ToolFailure {
    code: ErrorCode,
    when: String,
}

/// Describe one tool
#[utoipa::path(get, path = "/v1/tools/{name}", tag = "tools", params(("name" = String, Path)),
    responses((status = OK, description = "The tool", body = ToolDetail)))]
pub(crate) async fn get_tool(
    State(app): State<App>,
    caller: Caller,
    Segment(name): Segment,
) -> Result<Json<ToolDetail>> {
    let tool = app.registry.find(&caller.context, &name)?;
    let spec = tool.spec();
    let errors = spec
        .errors
        .iter()
        .map(|(code, when)| ToolFailure {
            code: *code,
            when: when.clone(),
        })
        .collect();
    Ok(Json(ToolDetail {
        summary: ToolSummary::of(&tool),
        examples: spec.examples.clone(),
        errors,
        security: spec.security.clone(),
    }))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct CallReply {
    pub call_id: CallId,
    pub tool: String,
    /// As the tool's `output_schema` describes.
    pub output: Value,
    pub duration_ms: u64,
}

impl CallReply {
    async fn of(call: impl Future<Output = Reply>) -> Result<Self> {
        let reply = call.await;
        let call_id = reply.call_id;
        let output = reply
            .result
            .map_err(|error| Problem::of_call(error, call_id))?;
        Ok(Self {
            call_id,
            output,
            tool: reply.tool,
            duration_ms: reply.duration_ms,
        })
    }
}

/// Call a tool
///
/// The body is the tool's arguments. A call that needs approval is held while an operator is watching or
/// when `Prefer: wait` asks for that. Otherwise it is refused with `approval_required`, and runs once it is
/// approved and the agent calls `resume_call` or sends it again.
#[utoipa::path(post, path = "/v1/tools/{name}/call", tag = "tools", params(("name" = String, Path)),
    request_body = Object,
    responses((status = OK, description = "The tool's result", body = CallReply)))]
pub(crate) async fn call_tool(
    State(app): State<App>,
    caller: Caller,
    Segment(name): Segment,
    body: Body,
) -> Result<Response> {
    let arguments = read_json(body, app.max_call_bytes).boxed();
    let request = request_of(caller, name, arguments, Form::Json);
    let reply = CallReply::of(app.registry.call_in_place(request)).await?;
    // axum's `Json` writes into a buffer that starts small, and grows it many times.
    let mut body = Vec::with_capacity(USUAL_REPLY_BYTES);
    serde_json::to_writer(&mut body, &reply).map_err(ToolError::internal)?;
    let content_type = HeaderValue::from_static("application/json");
    Ok(([(header::CONTENT_TYPE, content_type)], body).into_response())
}

pub(in crate::server) async fn call(
    app: &App,
    caller: Caller,
    tool: String,
    arguments: BoxFuture<'static, contract::Result<Value>>,
    form: Form,
) -> Result<CallReply> {
    let request = request_of(caller, tool, arguments, form);
    CallReply::of(app.registry.call(request)).await
}

fn request_of(
    caller: Caller,
    tool: String,
    arguments: BoxFuture<'static, contract::Result<Value>>,
    form: Form,
) -> CallRequest {
    CallRequest {
        via: caller.context.origin.door(),
        context: caller.context,
        tool,
        arguments,
        form,
        patience: caller.patience,
        idempotency_key: caller.idempotency_key,
        cancel: CancellationToken::new(),
        progress: None,
    }
}
