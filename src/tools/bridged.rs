//! The tools of an `[[mcp_servers]]` entry, under the daemon's approvals and log.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::contract::{
    AnyTool, Approval, Call, ErrorCode, GrantLimit, Permission, Plan, Result, Tool, ToolSpec, text,
};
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
        let mut result = self
            .server
            .call(
                self.described["name"].as_str().unwrap_or_default(),
                arguments,
                &call.cancel,
            )
            .await?;
        let (mut texts, mut images) = (Vec::new(), Vec::new());
        for block in result["content"].as_array().into_iter().flatten() {
            let mime_type = block["mimeType"].as_str().unwrap_or_default();
            match [&block["text"], &block["resource"]["text"], &block["uri"]]
                .into_iter()
                .find_map(Value::as_str)
            {
                Some(text) => texts.push(text.to_owned()),
                None if call.context.inline_media
                    && matches!(
                        mime_type,
                        "image/png" | "image/jpeg" | "image/gif" | "image/webp"
                    ) =>
                {
                    let data_url = format!(
                        "data:{mime_type};base64,{}",
                        block["data"].as_str().unwrap_or_default()
                    );
                    images.push(json!({"media_kind": "image", "mime_type": mime_type, "data_url": data_url}));
                }
                None => texts.push(format!(
                    "[{} content is left out]",
                    block["type"].as_str().unwrap_or("other")
                )),
            }
        }
        let (text, data) = (
            texts.join(
                "
",
            ),
            result["structuredContent"].take(),
        );
        // Most servers give the same thing twice.
        let repeats = text.is_empty()
            || serde_json::from_str::<Value>(&text).is_ok_and(|parsed| parsed == data)
            || data
                .as_object()
                .is_some_and(|fields| fields.values().any(|field| *field == text));
        match () {
            () if result["isError"] == true => Err(ErrorCode::ToolFailed.with(text)),
            () if !images.is_empty() => Ok(json!({"text": text, "data": data, "media": images})),
            () if data.is_null() => Ok(text.into()),
            // `media` is exempt from the reply's cap, so a server must not be able to fill it.
            () if repeats && data.get("media").is_none() => Ok(data),
            () => Ok(json!({"text": text, "data": data})),
        }
    }
}
