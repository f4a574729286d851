//! What a command line would run, for the allow list, the deny list and grants.
//!
//! `script` parses a line into each `command`, with `words` for their text. `soundness` says
//! whether bash reads the line the same way, and `inert` whether it does anything besides running
//! them. `programs` knows the few programs that matter here, and `denial` finds a denied one.

mod command;
mod denial;
mod inert;
mod programs;
mod script;
mod soundness;
#[cfg(test)]
mod tests;
mod words;

pub(super) use self::command::SimpleCommand;
use self::script::Script;
use crate::config::ArgvPrefix;
use crate::contract::{CommandPart, ErrorCode, Result, ToolError};
use crate::sandbox::commands::{Dialect, GitUse, Shell};

#[derive(Debug)]
pub(super) struct CommandLine {
    pub argv: Vec<String>,
    /// `argv` runs the shell, so its first words do not tell what it does.
    pub is_shell: bool,
    /// As a person would type it.
    pub text: String,
    script: Script,
    /// It came as a line, and not as words.
    was_parsed: bool,
}

impl CommandLine {
    pub(super) fn of_words(argv: Vec<String>) -> Result<Self> {
        let text = shlex::try_join(argv.iter().map(String::as_str)).map_err(|_| nul_error())?;
        if argv.first().is_none_or(String::is_empty) {
            return Err(empty_error());
        }
        Ok(Self {
            script: Script::of_words(&argv),
            argv,
            is_shell: false,
            was_parsed: false,
            text,
        })
    }

    /// `is_exported` says whether commands get a variable of that name.
    /// For a long line this blocks.
    pub(super) fn parse(
        line: &str,
        shell: &Shell,
        is_exported: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        if line.contains('\0') {
            return Err(nul_error());
        }
        // The blank after a backslash belongs to the last word.
        let text = match line.trim() {
            trimmed if trimmed.ends_with('\\') => line.trim_start().to_owned(),
            trimmed => trimmed.to_owned(),
        };
        if text.is_empty() {
            return Err(empty_error());
        }
        let mut script = Script::parse(&text);
        if let Some(argv) = script.as_words() {
            return Ok(Self {
                text,
                was_parsed: true,
                ..Self::of_words(argv)?
            });
        }
        if shell.dialect == Dialect::Posix && script.needs_bash {
            script.is_understood = false;
        }
        let sets_exported = || script.assigned.iter().any(|name| is_exported(name));
        if !script.is_understood || shell.dialect == Dialect::Other || sets_exported() {
            script.is_inert = false;
        }
        Ok(Self {
            argv: shell.running(&text),
            is_shell: true,
            was_parsed: true,
            text,
            script,
        })
    }

    /// The line, if `argv` is a shortcut past the shell.
    pub(super) fn for_shell(&self) -> Option<String> {
        (self.was_parsed && !self.is_shell).then(|| self.text.clone())
    }

    pub(super) fn commands(&self) -> &[SimpleCommand] {
        &self.script.commands
    }

    /// A line that is not understood may run more than [`CommandLine::commands`] has.
    pub(super) fn is_understood(&self) -> bool {
        self.script.is_understood
    }

    /// Whether it runs listed commands, and does nothing else.
    pub(super) fn is_among(&self, prefixes: &[ArgvPrefix]) -> bool {
        let is_listed = |command: &SimpleCommand| command.is_among(prefixes);
        self.script.is_inert && self.commands().iter().all(is_listed)
    }

    /// The commands that grants must cover.
    /// There are none if no grant for a command can cover the line.
    ///
    /// A listed command would share a granted one's right to write. So it goes without a grant only
    /// if it merely prints or filters, as the `tail` in `cargo test | tail` does.
    pub(super) fn parts_to_grant(&self, listed: &[ArgvPrefix]) -> Vec<CommandPart> {
        let changes_folder = self.commands().iter().any(|command| command.is("cd"));
        if !self.is_shell || !self.script.is_inert || changes_folder {
            return Vec::new();
        }
        let needs_grant = |command: &&SimpleCommand| {
            self.script.reads_files || !command.is_among(listed) || !programs::only_prints(command)
        };
        let parts = self.commands().iter().filter(needs_grant);
        parts.map(SimpleCommand::to_part).collect()
    }

    /// Whether it runs git, and whether anything else in it could read a file.
    pub(super) fn use_of_git(&self) -> GitUse {
        let is_git = |command: &SimpleCommand| command.is("git");
        let reads_only_by_git = |command: &SimpleCommand| {
            is_git(command) || command.is("cd") || programs::only_prints(command)
        };
        if !self.commands().iter().any(is_git) {
            GitUse::None
        } else if !self.script.reads_files && self.commands().iter().all(reads_only_by_git) {
            GitUse::Alone
        } else {
            GitUse::AmongOthers
        }
    }

    /// A script, or a name that is computed, can still hide a denied program.
    pub(super) fn denied_by<'a>(&self, prefixes: &'a [ArgvPrefix]) -> Option<&'a ArgvPrefix> {
        if prefixes.is_empty() {
            return None;
        }
        denial::find(self.commands(), prefixes)
    }
}

fn nul_error() -> ToolError {
    ErrorCode::InvalidArguments.with("A command cannot hold a NUL character. Remove it.")
}

fn empty_error() -> ToolError {
    ErrorCode::InvalidArguments.with("command is empty. Name a program, such as \"ls\".")
}
