//! Characters that look like those on a keyboard, and are not. A Mac puts a narrow no-break space
//! into the name of each screenshot, and word processors curl quotes.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// Each plain character, with those that pass for it.
const GROUPS: [(char, &str); 4] = [
    (
        ' ',
        "\u{a0}\u{2002}\u{2003}\u{2007}\u{2008}\u{2009}\u{200a}\u{202f}\u{3000}",
    ),
    ('\'', "‘’ʼ′"),
    ('"', "“”″"),
    ('-', "‐‑‒–—−"),
];

fn is_invisible(character: char) -> bool {
    matches!(
        character,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}'
            | '\u{fe0f}' | '\u{feff}'
    )
}

/// The plain character that this one is or passes for, and all that pass for it.
pub(crate) fn group_of(character: char) -> Option<(char, &'static str)> {
    let mut groups = GROUPS.into_iter();
    groups.find(|(plain, others)| *plain == character || others.contains(character))
}

/// One spelling for all texts that look the same. Case is kept.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let visible = text.chars().filter(|character| !is_invisible(*character));
    let typed = visible.map(|it| group_of(it).map_or(it, |(plain, _)| plain));
    // These would become a separator.
    let kept_apart = typed.map(|it| if it == '／' { '∕' } else { it });
    let mut folded = String::new();
    for character in kept_apart {
        if is_form_of_another(character) {
            folded.extend(character.nfkc());
        } else {
            folded.push(character);
        }
    }
    folded.nfc().collect()
}

/// Ligatures, and wide and narrow forms. NFKC also takes x² for x2, which nobody would.
fn is_form_of_another(character: char) -> bool {
    matches!(
        character,
        'µ' | '…' | '\u{2000}'..='\u{200a}' | '\u{fb00}'..='\u{fb06}' | '\u{ff00}'..='\u{ffef}'
    )
}

/// In quotes, with such characters as escapes, so that a reader sees them and JSON keeps them.
pub(crate) fn spelled_out(text: &str) -> String {
    spelled_out_up_to(text, 400)
}

pub(crate) fn spelled_out_up_to(text: &str, max_bytes: usize) -> String {
    let quoted = serde_json::Value::from(super::text::shortened(text, max_bytes)).to_string();
    let mut spelled = String::new();
    for character in quoted.chars() {
        if !character.is_ascii() && (is_invisible(character) || group_of(character).is_some()) {
            spelled += &format!("\\u{:04x}", u32::from(character));
        } else {
            spelled.push(character);
        }
    }
    spelled
}
