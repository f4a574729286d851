//! When the sandbox is the likely cause of a failure, naming what would allow it.
//!
//! It goes by the command's own words, and never looks whether a hidden file exists.

use std::path::Path;

use super::planning::Invocation;
use crate::sandbox::commands::{Access, CommandSandbox, Tier};

const NO_NETWORK: &[&str] = &[
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "network is unreachable",
    "connection refused",
    "failed to connect",
    "couldn't connect",
    "eai_again",
    "enotfound",
    "econnrefused",
    "enetunreach",
    "name or service not known",
    "socket",
];
const REFUSED: &[&str] = &[
    "permission denied",
    "operation not permitted",
    "read-only file system",
    "resource busy",
    "eacces",
    "erofs",
    "no such device or address",
];
const MISSING: &[&str] = &[
    "no such file",
    "not found",
    "directory nonexistent",
    "enoent",
];
const NO_MEMORY: &[&str] = &[
    "memoryerror",
    "out of memory",
    "cannot allocate memory",
    "memory allocation",
    "bad_alloc",
    "memory exhausted",
];

pub(super) struct Circumstances<'a> {
    pub invocation: &'a Invocation,
    pub sandbox: &'a CommandSandbox,
    pub hidden_names: Vec<String>,
}

impl Circumstances<'_> {
    pub(super) fn hint(&self, output: &str) -> Option<&'static str> {
        let (lower, spec) = (output.to_lowercase(), &self.invocation.spec);
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let is_trouble = |line: &&str| {
            REFUSED
                .iter()
                .chain(MISSING)
                .any(|phrase| line.to_lowercase().contains(phrase))
        };
        let words = || {
            output
                .lines()
                .filter(is_trouble)
                .flat_map(|line| line.split([' ', '\'', '"', '`', ':', '‘', '’', '(', ')', ',']))
        };
        let names = |wanted: &dyn Fn(&str) -> bool| words().any(|word| word.split('/').any(wanted));
        let is_own = |word: &str| {
            ["/dev/", "/proc/", "/run/toolbooth-home"]
                .iter()
                .any(|start| word.starts_with(start))
        };
        Some(match self.sandbox.tier.as_ref().ok()? {
            _ if says(NO_MEMORY) => "Memory is limited by commands.max_memory_mb.",
            Tier::None => return None,
            _ if !spec.network && says(NO_NETWORK) => {
                "The command had no network. If it needs one, call again with network \"full\"."
            }
            _ if says(&["unsupported file type", "can only add regular files"])
                && self
                    .hidden_names
                    .iter()
                    .any(|hidden| output.contains(hidden)) =>
            {
                "Git tracks a file that the deny list hides. Name the paths that you mean, or ask the operator to lift it with \"!\" in workspace.deny."
            }
            _ if names(&|name| self.hidden_names.iter().any(|hidden| hidden == name)) => {
                "That file is hidden from commands by the deny list. The operator can lift it with \"!\" in workspace.deny."
            }
            _ if says(REFUSED) && self.invocation.is_listed => {
                "This command is in commands.allow, so it ran read-only. To let it write, run it with sh -c, which asks for approval."
            }
            _ if says(REFUSED) && spec.access != Access::ReadWrite => {
                "The command ran without the write permission, which its token or its tool lacks."
            }
            Tier::Bubblewrap(_) if says(REFUSED) && names(&|name| name == ".git") => {
                "Commands cannot change git's hooks, or config that can run a program. Pass settings with git -c, or ask the operator."
            }
            Tier::Bubblewrap(_) if lower.contains("resource busy") => {
                "A folder that holds a denied file or a git repository cannot be renamed or removed by a command (workspace.deny). Try move_file."
            }
            _ if words().any(|word| {
                word.starts_with('/') && !is_own(word) && self.sandbox.hides(Path::new(word))
            }) =>
            {
                "Commands see little outside the workspace, and write there only to $TMPDIR and $HOME. The operator can show more with commands.read_paths."
            }
            _ if says(REFUSED) => {
                "If the sandbox refused this: commands write only in workspace.writable, $TMPDIR and $HOME, and read only what commands.read_paths adds."
            }
            _ if lower.contains(": not found") => {
                "If the program is installed, the operator can add its folder to the daemon's PATH or to commands.read_paths."
            }
            _ => return None,
        })
    }
}
