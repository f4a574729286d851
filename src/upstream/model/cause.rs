//! Finding the cause in a provider's error, wherever that provider puts it.

use serde_json::{Map, Value};

use crate::contract::json::{items_of, unquoted};

/// Errors are wrapped in errors, some as JSON text.
const MAX_DEPTH: usize = 8;

/// The error in an answer that has the status of a success, or in a piece of its stream.
pub(super) fn error_in(answer: &Value) -> Option<&Value> {
    if answer["object"] == "error" {
        return Some(answer);
    }
    let places = [
        &answer["error"],
        &answer["choices"][0]["error"],
        &answer["x_groq"]["error"],
    ];
    // Some servers fill the field in when all is well.
    let blanks = [
        Value::Null,
        false.into(),
        "".into(),
        Value::Object(Map::new()),
    ];
    places.into_iter().find(|error| !blanks.contains(error))
}

pub(super) fn cause_in(error: &Value) -> Option<String> {
    cause_within(error, MAX_DEPTH)
}

fn cause_within(error: &Value, depth: usize) -> Option<String> {
    let inner = |value: &Value| cause_within(value, depth.checked_sub(1)?);
    match error {
        Value::String(text) => {
            let parsed = serde_json::from_str(text).ok();
            let text = non_empty(text.trim().to_owned());
            parsed.as_ref().and_then(inner).or(text)
        }
        Value::Array(errors) => {
            let causes: Vec<_> = errors.iter().filter_map(inner).collect();
            non_empty(causes.join("; "))
        }
        Value::Object(_) => {
            let mut fields = ["error", "message", "detail", "msg"].into_iter();
            let own = fields.find_map(|name| inner(&error[name]));
            // OpenRouter's own message says only that a provider failed.
            let providers = inner(&error["metadata"]["raw"]);
            let parts = [faulty_field(error), own, providers];
            let parts: Vec<_> = parts.into_iter().flatten().collect();
            non_empty(parts.join(": "))
        }
        _ => None,
    }
}

/// FastAPI names the field apart from its message.
fn faulty_field(error: &Value) -> Option<String> {
    let steps = items_of(&error["loc"]).iter().map(unquoted);
    non_empty(steps.collect::<Vec<_>>().join("."))
}

fn non_empty(text: String) -> Option<String> {
    if text.is_empty() { None } else { Some(text) }
}
