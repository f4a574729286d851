//! Reads a model's arguments as the tool's schema means them, before any policy looks at them.
//!
//! Models send numbers as text, lists as JSON text, `null` for what they leave out, and camelCase
//! names. Each has one reading, so it is accepted. Text is never reinterpreted.

use serde_json::{Map, Number, Value};

use crate::contract::schema::{Field, Kind, Shape};
use crate::contract::{ErrorCode, Result, json, text};

/// Gives the arguments with their declared names and types, in their declared order.
pub(super) fn normalise(shape: &Shape, arguments: Value) -> Result<Value> {
    let arguments = if is_absent(&arguments, &shape.kind) {
        Value::Object(Map::new())
    } else {
        arguments
    };
    read(shape, arguments, "").map_err(|problem| ErrorCode::InvalidArguments.with(problem))
}

fn is_absent(value: &Value, kind: &Kind) -> bool {
    match value {
        Value::String(text) => !matches!(kind, Kind::Text | Kind::Scalar) && text.trim().is_empty(),
        other => other.is_null(),
    }
}

/// `at` names the value, such as `edits[0].old_text`. It is empty for the whole.
fn read(shape: &Shape, value: Value, at: &str) -> Result<Value, String> {
    let subject = if at.is_empty() { "The arguments" } else { at };
    let wrong = |wanted: &str, value: &Value| {
        format!("{subject} must be {wanted}, not {}.", describe(value))
    };
    match (&shape.kind, value) {
        (_, Value::Null) if shape.takes_null => Ok(Value::Null),
        (Kind::Text, text @ Value::String(_)) => Ok(text),
        (Kind::Text, other) => Err(wrong("text, in quotes", &other)),
        (Kind::Scalar, other @ (Value::Array(_) | Value::Object(_))) => {
            Err(wrong("text or a number", &other))
        }
        (Kind::Scalar, value) => Ok(value),
        (Kind::Choice(choices), value) => {
            let given = value.as_str().unwrap_or_default();
            match find_choice(choices, given) {
                Some(choice) => Ok(choice.as_str().into()),
                None => Err(wrong(&format!("one of {}", choices.join(", ")), &value)),
            }
        }
        (Kind::Boolean, value) => match boolean(&value) {
            Some(flag) => Ok(Value::Bool(flag)),
            None => Err(wrong("true or false", &value)),
        },
        (Kind::Integer { min, max }, value) => {
            let whole = number(&value)
                .as_ref()
                .and_then(whole)
                .ok_or_else(|| wrong("a whole number", &value))?;
            within(whole, *min, *max).map_err(|bound| wrong(&bound, &value))?;
            Number::from_i128(whole)
                .map(Value::Number)
                .ok_or_else(|| wrong("a whole number of at most 64 bits", &value))
        }
        (Kind::Number { min, max }, value) => {
            let number = number(&value).ok_or_else(|| wrong("a number", &value))?;
            within(number.as_f64().unwrap_or_default(), *min, *max)
                .map_err(|bound| wrong(&bound, &value))?;
            Ok(number.into())
        }
        (Kind::List(_) | Kind::Object(_) | Kind::Json, Value::String(text))
            if text.trim_start().starts_with(['[', '{']) =>
        {
            let parsed = json::parse(text.as_bytes())
                .map_err(|cause| format!("{subject} must be valid JSON, but {cause}."))?;
            read(shape, parsed, at)
        }
        (Kind::Json, Value::String(text)) => {
            Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
        }
        (Kind::Json, value) => Ok(value),
        (Kind::List(item), Value::Array(items)) => items
            .into_iter()
            .enumerate()
            .map(|(index, value)| read(item, value, &format!("{at}[{index}]")))
            .collect(),
        (Kind::List(_), other) => Err(wrong("a list, in square brackets", &other)),
        (Kind::Object(fields), Value::Object(given)) if !shape.is_open => {
            read_object(fields, given, at).map(Value::Object)
        }
        (Kind::Object(fields), Value::Object(given)) => {
            let is_named = |name: &String| fields.iter().any(|field| field.name == *name);
            let (named, others): (Map<_, _>, _) =
                given.into_iter().partition(|(name, _)| is_named(name));
            Ok(read_object(fields, named, at)?
                .into_iter()
                .chain(others)
                .collect())
        }
        (Kind::Object(fields), other) => Err(format!(
            "{} {}",
            wrong("an object", &other),
            valid_names(fields)
        )),
    }
}

