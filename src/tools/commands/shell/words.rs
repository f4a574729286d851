//! The text that a word of a command stands for, where the shell does not expand it.

use tree_sitter::Node;

pub(super) fn text<'a>(node: Node<'_>, line: &'a str) -> &'a str {
    line.get(node.byte_range()).unwrap_or_default()
}

/// A redirection stands among the words of a command, but is none of them.
pub(super) fn is_redirection(node: Node<'_>) -> bool {
    node.kind().ends_with("_redirect")
}

/// The characters that no backslash protects, with their places.
pub(super) fn unescaped(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut characters = text.char_indices();
    std::iter::from_fn(move || {
        loop {
            match characters.next()? {
                (_, '\\') => characters.next(),
                found => return Some(found),
            };
        }
    })
}

/// The word without its quotes.
/// `None` if it has a variable, a substitution, a glob, braces or a tilde.
pub(super) fn literal(word: Node<'_>, line: &str) -> Option<String> {
    let whole = text(word, line);
    let may_list = whole.contains(',') || whole.contains("..");
    if !is_literal(word, may_list, line) || has_tilde_prefix(whole) {
        return None;
    }
    let [unquoted] = shlex::split(whole)?.try_into().ok()?;
    Some(unquoted)
}

/// Braces expand only in a word that `may_list`.
fn is_literal(piece: Node<'_>, may_list: bool, line: &str) -> bool {
    let mut cursor = piece.walk();
    let mut parts = piece.children(&mut cursor);
    match piece.kind() {
        "command_name" | "concatenation" => parts.all(|part| is_literal(part, may_list, line)),
        "string" => parts.all(|part| matches!(part.kind(), "\"" | "$" | "string_content")),
        "raw_string" => true,
        "$" => !line[piece.end_byte()..].starts_with('"'),
        "word" | "number" | "variable_name" => {
            let expands = |(_, character): (usize, char)| {
                matches!(character, '*' | '?' | '[' | '$') || (character == '{' && may_list)
            };
            parts.next().is_none() && !unescaped(text(piece, line)).any(expands)
        }
        // A token of the grammar that is a word to the shell, such as `export` or `==`.
        _ => !piece.is_named(),
    }
}

/// Bash also expands the one in `prefix=~/local`.
fn has_tilde_prefix(word: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let in_value = word.split_once('=').is_some_and(|(name, value)| {
        is_name(name) && (value.starts_with('~') || value.contains(":~"))
    });
    word.starts_with('~') || in_value
}
