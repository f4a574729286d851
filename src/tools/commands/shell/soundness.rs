//! Whether bash reads a line as the grammar does.
//!
//! The grammar is made for editors, so it skips what it has no use for. Each check here closes a
//! way in which the two are known to differ. `tests` compares them on random lines.

use tree_sitter::Node;

use super::words::{is_redirection, text, unescaped};

/// The grammar takes these for programs where it misreads what is around them.
const KEYWORDS: &[&str] = &[
    "!", "[[", "]]", "case", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if",
    "in", "select", "then", "until", "while", "{", "}",
];

pub(super) fn is_padded_by_blanks(top: Node<'_>, line: &str) -> bool {
    let before = line.get(..top.start_byte());
    let after = line.get(top.end_byte()..);
    before.is_some_and(is_blank) && after.is_some_and(is_blank)
}

/// `within` is the kind of the nearest node above that is no concatenation.
pub(super) fn is_sound(node: Node<'_>, children: &[Node<'_>], within: &str, line: &str) -> bool {
    let source = text(node, line);
    let before = &line[..node.start_byte()];
    if is_redirection(node) && has_missed_descriptor(before) {
        return false;
    }
    // The grammar lets a token take the blanks before it, which is harmless only in quoted text.
    let is_text = ["string", "heredoc_body"].contains(&within) || node.kind() == "heredoc_body";
    if node.is_named() && !is_text && source.starts_with(['\n', '\r']) {
        return false;
    }
    let hides_no_expansion = || is_plain_text(node.byte_range(), line);
    let is_sound_itself = match node.kind() {
        "word" => hides_no_expansion() && is_one_word(source, within == "expansion"),
        "$" if within == "simple_expansion" => true,
        "string_content" | "$" => hides_no_expansion(),
        "regex" | "extglob_pattern" => hides_no_expansion() && !has_process_substitution(source),
        "expansion" if has_process_substitution(source) || has_plain_brace(source) => false,
        // In `[[ ]]`, the grammar takes the start of a process substitution for a comparison.
        "<" | ">" => !line[node.end_byte()..]
            .trim_start_matches("\\\n")
            .starts_with('('),
        "variable_assignment" => starts_with_name(source),
        "command_name" => !KEYWORDS.contains(&source) && !is_assignment(source),
        "comment" => before.is_empty() || before.ends_with([' ', '\t', '\n', ';']),
        "ansi_c_string" => ends_at_its_first_quote(source),
        // Inside backquotes, bash takes off one level of escapes before it parses.
        "command_substitution" if source.ends_with('`') => {
            !source.contains(['\\', '#']) && source.matches('`').count() == 2
        }
        // Within double quotes, single ones in a default value protect nothing.
        "expansion" => !source.contains('\'') || !source[1..].contains(['$', '`']),
        "heredoc_redirect" => is_sound_here_document(children, line),
        _ => true,
    };
    // A here-document's body is text, and is checked with its delimiter.
    is_sound_itself && (node.kind() == "heredoc_body" || has_sound_gaps(node, children, line))
}

/// Bash runs a process substitution in a pattern too, where the grammar sees only text.
fn has_process_substitution(source: &str) -> bool {
    let joined = source.replace("\\\n", "");
    joined.contains("<(") || joined.contains(">(")
}

/// The grammar pairs a plain `{` with a `}`, at which bash ends the expansion.
fn has_plain_brace(expansion: &str) -> bool {
    expansion
        .match_indices('{')
        .any(|(at, _)| !expansion[..at].ends_with('$'))
}

/// Bash takes an assignment that starts with no name, such as `2x=1`, for a program.
fn starts_with_name(assignment: &str) -> bool {
    let rest = assignment.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    assignment.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && ["=", "+=", "["]
            .iter()
            .any(|operator| rest.starts_with(operator))
}

/// Only blanks, and line continuations that follow one.
fn is_blank(gap: &str) -> bool {
    let mut pieces = gap.split(" \\\n");
    pieces.all(|piece| piece.trim_matches([' ', '\t', '\n']).is_empty())
}

/// What lies between a node's parts must be what bash skips there too.
fn has_sound_gaps(node: Node<'_>, children: &[Node<'_>], line: &str) -> bool {
    children.windows(2).all(|pair| {
        let gap = line.get(pair[0].end_byte()..pair[1].start_byte());
        let Some(gap) = gap.filter(|gap| is_blank(gap)) else {
            return false;
        };
        let ends_command = gap.replace("\\\n", "").contains('\n');
        let is_word = |part: Node<'_>| {
            !is_redirection(part) && part.kind() != "file_descriptor" && !is_operator(part)
        };
        let joins_words = gap.is_empty() && is_word(pair[0]) && is_word(pair[1]);
        match node.kind() {
            "concatenation" | "variable_assignment" | "simple_expansion" => gap.is_empty(),
            "command" | "file_redirect" | "herestring_redirect" | "redirected_statement" => {
                !ends_command && !joins_words
            }
            "variable_assignments" | "negated_command" => !ends_command && !gap.is_empty(),
            // Otherwise `{ls` or `!ls` would pass for a keyword and a listed program.
            _ => !gap.is_empty() || !KEYWORDS.contains(&pair[0].kind()) || may_touch(node, pair[1]),
        }
    })
}