fn read_object(
    fields: &[Field],
    given: Map<String, Value>,
    at: &str,
) -> Result<Map<String, Value>, String> {
    let inside = |name: &str| {
        if at.is_empty() {
            name.to_owned()
        } else {
            format!("{at}.{name}")
        }
    };
    let mut values = vec![None; fields.len()];
    for (name, value) in given {
        let Some(index) = find_field(fields, &name) else {
            return Err(unknown_argument(fields, &name, &inside(&name)));
        };
        let field = &fields[index];
        if is_absent(&value, &field.shape.kind) {
            if field.shape.takes_null && (field.required || value.is_null()) {
                values[index].get_or_insert(Value::Null);
            }
            continue;
        }
        let value = read(&field.shape, value, &inside(&field.name));
        // A nested object's problem lists the names that matter there.
        let value = value.map_err(|problem| {
            if problem.contains(VALID) {
                problem
            } else {
                format!("{problem} {}", valid_names(fields))
            }
        })?;
        if values[index]
            .as_ref()
            .is_some_and(|earlier| *earlier != value)
        {
            return Err(format!(
                "{} is given twice, with different values. Give it once.",
                inside(&field.name)
            ));
        }
        values[index] = Some(value);
    }
    let mut object = Map::new();
    for (field, value) in fields.iter().zip(values) {
        match value {
            Some(value) => drop(object.insert(field.name.clone(), value)),
            None if field.required => {
                return Err(format!(
                    "{} is required. {}",
                    inside(&field.name),
                    valid_names(fields)
                ));
            }
            None => {}
        }
    }
    Ok(object)
}

const VALID: &str = "Valid arguments:";

fn valid_names(fields: &[Field]) -> String {
    if fields.is_empty() {
        return format!("{VALID} none.");
    }
    let describe = |field: &Field| {
        let mark = if field.required { " (required)" } else { "" };
        format!("{}{mark}", field.name)
    };
    let names: Vec<_> = fields.iter().map(describe).collect();
    format!("{VALID} {}.", names.join(", "))
}

/// `path` is `name` with the objects that lead to it.
fn unknown_argument(fields: &[Field], name: &str, path: &str) -> String {
    let names = fields.iter().map(|field| field.name.as_str());
    let hint = match text::closest(name, names) {
        Some(near) => format!(" Did you mean {near}?"),
        None => String::new(),
    };
    let path = text::quoted(path);
    format!("There is no argument {path}.{hint} {}", valid_names(fields))
}

/// The exact name wins over another spelling.
fn find_field(fields: &[Field], name: &str) -> Option<usize> {
    let is_spelled_alike = |field: &Field| letters(&field.name).eq(letters(name));
    let exact = fields.iter().position(|field| field.name == name);
    exact.or_else(|| fields.iter().position(is_spelled_alike))
}

/// The exact choice wins over one in another case.
fn find_choice<'a>(choices: &'a [String], given: &str) -> Option<&'a String> {
    let is_spelled_alike = |choice: &&String| choice.eq_ignore_ascii_case(given.trim());
    let exact = choices.iter().find(|choice| *choice == given);
    exact.or_else(|| choices.iter().find(is_spelled_alike))
}

/// What `max_results`, `maxResults` and `max-results` have in common.
fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .filter(|c| !matches!(c, '_' | '-'))
        .map(|c| c.to_ascii_lowercase())
}

fn boolean(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        Value::String(text) => text.trim().to_ascii_lowercase().parse().ok(),
        _ => None,
    }
}

fn number(value: &Value) -> Option<Number> {
    value
        .as_number()
        .cloned()
        .or_else(|| value.as_str()?.trim().parse().ok())
}

/// A float counts only where it is exact, so that a large seed is never rounded in silence.
fn whole(number: &Number) -> Option<i128> {
    let exact = |float: &f64| float.fract() == 0.0 && float.abs() < 2f64.powi(53);
    number
        .as_i128()
        .or_else(|| number.as_f64().filter(exact).map(|float| float as i128))
}

fn within<T: PartialOrd + std::fmt::Display>(
    value: T,
    min: Option<T>,
    max: Option<T>,
) -> Result<(), String> {
    match (min, max) {
        (Some(min), _) if value < min => Err(format!("at least {min}")),
        (_, Some(max)) if value > max => Err(format!("at most {max}")),
        _ => Ok(()),
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::String(text) => text::quoted(text),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "an object".to_owned(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests;
