//! One simple command of a line: a program and its arguments.

use crate::config::ArgvPrefix;
use crate::contract::CommandPart;

#[derive(Clone, Debug, Default)]
pub(in crate::tools::commands) struct SimpleCommand {
    /// `None` stands for what the shell expands, to any number of words.
    pub words: Vec<Option<String>>,
    /// It reads from a pipe, a file or a here-document.
    pub is_fed: bool,
}

impl SimpleCommand {
    pub(crate) fn program(&self) -> Option<&str> {
        self.words.first()?.as_deref()
    }

    pub(crate) fn is(&self, program: &str) -> bool {
        self.program() == Some(program)
    }

    pub(crate) fn arguments(&self) -> &[Option<String>] {
        self.words.get(1..).unwrap_or_default()
    }

    /// Its words up to the first that is expanded.
    pub(crate) fn known_words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map_while(Option::as_deref)
    }

    pub(super) fn is_among(&self, prefixes: &[ArgvPrefix]) -> bool {
        prefixes.iter().any(|prefix| {
            let start = self.known_words().take(prefix.words().len());
            start.eq(prefix.words())
        })
    }

    pub(super) fn to_part(&self) -> CommandPart {
        CommandPart {
            argv: self.known_words().map(str::to_owned).collect(),
            is_whole: self.words.iter().all(Option::is_some),
            is_fed: self.is_fed,
        }
    }
}