fn is_operator(token: Node<'_>) -> bool {
    !token.is_named() && token.kind().starts_with(['<', '>', '&'])
}

/// Whether a token may follow a keyword with no blank between them.
fn may_touch(parent: Node<'_>, next: Node<'_>) -> bool {
    let is_statement = parent.kind().ends_with("_statement")
        || parent.kind().ends_with("_clause")
        || parent.kind() == "do_group";
    !is_statement || matches!(next.kind(), ";" | "subshell" | "((")
}

/// As in `ls 0<file` and `ls {name}>file`, where the grammar finds an argument.
fn has_missed_descriptor(before: &str) -> bool {
    let rest = before.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_number = rest.len() < before.len() && (rest.is_empty() || rest.ends_with([' ', '\t']));
    is_number || before.ends_with('}')
}

fn is_assignment(word: &str) -> bool {
    let is_name = |name: &str| !name.contains(['/', '"', '\'', '$', '.', '-']);
    word.split_once('=').is_some_and(|(name, _)| is_name(name))
}

/// In a default value, as in `${x:-a b}`, a word may have blanks.
fn is_one_word(source: &str, is_default: bool) -> bool {
    let is_special = |(_, character): (usize, char)| "\n;&|<>()'\"".contains(character);
    let has_blank = || unescaped(source).any(|(_, character)| " \t".contains(character));

    !source.contains("\\\n") && !unescaped(source).any(is_special) && (!has_blank() || is_default)
}

/// A `$` before a comma or a brace can be put in front of anything by brace expansion.
fn is_plain_text(range: std::ops::Range<usize>, line: &str) -> bool {
    let Some(source) = line.get(range.clone()) else {
        return false;
    };
    unescaped(source).all(|(at, character)| {
        let rest = || &line[range.start + at + 1..];
        match character {
            '`' => false,
            '$' => {
                !rest().starts_with(['(', '{', '[', '\'', ',', '}']) && !rest().starts_with("\\\n")
            }
            _ => true,
        }
    })
}

fn ends_at_its_first_quote(string: &str) -> bool {
    let inner = string.get(2..).unwrap_or_default();
    let quote = unescaped(inner).find(|(_, character)| *character == '\'');
    quote.is_some_and(|(at, _)| at + 1 == inner.len())
}

fn is_sound_here_document(parts: &[Node<'_>], line: &str) -> bool {
    let part = |kind| parts.iter().find(|part| part.kind() == kind).copied();
    let Some(start) = part("heredoc_start") else {
        return false;
    };
    let Some(body) = part("heredoc_body") else {
        return false;
    };
    let Some(end) = part("heredoc_end") else {
        return false;
    };
    let opening = text(start, line);
    let delimiter = opening.trim_matches(['\'', '"', '\\']);
    let is_name = delimiter
        .chars()
        .all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let is_closed_quote = shlex::split(opening).is_some_and(|words| words == [delimiter]);
    let Some(first_line_end) = line[start.end_byte()..].find('\n') else {
        return false;
    };
    let first = start.end_byte() + first_line_end + 1;
    let skipped = line.get(first..body.start_byte());
    let Some(lines) = line.get(first..end.end_byte()) else {
        return false;
    };
    let is_quoted = opening != delimiter;
    let lines = if is_quoted {
        lines.to_owned()
    } else {
        lines.replace("\\\n", "")
    };
    let indent: &[char] = if part("<<-").is_some() { &['\t'] } else { &[] };
    let after = &line[end.end_byte()..];
    is_name
        && is_closed_quote
        && line[start.end_byte()..].starts_with([' ', '\t', '\n'])
        && !line[..first].ends_with("\\\n")
        && skipped.is_some_and(|skipped| skipped.trim().is_empty())
        && ends_at_first_delimiter(&lines, delimiter, indent)
        && (after.is_empty() || after.starts_with('\n'))
        && (is_quoted || expands_only_as_parsed(body, line))
}

/// Whether the last of the lines is the delimiter, and no earlier one is.
fn ends_at_first_delimiter(lines: &str, delimiter: &str, indent: &[char]) -> bool {
    let from_delimiter = lines
        .split('\n')
        .skip_while(|line| line.trim_start_matches(indent) != delimiter);
    from_delimiter.count() == 1
}

fn expands_only_as_parsed(body: Node<'_>, line: &str) -> bool {
    let mut from = body.start_byte();
    for part in body.children(&mut body.walk()) {
        if part.kind() != "heredoc_content" {
            if !is_plain_text(from..part.start_byte(), line) {
                return false;
            }
            from = part.end_byte();
        }
    }
    is_plain_text(from..body.end_byte(), line)
}
