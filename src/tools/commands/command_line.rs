//! Telling one plain command from a line that needs a shell, and matching commands against the operator's lists.

use crate::config::ArgvPrefix;
use crate::contract::{ErrorCode, Result};

/// Words that mean something only to a shell.
const SHELL_WORDS: &[&str] = &[
    "!", ".", ":", "{", "alias", "case", "cd", "command", "eval", "exec", "exit", "export", "for",
    "if", "read", "set", "source", "trap", "type", "ulimit", "umask", "unset", "until", "wait",
    "while",
];

#[derive(Debug)]
pub(super) struct CommandLine {
    pub argv: Vec<String>,
    /// `argv` runs `sh -c`, so its first words do not tell what it does.
    pub is_shell: bool,
    /// As a person would type it.
    pub text: String,
}

impl CommandLine {
    pub(super) fn of_words(argv: Vec<String>) -> Result<Self> {
        let text = shlex::try_join(argv.iter().map(String::as_str)).map_err(|_| nul_error())?;
        match argv.first() {
            Some(program) if !program.is_empty() => Ok(Self {
                argv,
                is_shell: false,
                text,
            }),
            _ => Err(ErrorCode::InvalidArguments
                .with("command is empty. Name a program, such as \"ls\".")),
        }
    }

    pub(super) fn parse(line: &str) -> Result<Self> {
        if line.contains('\0') {
            return Err(nul_error());
        }
        let text = line.trim().to_owned();
        let is_program = |argv: &Vec<String>| {
            argv.first()
                .is_none_or(|first| !first.contains('=') && !SHELL_WORDS.contains(&first.as_str()))
        };
        match shlex::split(&text).filter(|argv| !has_shell_syntax(&text) && is_program(argv)) {
            Some(argv) => Ok(Self {
                text,
                ..Self::of_words(argv)?
            }),
            None => Ok(Self {
                argv: vec!["sh".to_owned(), "-c".to_owned(), text.clone()],
                is_shell: true,
                text,
            }),
        }
    }

    pub(super) fn is_among(&self, prefixes: &[ArgvPrefix]) -> bool {
        !self.is_shell
            && prefixes
                .iter()
                .any(|prefix| self.argv.starts_with(prefix.words()))
    }

    /// Also looks at each command of a shell line, and past a program's folder. A script can still hide one.
    pub(super) fn denied_by<'a>(&self, prefixes: &'a [ArgvPrefix]) -> Option<&'a ArgvPrefix> {
        let commands: Vec<Vec<String>> = match self.is_shell {
            true => self
                .text
                .split([';', '|', '&', '\n', '(', ')', '`'])
                .filter_map(shlex::split)
                .collect(),
            false => vec![self.argv.clone()],
        };
        let last_name = |program: &'_ str| program.rsplit('/').next().map(str::to_owned);
        let is_lead_in = |word: &&String| {
            word.contains('=')
                || ["{", "!", "do", "else", "env", "exec", "then"].contains(&word.as_str())
        };
        prefixes.iter().find(|prefix| {
            commands.iter().any(|words| {
                [
                    &words[..],
                    &words[words.iter().take_while(is_lead_in).count()..],
                ]
                .iter()
                .any(|words| {
                    let pair = words.split_first().zip(prefix.words().split_first());
                    pair.is_some_and(|((program, rest), (denied, start))| {
                        last_name(program) == last_name(denied) && rest.starts_with(start)
                    })
                })
            })
        })
    }
}

fn nul_error() -> crate::contract::ToolError {
    ErrorCode::InvalidArguments.with("A command cannot hold a NUL character. Remove it.")
}

fn has_shell_syntax(line: &str) -> bool {
    let (mut quote, mut starts_word, mut characters) = (None, true, line.chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (_, '$' | '`') => return true,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(character),
            (None, '|' | '&' | ';' | '<' | '>' | '(' | ')' | '*' | '?' | '[' | '\n') => {
                return true;
            }
            (None, '~' | '#') if starts_word => return true,
            (None, _) => {}
        }
        starts_word = matches!(character, ' ' | '\t');
    }
    false
}
