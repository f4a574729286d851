//! Measuring, cutting and quoting text for bounded replies.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What stands in place of a secret.
pub(crate) const MASK: &str = "[masked]";

/// The longest start of `text` within `max_bytes` that ends on a character boundary.
pub(crate) fn prefix(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// The longest end of `text` within `max_bytes` that starts on a character boundary.
pub(crate) fn suffix(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// How many of these bytes fit into `budget` bytes inside a JSON string.
fn fitting(bytes: impl Iterator<Item = u8>, budget: usize) -> usize {
    let mut used = 0;
    let fits = |byte: &u8| {
        used += match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 8 | 12 => 2,
            0..0x20 => 6,
            _ => 1,
        };
        used <= budget
    };
    bytes.take_while(fits).count()
}

/// The longest start of `text` that takes at most `budget` bytes inside a JSON string.
pub(crate) fn json_prefix(text: &str, budget: usize) -> &str {
    // No byte takes more than six.
    if text.len() <= budget / 6 {
        return text;
    }
    prefix(text, fitting(text.bytes(), budget))
}

/// The longest end of `text` that takes at most `budget` bytes inside a JSON string.
pub(crate) fn json_suffix(text: &str, budget: usize) -> &str {
    &text[text.ceil_char_boundary(text.len() - fitting(text.bytes().rev(), budget))..]
}

/// `text` within `max_bytes`, with an ellipsis where it was cut.
pub(crate) fn shortened(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        text.into()
    } else {
        format!("{}…", prefix(text, max_bytes)).into()
    }
}

/// A caller's text for use inside a message: short, in quotes, with control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(shortened(text, 200)).to_string()
}

/// Fit for one segment of a URL, a Markdown link and a header's parameter alike.
pub(crate) fn percent_encoded(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The candidate that `given` is most likely a slip for, if any is close.
pub(crate) fn closest<'a>(
    given: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let given = prefix(given, 100);
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(given, candidate), candidate))
        .filter(|(similarity, _)| *similarity > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Writes control, direction and invisible characters as `\u202e`, so that text cannot steer a
/// terminal or pass for other text. Line ends and tabs stay. JSON stays valid, and means the same.
pub(crate) fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hidden(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                shown += &format!("\\u{unit:04x}");
            }
        } else {
            shown.push(character);
        }
    }
    shown
}

fn is_hidden(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        '\u{ad}'
        | '\u{61c}'
        | '\u{200b}'..='\u{200f}'
        | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}'
        | '\u{feff}'
        | '\u{e0000}'..='\u{e007f}' => true,
        _ => character.is_control(),
    }
}

/// Like [`visible`], for text that must not pass for more lines.
pub(crate) fn visible_line(text: &str) -> String {
    visible(text).replace('\n', "\\n").replace('\t', "\\t")
}
