//! Rewriting RTF. anydoc would run a tracked deletion or an exponent into the number beside it.

use std::borrow::Cow;

use regex::bytes::{Captures, Regex};

/// Deleted text becomes struck through, and a raised number gets a caret.
pub(super) fn prepare(bytes: &[u8]) -> Cow<'_, [u8]> {
    // An escaped backslash is matched first, so that it starts no control word.
    const PATTERN: &str = r"(?x-u) \\\\
        | (?<deleted> \\deleted )
        | (?<raise> \\super (?: \s* \\ (?:[a-tv-z][a-z]*|u[a-bd-z][a-z]*|uc) -?\d* )* \s+ ) (?<number> [-+]?\d )";
    let pattern = Regex::new(PATTERN).expect("the pattern is valid");
    pattern.replace_all(bytes, |found: &Captures<'_>| {
        if found.name("deleted").is_some() {
            br"\strike".to_vec()
        } else if found.name("raise").is_some() && !has_end_of_raise(&found["raise"]) {
            [&found["raise"], b"^", &found["number"]].concat()
        } else {
            found[0].to_vec()
        }
    })
}

fn has_end_of_raise(control_words: &[u8]) -> bool {
    let ends = [r"\nosupersub", r"\plain", r"\sub"];
    ends.iter()
        .any(|end| memchr::memmem::find(control_words, end.as_bytes()).is_some())
}
