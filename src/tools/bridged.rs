//! The tools of an `[[mcp_servers]]` entry, under the daemon's approvals and log.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::contract::json::{items_of, text_of};
use crate::contract::plain::PlainText;
use crate::contract::{
    AnyTool, Approval, Call, ErrorCode, GrantLimit, Permission, Plan, Replies, Result, Tool,
    ToolContext, ToolSpec, text,
};
use crate::tools::media::is_for_models;
use crate::upstream::mcp::McpServer;
use crate::upstream::web::host_of;

const MAX_TOOLS: usize = 500;
const MAX_NAME_BYTES: usize = 64;
/// The hex digits that tell apart names which are too long, or the same.
const HASH_DIGITS: usize = 6;

struct Bridged {
    server: Arc<McpServer>,
    /// The name under which the daemon offers the tool.
    name: String,
    /// The tool's entry in the server's list.
    definition: Value,
}

pub(crate) fn bridged_tools(server: &Arc<McpServer>, definitions: Vec<Value>) -> Vec<AnyTool> {
    let mut taken = HashSet::new();
    let mut tools = Vec::new();
    for definition in definitions.into_iter().take(MAX_TOOLS) {
        let remote_name = definition["name"].as_str().unwrap_or_default();
        let name = local_name(&server.prefix, remote_name, &mut taken);
        tools.push(AnyTool::new(Bridged {
            server: Arc::clone(server),
            name,
            definition,
        }));
    }
    tools
}

fn local_name(prefix: &str, remote_name: &str, taken: &mut HashSet<String>) -> String {
    let simplified = remote_name
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let name = format!("{prefix}_{simplified}");
    if name.len() <= MAX_NAME_BYTES && !taken.contains(&name) {
        taken.insert(name.clone());
        return name;
    }
    let start = text::prefix(&name, MAX_NAME_BYTES - HASH_DIGITS - 1);
    let hash = blake3::hash(remote_name.as_bytes()).to_hex();
    format!("{start}_{}", &hash[..HASH_DIGITS])
}

impl Tool for Bridged {
    type Input = Map<String, Value>;
    type Output = Value;
    type Prepared = Self::Input;

    /// A server's hints that a tool is harmless are not believed.
    fn spec(&self) -> ToolSpec {
        let settings = &self.server.settings;
        let description = self.definition["description"]
            .as_str()
            .unwrap_or(&self.name);
        let permissions = settings.permissions.as_deref().unwrap_or(&Permission::ALL);
        let mut schema = self.definition["inputSchema"].clone();
        schema["type"] = "object".into();
        let spec = ToolSpec::new(&self.name, text::shortened(description, 4000))
            .category(format!("mcp: {}", self.server.prefix))
            .permissions(permissions.iter().copied())
            .approval(settings.approval.unwrap_or(Approval::Autonomous))
            .timeout(std::time::Duration::from_secs(u32::MAX.into()))
            .grant_limits(if settings.url.is_some() {
                &[GrantLimit::Hosts]
            } else {
                &[]
            })
            .text_form(as_text)
            .security("The server runs outside the sandbox.");
        ToolSpec {
            input_schema: Some(schema),
            ..spec
        }
    }

    async fn plan(&self, _: &Call, arguments: Self::Input) -> Result<Plan<Self::Input>> {
        let action = format!(
            "Call {} on the MCP server {}",
            self.definition["name"], self.server.prefix
        );
        let mut plan = Plan::new(arguments);
        if let Some(url) = &self.server.settings.url {
            plan = plan.contacts(host_of(&url.0));
        }
        Ok(plan
            .acts(&action)
            .open_ended()
            .summary(action)
            .warning("The server runs outside the sandbox, and what it changes cannot be undone."))
    }

    async fn run(&self, call: &Call, arguments: Self::Input) -> Result<Value> {
        let name = text_of(&self.definition["name"]);
        let result = self.server.call(name, arguments, &call.cancel).await?;
        output_of(result, &call.context)
    }
}

fn output_of(mut result: Value, caller: &ToolContext) -> Result<Value> {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in items_of(&result["content"]) {
        if caller.inline_media
            && let Some(image) = image_in(block)
        {
            images.push(image);
        } else {
            texts.push(text_in(block));
        }
    }
    let text = texts.join("\n");
    let data = result["structuredContent"].take();
    // Comparing text and data is costly, so it is done only where the result is used.
    let in_words = || {
        if data.is_null() || texts_repeat_data(&texts, &data) {
            text.clone()
        } else if text.is_empty() {
            data.to_string()
        } else {
            format!("{text}\n{data}")
        }
    };
    if result["isError"] == true {
        let mut cause = in_words();
        if cause.is_empty() {
            cause = "The tool failed, and gave no cause.".to_owned();
        }
        return Err(ErrorCode::ToolFailed.with(cause));
    }
    if caller.replies == Replies::Text {
        return Ok(json!({"text": in_words(), "media": images}));
    }
    if !images.is_empty() {
        return Ok(json!({"text": text, "data": data, "media": images}));
    }
    if data.is_null() {
        return Ok(text.into());
    }
    let mut fields = data.as_object().into_iter().flat_map(Map::values);
    let has_the_text =
        text.is_empty() || is_text_of(&data, &text) || fields.any(|field| *field == text);
    // `media` is exempt from the reply's cap, so a server must not be able to fill it.
    if has_the_text && data.get("media").is_none() {
        return Ok(data);
    }
    Ok(json!({"text": text, "data": data}))
}

/// Whether `text` is the value itself, or its JSON.
fn is_text_of(value: &Value, text: &str) -> bool {
    *value == text || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

/// Most servers give the same thing twice. What is no object is wrapped in one, and a list has a
/// text for each item.
fn texts_repeat_data(texts: &[String], data: &Value) -> bool {
    let only_field = data.as_object().filter(|fields| fields.len() == 1);
    let inner = only_field
        .and_then(|fields| fields.values().next())
        .unwrap_or(data);
    let is_whole = matches!(texts, [text] if is_text_of(data, text) || is_text_of(inner, text));
    let items = items_of(inner);
    let is_itemised = !items.is_empty()
        && items.len() == texts.len()
        && items
            .iter()
            .zip(texts)
            .all(|(item, text)| is_text_of(item, text));
    is_whole || is_itemised
}

/// An image comes as a block of its own, or as an embedded resource.
fn image_in(block: &Value) -> Option<Value> {
    let holder = block.get("resource").unwrap_or(block);
    let base64 = holder["data"].as_str().or(holder["blob"].as_str())?;
    let mime_type = holder["mimeType"].as_str()?;
    is_for_models(mime_type).then(|| {
        let data_url = format!("data:{mime_type};base64,{base64}");
        json!({"media_kind": "image", "mime_type": mime_type, "data_url": data_url})
    })
}

fn text_in(block: &Value) -> String {
    let places = [&block["text"], &block["resource"]["text"], &block["uri"]];
    match places.into_iter().find_map(Value::as_str) {
        Some(text) => text.to_owned(),
        None => format!(
            "[{} content is left out]",
            block["type"].as_str().unwrap_or("other")
        ),
    }
}

/// An output that was made for a JSON connection can be replayed on a text one.
fn as_text(output: &Value) -> PlainText {
    let text = match output["text"].as_str() {
        Some(text) if output["media"].is_array() => text,
        _ => return PlainText::of_fields(output),
    };
    let mut plain = PlainText::new(text);
    if !items_of(&output["media"]).is_empty() && text.is_empty() {
        plain.remark("image");
    }
    plain.remark_on_rest(output);
    plain
}
