//! A tool and its reply, as MCP spells them.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject, Tool, ToolAnnotations};
use serde_json::Value;

use crate::contract::plain::{PlainText, TextForm};
use crate::contract::{ErrorCode, Permission, Replies, ToolContext};
use crate::registry::{RESUME_CALL, Registered, Registry, Reply};

/// Without this on a tool, Claude Code shows its model only the start of a long reply.
const RESULT_SIZE_KEY: &str = "anthropic/maxResultSizeChars";

pub(super) fn describe(tool: &Registered, registry: &Registry, caller: &ToolContext) -> Tool {
    let spec = tool.spec();
    let mut arguments = tool.shape.to_schema();
    // Text replies give no version that `expected_version` could be set to.
    if caller.replies == Replies::Text
        && tool.is_built_in
        && let Some(properties) = arguments["properties"].as_object_mut()
    {
        properties.shift_remove("expected_version");
    }
    let mut described = Tool::new(
        spec.name.clone(),
        spec.description.clone(),
        object_schema(&arguments).unwrap_or_default(),
    );
    if caller.replies == Replies::Json {
        described.output_schema = object_schema(tool.output_schema());
    }
    described.annotations = Some(annotations(tool));
    // Media entries do not count towards the cap.
    let longest_reply = 2 * registry.reply_cap(caller);
    let meta = JsonObject::from_iter([(RESULT_SIZE_KEY.to_owned(), longest_reply.into())]);
    described.meta = Some(MetaObject(meta));
    described
}

/// MCP takes no other kind of schema.
fn object_schema(schema: &Value) -> Option<Arc<JsonObject>> {
    if schema["type"] != "object" {
        return None;
    }
    schema.as_object().cloned().map(Arc::new)
}

fn annotations(tool: &Registered) -> ToolAnnotations {
    let spec = tool.spec();
    let is_read_only = tool.is_read_only();
    let reaches_out = spec.permissions.contains(&Permission::Network)
        || spec.permissions.contains(&Permission::Execute);
    ToolAnnotations::new()
        .read_only(is_read_only)
        .destructive(!is_read_only && !spec.only_adds)
        .idempotent(is_read_only)
        // A resumed call can be any tool's.
        .open_world(reaches_out || spec.name == RESUME_CALL)
}

pub(super) fn result(
    mut reply: Reply,
    registry: &Registry,
    replies: Replies,
) -> Result<CallToolResult, ErrorData> {
    if let Err(error) = &reply.result
        && error.code == ErrorCode::UnknownTool
    {
        return Err(ErrorData::invalid_params(error.detail.clone(), None));
    }
    let plain = (replies == Replies::Text).then(|| reply.as_text(text_form(registry, &reply)));
    let images = reply.take_images();
    let text = plain.unwrap_or_else(|| reply.for_model());
    let mut content = vec![ContentBlock::text(text)];
    for image in images {
        content.push(ContentBlock::image(image.base64, image.mime_type));
    }
    let Ok(output) = reply.result else {
        return Ok(CallToolResult::error(content));
    };
    let mut result = CallToolResult::success(content);
    if replies == Replies::Json && output.is_object() {
        result.structured_content = Some(output);
    }
    Ok(result)
}

/// The text form of the tool that ran, which for `resume_call` is not the tool that was called.
fn text_form(registry: &Registry, reply: &Reply) -> TextForm {
    match registry.tools.get(&reply.tool) {
        Ok(tool) => tool.spec().text_form,
        Err(_) => PlainText::of_fields,
    }
}
