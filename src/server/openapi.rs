//! The two OpenAPI documents: the whole API for people, and one token's tools for frontends.

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Map, Value, json};
use utoipa::OpenApi;
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::auth::AnyUser;
use super::routes::files;
use super::{App, Problem};
use crate::contract::json::items_of;
use crate::registry::Registered;

#[derive(OpenApi)]
#[openapi(components(schemas(Problem)))]
struct Shared;

/// The request headers that set or narrow a call's context.
const CONTEXT_HEADERS: [(&str, &str); 9] = [
    ("X-Session-Id", "A conversation within this token."),
    (
        "X-User-Id",
        "The frontend's id of its user, which a `per_user` token needs. `X-OpenWebUI-User-Id` is \
         the same.",
    ),
    (
        "Toolbooth-Username",
        "A label for the log. It proves nothing.",
    ),
    (
        "Toolbooth-Working-Directory",
        "The folder that relative paths start from.",
    ),
    (
        "Toolbooth-Autonomous",
        "`true` makes an interactive token ask as any other does.",
    ),
    (
        "Toolbooth-Allowed-Tools",
        "A comma list. Only these tools may be used.",
    ),
    (
        "Toolbooth-Disallowed-Tools",
        "A comma list. These tools may not be used.",
    ),
    (
        "Prefer",
        "`wait=N` holds the call for up to N seconds, at most 3600, in place of \
         `server.hold_secs`.",
    ),
    (
        "Idempotency-Key",
        "A call that is sent again with the same key, within a day, gets the first reply and acts \
         once.",
    ),
];

pub(super) fn documentation() -> Router<App> {
    let config = Config::from("../openapi/api.json").validator_url("none");
    Router::new()
        .route(
            "/openapi/api.json",
            get(async |State(app): State<App>| Json(whole_api(&app))),
        )
        .merge(SwaggerUi::new("/docs").config(config))
}

pub(super) fn document(description: &str, paths: Value, schemas: Value) -> Value {
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "toolbooth",
            "description": description,
            "version": env!("CARGO_PKG_VERSION"),
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn problem_response() -> Value {
    let schema = json!({"$ref": "#/components/schemas/Problem"});
    json!({
        "description": "A failure. `detail` names the cause and the next step.",
        "content": {"application/problem+json": {"schema": schema}},
    })
}

pub(super) fn request_body(tool: &Registered) -> Value {
    let mut body = json!({"schema": tool.shape.to_schema()});
    if let Some(example) = tool.spec().examples.first() {
        body["example"] = example.clone();
    }
    json!({"required": true, "content": {"application/json": body}})
}

/// A tool's key and value in a document's `paths`.
fn path_entry(tool: &Registered) -> (String, Value) {
    let spec = tool.spec();
    let schema = tool.output_schema();
    let output = if schema.is_object() && schema.get("$defs").is_none() {
        schema
    } else {
        &json!({})
    };
    let reply = json!({
        "type": "object",
        "required": ["call_id", "tool", "output", "duration_ms"],
        "properties": {
            "call_id": {"type": "string"},
            "tool": {"type": "string"},
            "output": output,
            "duration_ms": {"type": "integer"},
        },
    });
    let operation = json!({
        "operationId": spec.name,
        "tags": [format!("tools: {}", spec.category)],
        "description": spec.description,
        "requestBody": request_body(tool),
        "responses": {
            "200": {
                "description": "The tool's result",
                "content": {"application/json": {"schema": reply}},
            },
            "default": problem_response(),
        },
    });
    let path = format!("/v1/tools/{}/call", spec.name);
    (path, json!({"post": operation}))
}

fn takes_context_headers(path: &str) -> bool {
    path.starts_with("/v1/tool") || path.starts_with("/v1/files") || path.ends_with("/runs")
}

fn add_context_headers(operation: &mut Value) {
    let own = items_of(&operation["parameters"]).iter().cloned();
    let headers = CONTEXT_HEADERS
        .iter()
        .map(|(name, _)| json!({"$ref": format!("#/components/parameters/{name}")}));
    operation["parameters"] = own.chain(headers).collect();
}

fn header_parameter(name: &str, description: &str) -> Value {
    json!({
        "name": name,
        "in": "header",
        "description": description,
        "schema": {"type": "string"},
    })
}

/// The document does not depend on the settings, so it tells a stranger nothing about this daemon.
fn whole_api(app: &App) -> Value {
    let mut described = json!(Shared::openapi().merge_from(super::api().into_openapi()));
    let mut paths = described["paths"].take();
    if let Some(paths) = paths.as_object_mut() {
        let files = paths.shift_remove(files::ROUTE).unwrap_or_default();
        paths.insert(files::ROUTE.replace('*', ""), files);
    }
    for tool in app.registry.tools.built_in() {
        let (path, item) = path_entry(tool);
        paths[path] = item;
    }
    for (path, item) in paths.as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(Map::values_mut) {
            operation["responses"]["default"] = problem_response();
            if takes_context_headers(path) {
                add_context_headers(operation);
            }
        }
    }
    let schemas = described["components"]["schemas"].take();
    let mut document = document(env!("CARGO_PKG_DESCRIPTION"), paths, schemas);
    document["components"]["parameters"] = CONTEXT_HEADERS
        .iter()
        .map(|(name, description)| (*name, header_parameter(name, description)))
        .collect();
    document
}

/// Describe this token's tools to a frontend
///
/// An OpenAPI document with one operation for each tool that this token may call, and nothing else:
/// frontends such as Open WebUI offer every operation to the model.
#[utoipa::path(
    get,
    path = "/openapi.json",
    tag = "tools",
    responses((status = OK, description = "The document", body = Object)),
)]
pub(super) async fn frontend_document(
    State(app): State<App>,
    AnyUser(context): AnyUser,
) -> Json<Value> {
    let paths = app
        .registry
        .listed(&context)
        .iter()
        .map(|tool| path_entry(tool))
        .collect();
    let schemas = json!(Shared::openapi())["components"]["schemas"].take();
    Json(document("Tools on the user's own machine.", paths, schemas))
}
