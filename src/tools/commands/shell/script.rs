//! Parsing a line of bash into the simple commands that it holds, at any depth.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::command::SimpleCommand;
use super::words::is_redirection;
use super::{inert, programs, soundness, words};

/// A line that passes one of these limits counts as not understood. Each `&&` adds a level.
const MAX_DEPTH: usize = 400;
const MAX_BYTES: usize = 2 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(2);

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new(new_parser());
}

#[derive(Debug, Default)]
pub(super) struct Script {
    pub commands: Vec<SimpleCommand>,
    /// It parses, and bash reads it as the parser does.
    pub is_understood: bool,
    /// Nothing in it writes a file or changes what its commands run.
    pub is_inert: bool,
    /// The shell itself opens a file, as for `< input`.
    pub reads_files: bool,
    /// A POSIX shell would find other commands in it.
    pub needs_bash: bool,
    /// The names of the variables that it sets.
    pub assigned: Vec<String>,
    /// It is one command and its words.
    is_bare: bool,
}

/// What a node has from those above it.
#[derive(Clone, Copy, Default)]
struct Position<'a> {
    depth: usize,
    /// The kind of the nearest node above that is no concatenation.
    within: &'a str,
    is_fed: bool,
}

impl Script {
    pub(super) fn of_words(argv: &[String]) -> Self {
        let command = SimpleCommand {
            words: argv.iter().cloned().map(Some).collect(),
            is_fed: false,
        };
        Self {
            commands: vec![command],
            is_understood: true,
            is_inert: true,
            ..Self::default()
        }
    }

    /// A line that does not parse still gives the commands that can be made out.
    pub(super) fn parse(line: &str) -> Self {
        let Some(tree) = syntax_tree(line) else {
            return Self::default();
        };
        let top = tree.root_node();
        let mut script = Self {
            is_understood: !top.has_error() && soundness::is_padded_by_blanks(top, line),
            is_inert: true,
            is_bare: is_bare(top),
            ..Self::default()
        };
        script.visit(top, line, Position::default());
        script.is_inert &= script.is_understood && inert::are_inert(&script.commands);
        script
    }

    /// The words of a line that needs no shell.
    pub(super) fn as_words(&self) -> Option<Vec<String>> {
        let [command] = &self.commands[..] else {
            return None;
        };
        if !self.is_bare || !self.is_understood || programs::needs_shell(command.program()?) {
            return None;
        }
        command.words.iter().cloned().collect()
    }

    /// Gives the place of the last command at this level, to which words after a redirection
    /// belong.
    fn visit(&mut self, node: Node<'_>, line: &str, position: Position<'_>) -> Option<usize> {
        if position.depth > MAX_DEPTH {
            self.is_understood = false;
            return None;
        }
        let children: Vec<_> = node.children(&mut node.walk()).collect();
        self.is_understood &= soundness::is_sound(node, &children, position.within, line);
        self.is_inert &= inert::is_inert(node, &children, line);
        self.note_facts(node, &children, line);

        let mut below = position;
        below.depth += 1;
        below.is_fed |= children.iter().any(|child| gives_input(*child));
        if node.kind() != "concatenation" {
            below.within = node.kind();
        }
        let mut last = self.add_command(node, &children, line, below.is_fed);
        let ends_with_last_command = matches!(
            node.kind(),
            "list" | "pipeline" | "negated_command" | "redirected_statement"
        );
        for child in children {
            below.is_fed |= matches!(child.kind(), "|" | "|&" | ">(");
            let inner = self.visit(child, line, below);
            if is_redirection(child) {
                self.add_words_after(child, last, line);
            } else if ends_with_last_command {
                last = inner.or(last);
            }
        }
        last
    }

    fn note_facts(&mut self, node: Node<'_>, children: &[Node<'_>], line: &str) {
        match node.kind() {
            "&>" | "&>>" | "ansi_c_string" => self.needs_bash = true,
            "file_redirect" => self.reads_files |= children.iter().any(|part| part.kind() == "<"),
            "variable_assignment" | "for_statement" => {
                let name = children.iter().find(|part| part.kind() == "variable_name");
                let name = name.map(|name| words::text(*name, line).to_owned());
                self.assigned.extend(name);
            }
            _ => {}
        }
    }

    fn add_command(
        &mut self,
        node: Node<'_>,
        children: &[Node<'_>],
        line: &str,
        is_fed: bool,
    ) -> Option<usize> {
        if !matches!(
            node.kind(),
            "command" | "declaration_command" | "unset_command"
        ) {
            return None;
        }
        let is_word = |part: &&Node<'_>| {
            !is_redirection(**part) && !matches!(part.kind(), "variable_assignment" | "comment")
        };
        let parts = children.iter().filter(is_word);
        self.commands.push(SimpleCommand {
            words: parts.map(|part| words::literal(*part, line)).collect(),
            is_fed,
        });
        Some(self.commands.len() - 1)
    }

    /// The grammar takes the `push` of `git >log push` for a part of the redirection.
    fn add_words_after(&mut self, redirection: Node<'_>, owner: Option<usize>, line: &str) {
        let mut cursor = redirection.walk();
        let mut extra: Vec<_> = redirection
            .children_by_field_name("destination", &mut cursor)
            .collect();
        if !extra.is_empty() && !closes_a_descriptor(redirection) {
            extra.remove(0);
        }
        extra.extend(redirection.children_by_field_name("argument", &mut cursor));
        let added = extra.iter().map(|word| words::literal(*word, line));
        match owner {
            Some(owner) => self.commands[owner].words.extend(added),
            None => self.is_understood &= extra.is_empty(),
        }
        for inner in redirection.children_by_field_name("redirect", &mut cursor) {
            self.add_words_after(inner, owner, line);
        }
    }
}

fn new_parser() -> Parser {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .expect("the grammar fits the parser's version");
    parser
}

fn syntax_tree(line: &str) -> Option<Tree> {
    if line.len() > MAX_BYTES {
        return None;
    }
    let started = Instant::now();
    let mut check_time = |_: &ParseState| {
        if started.elapsed() > TIME_LIMIT {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let options = ParseOptions::new().progress_callback(&mut check_time);
    let mut read = |offset: usize, _| line.as_bytes().get(offset..).unwrap_or_default();
    PARSER.with_borrow_mut(|parser| {
        // Otherwise the parser would go on with a line that ran out of time.
        parser.reset();
        parser.parse_with_options(&mut read, None, Some(options))
    })
}

/// Whether the line is one command and its words.
fn is_bare(top: Node<'_>) -> bool {
    if top.child_count() != 1 {
        return false;
    }
    let Some(command) = top.child(0) else {
        return false;
    };
    let is_word = |part: Node<'_>| !is_redirection(part) && part.kind() != "variable_assignment";
    command.kind() == "command" && command.children(&mut command.walk()).all(is_word)
}

fn has_part(node: Node<'_>, kinds: &[&str]) -> bool {
    let mut cursor = node.walk();
    let mut parts = node.children(&mut cursor);
    parts.any(|part| kinds.contains(&part.kind()))
}

fn gives_input(node: Node<'_>) -> bool {
    is_redirection(node) && has_part(node, &["<", "<&", "<<", "<<-", "<<<"])
}

fn closes_a_descriptor(redirection: Node<'_>) -> bool {
    has_part(redirection, &["<&-", ">&-"])
}
