//! The characters that Word takes from the fonts Symbol and Wingdings, by their place in the font.

const GREEK_CAPITALS: &str = "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ";
const GREEK: &str = "αβχδεφγηιϕκλμνοπθρστυϖωξψζ";
/// From 0xa1 on.
const SIGNS: &str = "ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…";

/// A character that is not known still leaves a mark.
pub(super) fn character(font: &str, code: u8) -> char {
    let known = match font {
        "Symbol" => of_symbol(code),
        "Wingdings" => of_wingdings(code),
        "Wingdings 2" => of_wingdings_2(code),
        _ => None,
    };
    known.unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn of_symbol(code: u8) -> Option<char> {
    let in_row = |row: &str, first: u8| row.chars().nth(usize::from(code - first));
    match code {
        b'A'..=b'Z' => in_row(GREEK_CAPITALS, b'A'),
        b'a'..=b'z' => in_row(GREEK, b'a'),
        b' ' | b'%' | b'(' | b')' | b'*'..=b'?' | b'[' | b']' | b'~' => Some(code.into()),
        0xd2 | 0xe2 => Some('®'),
        0xd3 | 0xe3 => Some('©'),
        0xd4 | 0xe4 => Some('™'),
        0xd6 => Some('√'),
        0xd7 => Some('·'),
        0xde => Some('⇒'),
        0xa1.. => in_row(SIGNS, 0xa1),
        _ => None,
    }
}

fn of_wingdings(code: u8) -> Option<char> {
    match code {
        0x4a => Some('☺'),
        0x6f..=0x72 | 0xa8 => Some('☐'),
        0x78 | 0xfd => Some('☒'),
        0xdf | 0xe7 => Some('←'),
        0xe0 | 0xe8 => Some('→'),
        0xfb => Some('✗'),
        0xfc => Some('✓'),
        0xfe => Some('☑'),
        _ => None,
    }
}

fn of_wingdings_2(code: u8) -> Option<char> {
    match code {
        0x50 => Some('✓'),
        0x52 => Some('☑'),
        0x53 | 0x54 => Some('☒'),
        0xa3 => Some('☐'),
        _ => None,
    }
}
