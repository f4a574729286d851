//! How each provider spells a tool's definition, a call, and its result.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::contract::{ErrorCode, Image, Result};
use crate::registry::{Registered, Reply};

/// A model provider's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    /// Chat Completions, which Ollama, llama.cpp and vLLM speak too.
    Openai,
    OpenaiResponses,
    Anthropic,
    Gemini,
}

/// One call in a model's message. Nothing about it is checked yet.
#[derive(Clone, Debug)]
pub(crate) struct ToolCall {
    /// Gemini and Ollama may give none.
    pub id: Option<String>,
    pub name: String,
    pub arguments: Value,
}

impl ToolCall {
    fn of(id: &Value, name: &Value, arguments: &Value) -> Self {
        Self {
            id: id.as_str().map(str::to_owned),
            name: name.as_str().unwrap_or_default().to_owned(),
            arguments: arguments.clone(),
        }
    }
}

impl Format {
    const ALL: [Self; 4] = [
        Self::Openai,
        Self::OpenaiResponses,
        Self::Anthropic,
        Self::Gemini,
    ];

    pub(crate) fn definitions<'a>(
        self,
        tools: impl Iterator<Item = &'a Arc<Registered>>,
        strict: bool,
    ) -> Vec<Value> {
        let definitions: Vec<_> = tools.map(|tool| self.definition(tool, strict)).collect();
        if self == Self::Gemini && !definitions.is_empty() {
            return vec![json!({"functionDeclarations": definitions})];
        }
        definitions
    }

    fn definition(self, tool: &Registered, strict: bool) -> Value {
        let name = &tool.spec().name;
        let description = &tool.spec().description;
        let parameters = if strict {
            tool.shape.to_strict_schema()
        } else {
            tool.shape.to_schema()
        };
        // `strict` is always written, since the Responses API turns it on when it is missing.
        match self {
            Self::Openai => json!({
                "type": "function",
                "function": {
                    "name": name,
                    "description": description,
                    "parameters": parameters,
                    "strict": strict,
                },
            }),
            Self::OpenaiResponses => json!({
                "type": "function",
                "name": name,
                "description": description,
                "parameters": parameters,
                "strict": strict,
            }),
            Self::Anthropic => json!({
                "name": name,
                "description": description,
                "input_schema": parameters,
            }),
            Self::Gemini => json!({
                "name": name,
                "description": description,
                "parametersJsonSchema": parameters,
            }),
        }
    }

    /// The calls in an assistant message, or in the whole response around one.
    pub(crate) fn calls(self, body: &Value) -> Result<Vec<ToolCall>> {
        let wrappers = ["/choices/0/message", "/message", "/candidates/0/content"];
        let message = wrappers
            .iter()
            .find_map(|pointer| body.pointer(pointer))
            .unwrap_or(body);
        let calls = self.calls_in(message);
        if !calls.is_empty() {
            return Ok(calls);
        }
        // A body in the wrong format must not look like a model that called nothing.
        let has_foreign_calls = Self::ALL
            .iter()
            .any(|other| !other.calls_in(message).is_empty());
        if !is_message(message) || has_foreign_calls {
            return Err(ErrorCode::InvalidRequest.with(format!(
                "The body must be {}. Check the body and the format.",
                self.expected()
            )));
        }
        Ok(calls)
    }

    fn expected(self) -> &'static str {
        match self {
            Self::Openai => "an assistant message, with its calls in tool_calls",
            Self::OpenaiResponses => "a response, or the list of its output items",
            Self::Anthropic => "an assistant message, with tool_use blocks in content",
            Self::Gemini => "the model's content, with functionCall in its parts",
        }
    }

    fn calls_in(self, message: &Value) -> Vec<ToolCall> {
        let items = |key: &str| {
            message[key]
                .as_array()
                .or(message.as_array())
                .map_or(std::slice::from_ref(message), Vec::as_slice)
                .iter()
        };
        match self {
            Self::Openai => items("tool_calls")
                .filter(|call| call["function"].is_object())
                .map(|call| {
                    ToolCall::of(
                        &call["id"],
                        &call["function"]["name"],
                        &call["function"]["arguments"],
                    )
                })
                .collect(),
            Self::OpenaiResponses => items("output")
                .filter(|item| item["type"] == "function_call")
                .map(|item| ToolCall::of(&item["call_id"], &item["name"], &item["arguments"]))
                .collect(),
            Self::Anthropic => items("content")
                .filter(|block| block["type"] == "tool_use")
                .map(|block| ToolCall::of(&block["id"], &block["name"], &block["input"]))
                .collect(),
            // The Python SDK writes snake_case unless it is asked for aliases.
            Self::Gemini => items("parts")
                .filter_map(|part| {
                    [&part["functionCall"], &part["function_call"]]
                        .into_iter()
                        .find(|call| call.is_object())
                })
                .map(|call| ToolCall::of(&call["id"], &call["name"], &call["args"]))
                .collect(),
        }
    }

    /// The messages to append to the conversation.
    pub(crate) fn results(self, answered: Vec<(ToolCall, Reply)>) -> Vec<Value> {
        let results: Vec<_> = answered
            .into_iter()
            .map(|(call, reply)| self.result(call, reply))
            .collect();
        match self {
            Self::Anthropic if !results.is_empty() => {
                vec![json!({"role": "user", "content": results})]
            }
            Self::Gemini if !results.is_empty() => vec![json!({"role": "user", "parts": results})],
            _ => results,
        }
    }

    fn result(self, call: ToolCall, mut reply: Reply) -> Value {
        let images = reply.take_images();
        let text = reply.for_model();
        let id = call.id.clone().unwrap_or_else(|| reply.call_id.to_string());
        let with_images = |text_type: &str, image_part: fn(&Image) -> Value| {
            if images.is_empty() {
                return Value::from(text.as_str());
            }
            let mut parts = vec![json!({"type": text_type, "text": text})];
            parts.extend(images.iter().map(image_part));
            Value::Array(parts)
        };
        match self {
            Self::Openai => json!({"role": "tool", "tool_call_id": id, "content": text}),
            Self::OpenaiResponses => json!({
                "type": "function_call_output",
                "call_id": id,
                "output": with_images("input_text", openai_image),
            }),
            Self::Anthropic => json!({
                "type": "tool_result",
                "tool_use_id": id,
                "content": with_images("text", anthropic_image),
                "is_error": reply.result.is_err(),
            }),
            Self::Gemini => {
                let response = match reply.result {
                    Ok(output) => json!({"output": output}),
                    Err(error) => json!({"error": error}),
                };
                let mut result = json!({"name": call.name, "response": response});
                if let Some(id) = call.id {
                    result["id"] = id.into();
                }
                if !images.is_empty() {
                    result["parts"] = images.iter().map(gemini_image).collect();
                }
                json!({"functionResponse": result})
            }
        }
    }
}

/// Whether it looks like a message in any of the formats.
fn is_message(value: &Value) -> bool {
    const KEYS: [&str; 5] = ["role", "content", "tool_calls", "output", "parts"];
    value.is_array() || KEYS.iter().any(|key| value.get(key).is_some())
}

fn openai_image(image: &Image) -> Value {
    let url = format!("data:{};base64,{}", image.mime_type, image.base64);
    json!({"type": "input_image", "image_url": url})
}

fn anthropic_image(image: &Image) -> Value {
    json!({
        "type": "image",
        "source": {"type": "base64", "media_type": image.mime_type, "data": image.base64},
    })
}

fn gemini_image(image: &Image) -> Value {
    json!({"inlineData": {"mimeType": image.mime_type, "data": image.base64}})
}
