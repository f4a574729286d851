//! Notes on where the sandbox made a command behave otherwise than in the operator's terminal.
//!
//! A wrong note sends an agent the wrong way. So beside the words of an error, each rule wants a
//! fact that makes the sandbox the cause: that the path exists outside, or that the port is open.

mod files;
mod git;
mod network;
mod printed;

use self::printed::Printed;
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

const MEMORY_NOTE: &str = "Memory is limited by commands.max_memory_mb.";
const TERMINAL_NOTE: &str =
    "The command had no terminal or editor. If it needs one, call again with terminal true.";
const PTY_NOTE: &str = "Under Landlock a program cannot open a terminal of its own. Pass terminal \
    true, or ask the operator for the bubblewrap sandbox.";
const PRIVILEGES_NOTE: &str =
    "Commands cannot gain privileges. Install into the workspace or $HOME, or ask the operator.";

/// What is known of a command that has ended.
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

/// Whether the command's errors go where its other output goes.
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
        let errors = Printed::new(&errors);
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

    fn is_confined(&self) -> bool {
        !matches!(self.sandbox.tier, Ok(Tier::None))
    }

    fn cause(&self, errors: &Printed<'_>) -> Option<String> {
        if self.is_explained || errors.original.trim().is_empty() {
            return None;
        }
        if let Some(note) = self.limit_cause(errors) {
            return Some(note.to_owned());
        }
        if let Some(note) = self.git_cause(errors) {
            return Some(note);
        }
        if !self.is_confined() {
            return None;
        }
        if let Some(note) = self.network_cause(errors) {
            return Some(note.to_owned());
        }
        self.file_cause(errors)
    }

    fn limit_cause(&self, errors: &Printed<'_>) -> Option<&'static str> {
        let has_failed = self.exit_code != 0;
        // A test that fails may print these words too, and it does so on standard output.
        let reported = if mixes_streams(self.invocation) {
            errors
        } else {
            &Printed::new(self.stderr)
        };
        if has_failed && reported.says(NO_MEMORY) {
            return Some(MEMORY_NOTE);
        }
        if has_failed && !self.invocation.spec.terminal && errors.says(NO_TERMINAL) {
            return Some(TERMINAL_NOTE);
        }
        if has_failed && self.is_landlock() && errors.says(NO_PTY) {
            return Some(PTY_NOTE);
        }
        if self.is_confined()
            && errors.says(&["sudo"])
            && errors.says(&["no new privileges", "setuid"])
        {
            return Some(PRIVILEGES_NOTE);
        }
        None
    }
}
