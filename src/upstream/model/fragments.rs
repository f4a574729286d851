//! Joining the fragments of a streamed message. Providers want fields of their own back, such as
//! the model's signed reasoning, so no field is left out for being unknown.

use serde_json::{Map, Value};

/// Fields whose fragments always add up, even where one repeats the last.
const TEXTS: [&str; 7] = [
    "reasoning",
    "reasoning_content",
    "reasoning_text",
    "refusal",
    "summary",
    "text",
    "thinking",
];

pub(super) fn join_field(whole: &mut Map<String, Value>, name: &str, fragment: &Value) {
    // Some servers refuse the nulls and empty lists that they have sent themselves.
    if fragment.is_null() || fragment.as_array().is_some_and(Vec::is_empty) {
        return;
    }
    match (whole.entry(name).or_insert(Value::Null), fragment) {
        (Value::String(text), Value::String(more)) => {
            if TEXTS.contains(&name) || text != more {
                text.push_str(more);
            }
        }
        (Value::Object(fields), Value::Object(more)) => join_fields(fields, more),
        (Value::Array(blocks), Value::Array(more)) => join_blocks(blocks, more),
        (held, Value::Array(first)) => {
            let mut blocks = Vec::new();
            join_blocks(&mut blocks, first);
            *held = blocks.into();
        }
        (held, _) => *held = fragment.clone(),
    }
}

fn join_fields(whole: &mut Map<String, Value>, fragment: &Map<String, Value>) {
    for (name, value) in fragment {
        join_field(whole, name, value);
    }
}

pub(super) fn join_blocks(blocks: &mut Vec<Value>, fragments: &[Value]) {
    for fragment in fragments {
        match (blocks.last_mut(), fragment) {
            (Some(Value::Object(last)), Value::Object(more)) if continues(last, more) => {
                join_fields(last, more);
            }
            _ => blocks.push(fragment.clone()),
        }
    }
}

/// Whether the fragment belongs to the block. The index alone cannot tell, since OpenRouter numbers
/// every block 0.
fn continues(block: &Map<String, Value>, fragment: &Map<String, Value>) -> bool {
    let is_filled = |value: &&Value| !value.is_null() && *value != "";
    let has_text = |fields: &Map<String, Value>| {
        let mut texts = TEXTS.iter().filter_map(|name| fields.get(*name));
        texts.any(|text| is_filled(&text))
    };
    let differs = |name: &&str| match (block.get(*name), fragment.get(*name)) {
        (Some(one), Some(other)) => is_filled(&one) && is_filled(&other) && one != other,
        _ => false,
    };
    let is_signed = block.get("signature").is_some_and(|it| is_filled(&it));
    let is_text_block = TEXTS.iter().any(|name| block.contains_key(*name));
    let is_other_block = ["type", "index", "id", "signature"].iter().any(differs);
    let adds_to_signed_text = is_signed && has_text(fragment);
    is_text_block && !is_other_block && !adds_to_signed_text
}
