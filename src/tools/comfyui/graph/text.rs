//! What the editor does to text before it sends a graph. The server does none of it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::Value;

use crate::contract::json::unquoted;
use crate::contract::text::prefix;

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) enum Expansion {
    /// Comments and `{a|b}`, in a prompt.
    Choices,
    /// `%date:yyyy-MM-dd%` and `%Node.input%`, in a file name.
    Placeholders,
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// Drops comments, and keeps one option of each `{a|b}`.
pub(super) fn choose(text: &str, pick: &mut impl FnMut(usize) -> usize) -> String {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?s:/\*.*?\*/)|//[^\n\r\u{2028}\u{2029}]*"));
    let text = COMMENT.replace_all(text, "");
    let mut characters = text.chars();
    let mut chosen = String::new();
    // For each open brace, where its options start in `chosen`.
    let mut open = Vec::<Vec<usize>>::new();
    let mut close = |chosen: &mut String, starts: Vec<usize>| {
        let index = pick(starts.len());
        chosen.truncate(starts.get(index + 1).copied().unwrap_or(chosen.len()));
        chosen.drain(starts[0]..starts[index]);
    };
    while let Some(character) = characters.next() {
        let depth = open.len();
        match (character, open.last_mut()) {
            ('\\', _) => match characters.next() {
                Some(escaped @ ('{' | '}' | '|')) => chosen.push(escaped),
                other => chosen.extend(['\\'].into_iter().chain(other)),
            },
            ('{', _) if depth < 100 => open.push(vec![chosen.len()]),
            ('|', Some(starts)) => starts.push(chosen.len()),
            ('}', _) => match open.pop() {
                Some(starts) => close(&mut chosen, starts),
                None => chosen.push(character),
            },
            _ => chosen.push(character),
        }
    }
    for starts in open.into_iter().rev() {
        close(&mut chosen, starts);
    }
    chosen
}

/// Fills in placeholders. An unknown one stays, since the server fills some names itself.
pub(super) fn fill<'a>(
    text: &str,
    now: jiff::civil::DateTime,
    value_of: impl Fn(&str, &str) -> Option<&'a Value>,
) -> String {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern("%([^%]+)%"));
    static DATE_PART: LazyLock<Regex> = LazyLock::new(|| pattern("dd?|MM?|hh?|mm?|ss?|yyyy|yy"));
    let date_part = |found: &Captures| {
        let number = match &found[0][..1] {
            "y" if found[0].len() == 4 => now.year(),
            "y" => now.year() % 100,
            "M" => now.month().into(),
            "d" => now.day().into(),
            "h" => now.hour().into(),
            "m" => now.minute().into(),
            _ => now.second().into(),
        };
        format!("{number:0width$}", width = found[0].len())
    };
    let placeholder = |found: &Captures| {
        if let Some(format) = found[1].strip_prefix("date:") {
            return DATE_PART.replace_all(format, date_part).into_owned();
        }
        if let Some((node, input)) = found[1].split_once('.')
            && let Some(value) = value_of(node, input)
        {
            return prefix(&unquoted(value), 255).replace(is_unfit_for_file_name, "_");
        }
        found[0].to_owned()
    };
    PLACEHOLDER.replacen(text, 100, placeholder).into_owned()
}

fn is_unfit_for_file_name(character: char) -> bool {
    character.is_control() || r#"/?<>\:*|""#.contains(character)
}
