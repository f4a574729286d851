//! Finding the values in a file of secrets, whatever its format.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// A shorter value would mask much else, so it is masked only together with its name.
const MIN_CHARACTERS: usize = 4;
const NO_SECRETS: [&str; 4] = ["true", "false", "null", "none"];

/// As in `.env`, INI, TOML and YAML. A setting that is commented out is often an older secret.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^[#;\s-]*(?:export\s+)?["']?[A-Za-z_/][\w./-]{0,63}["']?\s*(?:=\s*|:\s+)(.*)$"#)
        .expect("the pattern is valid")
});

static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\(.)").expect("the pattern is valid"));

/// Parts of a line that a program may print by themselves.
static PART: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"://[^/\s:@]*:([^/\s]+)@|(?i:password|_authToken|_auth)[=\s]\s*([^\s;&"']+)"#)
        .expect("the pattern is valid")
});

pub(super) fn values_in(text: &str) -> Vec<String> {
    let mut values = Vec::new();
    match serde_json::from_str(text) {
        Ok(document @ (Value::Object(_) | Value::Array(_))) => add_json(&document, &mut values),
        _ => {
            for line in text.lines() {
                add_line(line.trim(), &mut values);
            }
        }
    }
    for parts in PART.captures_iter(text) {
        let part = parts.iter().skip(1).flatten();
        values.extend(part.map(|part| part.as_str().to_owned()));
    }
    values.retain(|value| is_worth_masking(value));
    values
}

fn is_worth_masking(value: &str) -> bool {
    value.chars().count() >= MIN_CHARACTERS
        && !NO_SECRETS
            .iter()
            .any(|word| word.eq_ignore_ascii_case(value))
}

fn add_json(document: &Value, values: &mut Vec<String>) {
    match document {
        Value::Object(fields) => fields.values().for_each(|field| add_json(field, values)),
        Value::Array(items) => items.iter().for_each(|item| add_json(item, values)),
        Value::String(text) => add_text(text, values),
        other => values.push(other.to_string()),
    }
}

fn add_line(line: &str, values: &mut Vec<String>) {
    let setting = SETTING.captures(line).and_then(|parts| parts.get(1));
    let Some(value) = setting.map(|value| value.as_str()) else {
        if !line.starts_with(['#', ';', '[']) {
            add_text(line.trim_matches(['"', '\'']), values);
        }
        return;
    };
    // A line of Base64 ends in what looks like an empty value.
    let is_base64 = value.trim_matches('=').is_empty() && line.contains(char::is_lowercase);
    let bare = unquoted(value);
    let is_short = !bare.is_empty() && bare.chars().count() < MIN_CHARACTERS;
    if is_base64 || is_short {
        values.push(line.to_owned());
    }
    add_text(bare, values);
    // Loaders differ in what they take for an escape, and for the start of a comment.
    if bare.contains('\\') {
        let with_line_breaks = bare.replace("\\n", "\n");
        add_text(&ESCAPE.replace_all(&with_line_breaks, "$1"), values);
    }
    let is_quoted = bare.len() < value.len() && value.starts_with(['"', '\'', '`']);
    if !is_quoted && let Some((before_comment, _)) = bare.split_once('#') {
        values.push(before_comment.trim_end().to_owned());
    }
}

/// Without its quotes, or the comment after it.
fn unquoted(value: &str) -> &str {
    for quote in ['"', '\'', '`'] {
        if let Some(rest) = value.strip_prefix(quote) {
            let closes = |(index, _): &(usize, &str)| !rest[..*index].ends_with('\\');
            let end = rest.match_indices(quote).find(closes);
            return end.map_or(rest, |(index, _)| &rest[..index]);
        }
    }
    value.split(" #").next().unwrap_or(value).trim_end()
}

/// Line by line, and as JSON would print each.
fn add_text(text: &str, values: &mut Vec<String>) {
    for line in text.lines().map(str::trim) {
        let quoted = Value::from(line).to_string();
        values.push(quoted[1..quoted.len() - 1].to_owned());
        values.push(line.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_in_the_forms_that_people_write() {
        for (text, value) in [
            ("KEY=hunter2", "hunter2"),
            ("export KEY = \"hunter 2\" # old\r\n", "hunter 2"),
            ("KEY=hunter2 # a comment", "hunter2"),
            ("KEY=a#b=c", "a#b=c"),
            ("KEY=hunter2\t# a comment", "hunter2"),
            ("KEY=hunter2#old", "hunter2"),
            (r#"KEY="hun\$ter""#, "hun$ter"),
            ("# KEY='older'", "older"),
            ("PIN=12", "PIN=12"),
            ("URL=postgres://app:p4ss@db/app", "p4ss"),
            ("KEY=\"first\\nsecond\"", "second"),
            ("KEY=\"first\nsecond\"", "second"),
            ("db:\n  password: hunter2", "hunter2"),
            (r#"{"a":{"key":"hun\"ter"}}"#, "hun\"ter"),
            (r#"{"a":{"key":"hun\"ter"}}"#, "hun\\\"ter"),
            ("machine a login b password hunter2", "hunter2"),
            ("-----BEGIN KEY-----\nMIIabc+/\nxYz1Ab==\n", "xYz1Ab=="),
            ("a-bare-token\n", "a-bare-token"),
        ] {
            assert!(values_in(text).contains(&value.to_owned()), "{text:?}");
        }
    }

    #[test]
    fn names_comments_and_switches_are_no_values() {
        let text = "# The database\nEMPTY=\nDEBUG=true\n[section]\n";
        assert_eq!(values_in(text), [""; 0]);
    }
}
