//! The text that `search` looks for, and why it may find nothing.

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use unicode_normalization::UnicodeNormalization;

use crate::contract::{ErrorCode, Result, look_alikes, text};

const MAX_QUERY_BYTES: usize = 8192;
/// Text that is copied out of a PDF keeps these. The longer come first.
const LIGATURES: [(&str, &str); 6] = [
    ("ffi", "ﬃ"),
    ("ffl", "ﬄ"),
    ("ff", "ﬀ"),
    ("fi", "ﬁ"),
    ("fl", "ﬂ"),
    ("...", "…"),
];

pub(super) struct Query {
    pub text: String,
    pub is_regex: bool,
    pub ignores_case: bool,
}

impl Query {
    /// This blocks.
    pub(super) fn matcher(&self) -> Result<RegexMatcher> {
        let invalid = |cause: &str| ErrorCode::InvalidArguments.with(format!("query {cause}"));
        if self.text.is_empty() || self.text.len() > MAX_QUERY_BYTES {
            return Err(invalid(&format!("must have 1 to {MAX_QUERY_BYTES} bytes.")));
        }
        if self.text.contains(['\n', '\r']) {
            return Err(invalid(
                "holds a line break, and matches lie within one line. \
                 Search for one of its lines, with context.",
            ));
        }
        let mut builder = RegexMatcherBuilder::new();
        builder
            .case_insensitive(self.ignores_case)
            .multi_line(true)
            .crlf(true)
            .size_limit(20 << 20);
        builder.build_many(&self.patterns()).map_err(|error| {
            let cause = error.to_string();
            let cause = text::shortened(cause.lines().last().unwrap_or_default(), 300);
            invalid(&format!(
                "is no regular expression ({cause}). \
                 Correct it, or set regex to false to find it as it is."
            ))
        })
    }

    fn patterns(&self) -> Vec<String> {
        if self.is_regex {
            return vec![self.text.clone()];
        }
        // With no word in it, the query is after these very characters.
        if !self.text.chars().any(char::is_alphanumeric) {
            return vec![regex::escape(&self.text)];
        }
        let plain = look_alikes::plain(&self.text);
        let mut typeset = plain.to_string();
        for (letters, ligature) in LIGATURES {
            typeset = typeset.replace(letters, ligature);
        }
        let mut forms = vec![self.text.clone(), plain.into_owned(), typeset];
        forms.dedup();
        forms
            .iter()
            .map(|form| form.chars().map(or_look_alike).collect())
            .collect()
    }

    /// What to say if nothing is found.
    pub(super) fn advice(&self) -> Vec<&'static str> {
        let has_any = |signs: &[&str]| signs.iter().any(|sign| self.text.contains(sign));
        let mut advice = Vec::new();
        if !self.is_regex && has_any(&["|", ".*", "\\"]) {
            advice.push("The query was taken as plain text; set regex for a pattern.");
        }
        if has_any(&["\\|", "\\(", "\\{", "\\+", "\\?"]) {
            advice.push(
                "In a regex here, unlike in grep, a backslash makes | ( { + ? plain text: \
                 write a|b for a or b, and not a\\|b.",
            );
        } else if self.is_regex && has_any(&["[", "(", "+", "?", "$"]) {
            advice.push(
                "The brackets and signs in the query were taken as a pattern; \
                 set regex to false to find them as they are.",
            );
        }
        if self.is_regex && (has_any(&[" ", "'", "\""]) || !self.text.is_ascii()) {
            advice.push(
                "A regex misses no-break spaces, curly quotes and accents in another Unicode form; \
                 plain text finds those too.",
            );
        }
        if !self.text.is_ascii() {
            advice.push(
                "Text that is neither UTF-8 nor marked as UTF-16 matches only in its ASCII parts.",
            );
        }
        advice
    }
}

/// A pattern for the character, and for those that look the same.
fn or_look_alike(character: char) -> String {
    /// From a sign of ASCII to its wide form, as Chinese and Japanese have it.
    const TO_FULL_WIDTH: u32 = 0xfee0;
    let itself = regex::escape(&character.to_string());
    // An accent can be one character or two, and files from a Mac often have the second form.
    let decomposed: String = character.nfd().collect();
    if let Some((plain, others)) = look_alikes::group_of(character) {
        format!("[{}{others}]", regex::escape(&plain.to_string()))
    } else if "()[]{},:;!?".contains(character) {
        format!("[{itself}\\u{:04x}]", u32::from(character) + TO_FULL_WIDTH)
    } else if !decomposed.starts_with(character) {
        format!("(?:{itself}|{})", regex::escape(&decomposed))
    } else {
        itself
    }
}
