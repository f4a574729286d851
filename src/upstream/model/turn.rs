//! What the model said in one turn, and how that ended.

use serde_json::{Map, Value, json};

use super::fragments::{join_blocks, join_field};
use crate::contract::json::{items_of, text_of};
use crate::contract::random_id;

/// Servers have many words for each ending. A word that is in neither list is a failure.
const FINISHED: [&str; 14] = [
    "complete",
    "completed",
    "done",
    "end",
    "end_turn",
    "eos",
    "eos_token",
    "finished",
    "function_call",
    "stop",
    "stop_sequence",
    "tool_call",
    "tool_calls",
    "tool_use",
];
const CUT: [&str; 5] = [
    "length",
    "max_output_tokens",
    "max_tokens",
    "model_context_window_exceeded",
    "model_length",
];

#[derive(Debug, Default)]
pub(crate) struct Turn {
    pub text: String,
    pub calls: Vec<ModelCall>,
    /// The content, where it came as a list of parts.
    parts: Vec<Value>,
    /// All else that the message has, such as its reasoning.
    other_fields: Map<String, Value>,
    pub(super) finish_reason: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct ModelCall {
    index: Option<u64>,
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// What some providers want back with the call, such as a signature of the model's thoughts.
    other_fields: Map<String, Value>,
}

impl Turn {
    /// The model ran out of tokens.
    pub(crate) fn is_cut(&self) -> bool {
        let reason = self.finish_reason.as_deref();
        reason.is_some_and(|reason| CUT.contains(&reason))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.calls.is_empty()
    }

    /// The `finish_reason` of an answer that neither finished nor ran out of tokens.
    pub(super) fn failure(&self) -> Option<&str> {
        let reason = self.finish_reason.as_deref();
        reason.filter(|reason| !FINISHED.contains(reason) && !CUT.contains(reason))
    }

    pub(super) fn refusal(&self) -> Option<&str> {
        let in_parts = self.parts.iter().filter_map(|part| part.get("refusal"));
        let refusals = self.other_fields.get("refusal").into_iter().chain(in_parts);
        refusals.map(text_of).find(|words| !words.is_empty())
    }

    /// The assistant's message, as the provider wants it back.
    pub(crate) fn to_message(&self) -> Value {
        let mut message = Map::new();
        message.insert("role".to_owned(), "assistant".into());
        let content = if self.parts.is_empty() {
            json!(self.text)
        } else {
            json!(self.parts)
        };
        message.insert("content".to_owned(), content);
        message.extend(self.other_fields.clone());
        if !self.calls.is_empty() {
            let calls = self.calls.iter().map(ModelCall::to_entry);
            message.insert("tool_calls".to_owned(), calls.collect());
        }
        message.into()
    }

    /// Takes in a whole answer or one piece of a stream, and gives the text that it adds.
    pub(super) fn absorb(&mut self, piece: &Value) -> &str {
        let choice = &piece["choices"][0];
        let mut reason = text_of(&choice["finish_reason"]);
        // OpenRouter passes some of Gemini's failures on as a plain stop.
        let providers_reason = text_of(&choice["native_finish_reason"]);
        if providers_reason.starts_with("MALFORMED") {
            reason = providers_reason;
        }
        if !reason.is_empty() && !self.is_cut() && self.failure().is_none() {
            self.finish_reason = Some(reason.to_lowercase());
        }
        let known_text = self.text.len();
        let message = choice["delta"].as_object();
        let message = message.or(choice["message"].as_object());
        for (name, value) in message.into_iter().flatten() {
            match name.as_str() {
                "role" => {}
                "content" => self.absorb_content(value),
                "tool_calls" => {
                    for fragment in items_of(value) {
                        self.absorb_call(fragment);
                    }
                }
                // Groq sends these, and refuses a message that has them.
                "channel" | "executed_tools" => {}
                _ => join_field(&mut self.other_fields, name, value),
            }
        }
        &self.text[known_text..]
    }

    /// Mistral's stream changes between parts and bare text.
    fn absorb_content(&mut self, content: &Value) {
        let as_part = |text: &str| json!({"type": "text", "text": text});
        match content {
            Value::String(text) if !text.is_empty() => {
                if !self.parts.is_empty() {
                    join_blocks(&mut self.parts, &[as_part(text)]);
                }
                self.text += text;
            }
            Value::Array(parts) if !parts.is_empty() => {
                if self.parts.is_empty() && !self.text.is_empty() {
                    self.parts.push(as_part(&self.text));
                }
                join_blocks(&mut self.parts, parts);
                for part in parts.iter().filter(|part| part["type"] == "text") {
                    self.text += text_of(&part["text"]);
                }
            }
            _ => {}
        }
    }

    fn absorb_call(&mut self, fragment: &Value) {
        let known = self
            .calls
            .iter_mut()
            .rfind(|call| call.is_continued_by(fragment));
        if let Some(call) = known {
            call.absorb(fragment);
        } else {
            let mut call = ModelCall::started_by(fragment);
            call.absorb(fragment);
            self.calls.push(call);
        }
    }
}

impl ModelCall {
    fn started_by(fragment: &Value) -> Self {
        let id = fragment["id"].as_str().filter(|id| !id.is_empty());
        Self {
            index: fragment["index"].as_u64(),
            id: id.map_or_else(|| random_id("call"), str::to_owned),
            ..Self::default()
        }
    }

    /// Some servers number every call 0, or not at all, so a new id or a second name starts a new
    /// call too.
    fn is_continued_by(&self, fragment: &Value) -> bool {
        if self.index != fragment["index"].as_u64() {
            return false;
        }
        let id = text_of(&fragment["id"]);
        if !id.is_empty() {
            return id == self.id;
        }
        let has_name = !text_of(&fragment["function"]["name"]).is_empty();
        !has_name || (self.index.is_some() && self.arguments.is_empty())
    }

    fn absorb(&mut self, fragment: &Value) {
        let name = text_of(&fragment["function"]["name"]);
        if self.name != name {
            self.name += name;
        }
        match &fragment["function"]["arguments"] {
            Value::Null => {}
            Value::String(text) => self.arguments += text,
            object => self.arguments = object.to_string(),
        }
        for (name, value) in fragment.as_object().into_iter().flatten() {
            if !matches!(name.as_str(), "index" | "id" | "type" | "function") {
                join_field(&mut self.other_fields, name, value);
            }
        }
    }

    fn to_entry(&self) -> Value {
        // Some servers refuse a history with arguments that do not parse. The call's error tells
        // the model what was wrong.
        let arguments = match serde_json::from_str(&self.arguments) {
            Ok(Value::Object(_)) => self.arguments.clone(),
            _ if self.arguments.trim().is_empty() => "{}".to_owned(),
            _ => json!({"malformed_arguments": self.arguments}).to_string(),
        };
        let function = json!({"name": self.name, "arguments": arguments});
        let mut entry = json!({"id": self.id, "type": "function", "function": function});
        for (name, value) in &self.other_fields {
            entry[name] = value.clone();
        }
        entry
    }
}
