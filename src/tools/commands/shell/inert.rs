//! Whether a line does nothing besides running its commands: it writes no file, and nothing in it
//! changes what they run. Syntax that is not named here is not inert.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::command::SimpleCommand;
use super::programs;
use super::words::{literal, text};

const ALWAYS_INERT: &[&str] = &[
    "ansi_c_string",
    "brace_expression",
    "case_item",
    "case_statement",
    "command_name",
    "command_substitution",
    "comment",
    "do_group",
    "elif_clause",
    "else_clause",
    "extglob_pattern",
    "file_descriptor",
    "heredoc_body",
    "heredoc_content",
    "heredoc_end",
    "heredoc_redirect",
    "heredoc_start",
    "herestring_redirect",
    "if_statement",
    "list",
    "negated_command",
    "number",
    "pipeline",
    "process_substitution",
    "program",
    "raw_string",
    "redirected_statement",
    "regex",
    "simple_expansion",
    "special_variable_name",
    "string",
    "string_content",
    "subshell",
    "variable_assignments",
    "variable_name",
    "while_statement",
    "word",
    // These are allowed only as parts of arithmetic on numbers, which is checked whole.
    "binary_expression",
    "parenthesized_expression",
    "unary_expression",
];

/// The others assign, follow a name, or evaluate a value as arithmetic or as a prompt.
const TEXT_OPERATORS: &[&str] = &[
    "${", "}", "-", ":-", "+", ":+", "#", "##", "%", "%%", "/", "//", "^", "^^", ",", ",,",
];

/// Writing to these changes no file.
const SINKS: [&str; 3] = ["/dev/null", "/dev/stdout", "/dev/stderr"];

/// Between the capitals and the small letters lie the backquote and the backslash.
static RANGE_ACROSS_CASES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{(?:[A-Z]\.\.[a-z]|[a-z]\.\.[A-Z])").expect("the pattern is valid")
});

pub(super) fn is_inert(node: Node<'_>, children: &[Node<'_>], line: &str) -> bool {
    let first = children.first().map(Node::kind);
    match node.kind() {
        _ if !node.is_named() => true,
        // An assignment before a command would set a variable for the program.
        "command" => children
            .iter()
            .all(|part| part.kind() != "variable_assignment"),
        "variable_assignment" => is_local_name(node.child_by_field_name("name"), line),
        "for_statement" => {
            first == Some("for") && is_local_name(node.child_by_field_name("variable"), line)
        }
        "compound_statement" => first == Some("{"),
        "concatenation" => !RANGE_ACROSS_CASES.is_match(text(node, line)),
        "expansion" => {
            let mut operators = children.iter().filter(|part| !part.is_named());
            operators.all(|operator| TEXT_OPERATORS.contains(&operator.kind()))
                && !text(node, line).contains(['\'', '"', '\\', '\n'])
        }
        // The value of a variable would be evaluated in turn, and can hold a command.
        "arithmetic_expansion" => {
            let mut expression = text(node, line).chars().skip(1);
            expression.all(|c| c.is_ascii_digit() || " ()+-*/%".contains(c))
        }
        "file_redirect" => is_inert_redirection(node, children, line),
        kind => ALWAYS_INERT.contains(&kind),
    }
}

/// The names that mean something to bash are in capitals.
fn is_local_name(name: Option<Node<'_>>, line: &str) -> bool {
    name.is_some_and(|name| {
        name.kind() == "variable_name"
            && text(name, line).contains(|c: char| c.is_ascii_lowercase())
    })
}

fn is_inert_redirection(node: Node<'_>, parts: &[Node<'_>], line: &str) -> bool {
    let operator = parts.iter().find(|part| !part.is_named()).map(Node::kind);
    let place = node.child_by_field_name("destination");
    let is_command = place.is_some_and(|place| place.kind() == "process_substitution");
    let target = place.and_then(|place| literal(place, line));
    let target = target.as_deref();
    match operator.unwrap_or_default() {
        "<&-" | ">&-" => true,
        // No file may become an output, or `/dev/stdout` would open it for writing.
        ">&" => matches!(target, Some("1" | "2")),
        "<" if node.child_by_field_name("descriptor").is_some() => false,
        // Bash takes `/dev/tcp/HOST/PORT` for a connection.
        "<" => {
            let is_file = |path: &str| path == "/dev/null" || !path.starts_with("/dev/");
            is_command || target.is_some_and(is_file)
        }
        _ => target.is_some_and(|target| SINKS.contains(&target)),
    }
}

pub(super) fn are_inert(commands: &[SimpleCommand]) -> bool {
    let changes_folder = commands.iter().any(|command| command.is("cd"));
    let is_found_by_folder = |command: &SimpleCommand| {
        let program = command.program().unwrap_or_default();
        program.contains('/') && !program.starts_with('/')
    };
    !commands.is_empty()
        && commands.iter().all(programs::leaves_shell_alone)
        && !(changes_folder && commands.iter().any(is_found_by_folder))
}
