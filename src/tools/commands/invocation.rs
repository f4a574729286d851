//! A planned command: all that was decided about it before it starts.

use std::time::Duration;

use super::shell::CommandLine;
use crate::contract::{CommandEffect, NetChange, NetworkAccess, text};
use crate::sandbox::commands::{Access, CommandSandbox, CommandSpec, Tier};
use crate::sandbox::files::View;

/// A command that is ready to start.
pub(super) struct Invocation {
    pub view: View,
    pub spec: CommandSpec,
    pub effect: CommandEffect,
    pub line: CommandLine,
    pub time_limit: Duration,
    /// It is in `commands.allow`, so it runs unasked and read-only.
    pub is_listed: bool,
    pub stdin: Option<String>,
    pub background: bool,
    pub warnings: Vec<String>,
    /// Why what it changes cannot be undone.
    pub not_undoable: Option<String>,
}

impl Invocation {
    /// What is known of the command's change where no gate watches it.
    pub(super) fn unwatched_change(&self) -> NetChange {
        let unknown = |why| format!("{why} The changes are not listed.");
        NetChange {
            not_undoable: self.not_undoable.as_ref().map(unknown),
            is_complete: self.not_undoable.is_none(),
            ..NetChange::default()
        }
    }

    /// For the person who approves.
    pub(super) fn summary(&self) -> String {
        let place = match self.effect.cwd.as_str() {
            "." => "the workspace",
            folder => folder,
        };
        let secs = self.time_limit.as_secs();
        let mut summary = format!("Run {} in {place} for up to {secs} s", self.line.text);
        if self.spec.terminal {
            summary += ", on a terminal";
        }
        if let Some(input) = &self.stdin {
            summary += &format!(
                ", with {} bytes of input: {}",
                input.len(),
                text::quoted(input)
            );
        }
        summary
    }

    pub(super) fn find_warnings(&self, sandbox: &CommandSandbox, tier: &Tier) -> Vec<String> {
        let mut warnings = Vec::new();
        match self.spec.network {
            NetworkAccess::None => {}
            NetworkAccess::Hosts => {
                warnings.push("It can send all that it reads to the hosts that you allow.");
                warnings.extend(sandbox.proxy_gap());
            }
            NetworkAccess::Full => warnings.push(
                "It has the network, local services included, and can send out all that it reads.",
            ),
        }
        let is_weak = match tier {
            Tier::Bubblewrap(_) => false,
            Tier::Landlock(_) => self.spec.access == Access::ReadWrite,
            Tier::None => true,
        };
        if is_weak {
            warnings.extend(tier.gaps().first());
        }
        warnings.extend(self.not_undoable.as_deref());
        warnings.into_iter().map(str::to_owned).collect()
    }
}
