//! Notes on where the sandbox made a command behave otherwise than in the operator's terminal.
//!
//! A wrong note sends an agent the wrong way. So beside the words of an error, each rule wants a
//! fact that makes the sandbox the cause: that the path exists outside, or that the port is open.

mod files;
mod git;
mod network;

use super::invocation::Invocation;
use crate::sandbox::commands::{CommandSandbox, GitUse, LeftOut, Masks, Tier};

const NO_MEMORY: &[&str] = &[
    "memoryerror",
    "out of memory",
    "cannot allocate memory",
    "memory allocation of",
    "bad_alloc",
    "memory exhausted",
];
const NO_TERMINAL: &[&str] = &[
    "not a tty",
    "not a terminal",
    "not to a terminal",
    "not from a terminal",
    "error opening terminal",
    "/dev/tty: no such device",
    "aborting commit due to empty commit message",
];
const NO_PTY: &[&str] = &["out of pty devices", "/dev/ptmx", "openpty", "forkpty"];

/// What a command has printed, for finding words in.
struct Text<'a> {
    original: &'a str,
    lower: String,
}

impl<'a> Text<'a> {
    fn new(original: &'a str) -> Self {
        Self {
            original,
            lower: original.to_lowercase(),
        }
    }

    /// As whole words, so that `enotfound` is not found in `FileNotFoundError`.
    fn says(&self, phrases: &[&str]) -> bool {
        let is_word = |character: char| character.is_alphanumeric();
        phrases.iter().any(|phrase| {
            self.lower.match_indices(phrase).any(|(start, _)| {
                let joins_before =
                    phrase.starts_with(is_word) && self.lower[..start].ends_with(is_word);
                let joins_after = phrase.ends_with(is_word)
                    && self.lower[start + phrase.len()..].starts_with(is_word);
                !joins_before && !joins_after
            })
        })
    }

    fn lines_that_say(&self, phrases: &[&str]) -> Vec<&'a str> {
        let lines = self.original.lines();
        lines.filter(|line| Text::new(line).says(phrases)).collect()
    }
}

pub(super) struct HintContext<'a> {
    pub invocation: &'a Invocation,
    pub sandbox: &'a CommandSandbox,
    pub masks: &'a Masks,
    pub left_out: &'a LeftOut,
    pub exit_code: i32,
    /// It has a proxy, which it was told not to use for `localhost`.
    pub bypasses_loopback: bool,
    /// If it has the full network, the ports of the jobs on its token's private loopback.
    pub unreachable_job_ports: &'a [u16],
    /// The git guard or the proxy has said why it failed.
    pub is_explained: bool,
    /// The ends of its output.
    pub stdout: &'a str,
    pub stderr: &'a str,
}

/// Whether its errors go where its other output goes.
fn mixes_streams(invocation: &Invocation) -> bool {
    let line = &invocation.line.text;
    invocation.spec.terminal || line.contains("2>&1") || line.contains("|&")
}

/// A quick look, which spares most commands the search.
pub(super) fn may_apply(invocation: &Invocation, exit_code: i32, stderr: &str) -> bool {
    exit_code != 0
        || !stderr.is_empty()
        || mixes_streams(invocation)
        || invocation.spec.git_use != GitUse::None
}

impl HintContext<'_> {
    /// This blocks.
    pub(super) fn notes(&self) -> Vec<String> {
        let errors = self.errors();
        let errors = Text::new(&errors);
        let mut notes = Vec::from_iter(self.cause(&errors));
        notes.extend(self.git_differences());
        notes
    }

    /// A pipeline succeeds although its first command fails, so a success can have errors too.
    fn errors(&self) -> String {
        if self.exit_code != 0 || mixes_streams(self.invocation) {
            [self.stdout, self.stderr].join("\n")
        } else {
            self.stderr.to_owned()
        }
    }

    fn is_landlock(&self) -> bool {
        matches!(self.sandbox.tier, Ok(Tier::Landlock(_)))
    }

    fn cause(&self, errors: &Text<'_>) -> Option<String> {
        if self.is_explained || errors.original.trim().is_empty() {
            return None;
        }
        let general = self
            .limit(errors)
            .map(str::to_owned)
            .or_else(|| self.git_cause(errors));
        if general.is_some() || matches!(self.sandbox.tier, Ok(Tier::None)) {
            return general;
        }
        let network = self.network_cause(errors).map(str::to_owned);
        network.or_else(|| self.file_cause(errors))
    }

    fn limit(&self, errors: &Text<'_>) -> Option<&'static str> {
        let has_failed = self.exit_code != 0;
        let is_confined = !matches!(self.sandbox.tier, Ok(Tier::None));
        // A test that fails may print these words too, and it does so on standard output.
        let reported = if mixes_streams(self.invocation) {
            errors
        } else {
            &Text::new(self.stderr)
        };
        Some(if has_failed && reported.says(NO_MEMORY) {
            "Memory is limited by commands.max_memory_mb."
        } else if has_failed && !self.invocation.spec.terminal && errors.says(NO_TERMINAL) {
            "The command had no terminal or editor. If it needs one, call again with terminal true."
        } else if has_failed && self.is_landlock() && errors.says(NO_PTY) {
            "Under Landlock a program cannot open a terminal of its own. Pass terminal true, or ask the operator for the bubblewrap sandbox."
        } else if is_confined
            && errors.says(&["sudo"])
            && errors.says(&["no new privileges", "setuid"])
        {
            "Commands cannot gain privileges. Install into the workspace or $HOME, or ask the operator."
        } else {
            return None;
        })
    }
}
