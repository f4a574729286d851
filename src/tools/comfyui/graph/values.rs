//! Reading a value that an agent gives as the type that its input declares.

use serde_json::{Number, Value};

use super::schemas::Declared;
use super::widget_kinds::as_sent;
use crate::contract::json::unquoted;

pub(super) const MAX_CHOICES_SHOWN: usize = 50;

/// The first few, with commas between them.
pub(super) fn listed<T: ToString>(names: impl IntoIterator<Item = T>) -> String {
    names
        .into_iter()
        .take(MAX_CHOICES_SHOWN)
        .map(|name| name.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// The error says what is wanted, in words that follow "must be".
pub(super) fn parse(input: &Declared<'_>, given: Value) -> Result<Value, String> {
    let text = unquoted(&given);
    let value: Value = match input.widget_kind() {
        "STRING" => text.into(),
        "BOOLEAN" => boolean(&text).ok_or("true or false")?.into(),
        "FLOAT" => number(&text).ok_or("a number")?.into(),
        "INT" => whole_number(&text).ok_or("a whole number")?.into(),
        kind if is_compound(input.default()) => match serde_json::from_str(&text) {
            Ok(parsed) if is_compound(&parsed) => as_sent(kind, &parsed),
            _ => return Err(format!("JSON such as {}", input.default())),
        },
        // Files that were uploaded to a subfolder, and earlier results, are not among the choices.
        _ if input.takes_upload() || input.choices.is_empty() => text.into(),
        _ => return choice(input, &text),
    };
    if let Some(number) = value.as_f64() {
        check_range(input, number)?;
    }
    Ok(value)
}

fn is_compound(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

fn boolean(text: &str) -> Option<bool> {
    text.trim().to_lowercase().parse().ok()
}

fn number(text: &str) -> Option<Number> {
    text.trim().parse().ok()
}

fn whole_number(text: &str) -> Option<Number> {
    let parsed = text.trim().trim_end_matches(".0").parse::<Number>();
    parsed.ok().filter(|number| !number.is_f64())
}

fn choice(input: &Declared<'_>, text: &str) -> Result<Value, String> {
    let number = number(text);
    let is_same_number = |choice: &Value| {
        number
            .as_ref()
            .is_some_and(|number| choice.as_f64() == number.as_f64())
    };
    input
        .choice_values()
        .find(|choice| **choice == *text || is_same_number(choice))
        .cloned()
        .ok_or_else(|| format!("one of: {}", listed(input.choice_values())))
}

fn check_range(input: &Declared<'_>, number: f64) -> Result<(), String> {
    let min = &input.options["min"];
    if min.as_f64().is_some_and(|min| number < min) {
        return Err(format!("at least {min}"));
    }
    let max = &input.options["max"];
    if max.as_f64().is_some_and(|max| number > max) {
        return Err(format!("at most {max}"));
    }
    Ok(())
}
