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

struct Bridged {
    server: Arc<McpServer>,
    name: String,
    described: Value,
}

pub(crate) fn bridged_tools(server: &Arc<McpServer>, described: Vec<Value>) -> Vec<AnyTool> {
    let mut taken = HashSet::new();
    let tools = described.into_iter().take(MAX_TOOLS).map(|described| {
        let theirs = described["name"].as_str().unwrap_or_default();
        let mut name = format!(
            "{}_{}",
            server.prefix,
            theirs
                .to_lowercase()
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
        );
        if name.len() > 64 || !taken.insert(name.clone()) {
            name = format!(
                "{}_{}",
                text::prefix(&name, 57),
                &blake3::hash(theirs.as_bytes()).to_hex()[..6]
            );
        }
        AnyTool::new(Bridged {
            server: Arc::clone(server),
            name,
            described,
        })
    });
    tools.collect()
}

impl Tool for Bridged {
    type Input = Map<String, Value>;
    type Output = Value;
    type Prepared = Self::Input;

    /// A server's hints that a tool is harmless are not believed.
    fn spec(&self) -> ToolSpec {
        let (settings, description) = (
            &self.server.settings,
            self.described["description"].as_str().unwrap_or(&self.name),
        );
        let mut schema = self.described["inputSchema"].clone();
        schema["type"] = "object".into();
        let spec = ToolSpec::new(&self.name, text::shortened(description, 4000))
            .category(format!("mcp: {}", self.server.prefix))
            .permissions(
                settings
                    .permissions
                    .clone()
                    .unwrap_or(Permission::ALL.to_vec()),
            )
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
            self.described["name"], self.server.prefix
        );
        let plan = self
            .server
            .settings
            .url
            .iter()
            .fold(Plan::new(arguments), |plan, url| {
                plan.contacts(host_of(&url.0))
            });
        Ok(plan
            .acts(&action)
            .open_ended()
            .summary(action)
            .warning("The server runs outside the sandbox, and what it changes cannot be undone."))
    }

    async fn run(&self, call: &Call, arguments: Self::Input) -> Result<Value> {
        let name = text_of(&self.described["name"]);
        let result = self.server.call(name, arguments, &call.cancel).await?;
        output_of(result, &call.context)
    }
}

fn output_of(mut result: Value, caller: &ToolContext) -> Result<Value> {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in items_of(&result["content"]) {
        match image_in(block).filter(|_| caller.inline_media) {
            Some(image) => images.push(image),
            None => texts.push(text_in(block)),
        }
    }
    let text = texts.join("\n");
    let data = result["structuredContent"].take();
    let in_words = || match text.as_str() {
        _ if data.is_null() || spell_out(&texts, &data) => text.clone(),
        "" => data.to_string(),
        _ => format!("{text}\n{data}"),
    };
    if result["isError"] == true {
        let cause = Some(in_words()).filter(|cause| !cause.is_empty());
        let cause = cause.unwrap_or_else(|| "The tool failed, and gave no cause.".to_owned());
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
        text.is_empty() || is_spelled(&data, &text) || fields.any(|field| *field == text);
    // `media` is exempt from the reply's cap, so a server must not be able to fill it.
    if has_the_text && data.get("media").is_none() {
        return Ok(data);
    }
    Ok(json!({"text": text, "data": data}))
}

fn is_spelled(value: &Value, text: &str) -> bool {
    *value == text || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

/// Most servers give the same thing twice. What is no object is wrapped in one, and a list has a text for each item.
fn spell_out(texts: &[String], data: &Value) -> bool {
    let only_field = data.as_object().filter(|fields| fields.len() == 1);
    let inner = only_field
        .and_then(|fields| fields.values().next())
        .unwrap_or(data);
    let is_whole = matches!(texts, [text] if is_spelled(data, text) || is_spelled(inner, text));
    let items = items_of(inner);
    let is_itemised = !items.is_empty()
        && items.len() == texts.len()
        && items
            .iter()
            .zip(texts)
            .all(|(item, text)| is_spelled(item, text));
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
    let Some(text) = output["text"]
        .as_str()
        .filter(|_| output["media"].is_array())
    else {
        return PlainText::of_fields(output);
    };
    let mut plain = PlainText::new(text);
    if !items_of(&output["media"]).is_empty() && text.is_empty() {
        plain.remark("image");
    }
    plain.remark_on_rest(output);
    plain
}
