//! What the daemon wants done to a program's process before it execs.

use std::os::fd::OwnedFd;
use std::process::Command;

use super::protocol::{Limits, Session, SpawnRequest};
use crate::config::{CommandSettings, megabytes};
use crate::sandbox::commands::gate::filter::Held;
use crate::sandbox::commands::pty::Pty;
use crate::sandbox::commands::seccomp::Restrictions;

/// After standard input, output and error.
const FIRST_INHERITED_FD: usize = 3;

#[derive(Default)]
pub(in crate::sandbox::commands) struct Confinement {
    limits: Option<Limits>,
    inherited: Vec<OwnedFd>,
    /// The program gets a session that has no terminal, even if there is a `pty`.
    pub own_session: bool,
    pub gate: Option<Held>,
    /// A terminal takes the place of the three pipes.
    pub pty: Option<Pty>,
    /// The ruleset, and what the seccomp filter beside it refuses.
    pub landlock: Option<(OwnedFd, Restrictions)>,
    /// The network namespace that it starts in.
    pub network: Option<OwnedFd>,
}

impl Confinement {
    pub(crate) fn with_limits(settings: &CommandSettings) -> Self {
        // The kernel counts all of the user's threads, so this is only a backstop for a fork bomb.
        let threads = u64::from(rustix::system::sysinfo().procs)
            + 4 * u64::from(settings.max_processes.get())
            + 1024;
        let memory = megabytes(settings.max_memory_mb);
        Self {
            limits: Some(Limits { memory, threads }),
            ..Self::default()
        }
    }

    /// Gives the number under which the program finds this file descriptor.
    pub(crate) fn pass_on(&mut self, fd: OwnedFd) -> String {
        let number = FIRST_INHERITED_FD + self.inherited.len();
        self.inherited.push(fd);
        number.to_string()
    }

    /// Of `command`, only the arguments, the folder and the variables that were set on it count.
    /// The file descriptors are those that follow the standard three.
    pub(super) fn into_request(self, command: &Command) -> (SpawnRequest, Vec<OwnedFd>) {
        let session = if self.own_session {
            Session::Own
        } else if self.pty.is_some() {
            Session::OwnWithTerminal
        } else {
            Session::Helpers
        };
        let (ruleset, restrictions) = self.landlock.unzip();
        let request = SpawnRequest {
            program: command.get_program().to_owned(),
            arguments: command.get_args().map(ToOwned::to_owned).collect(),
            variables: command
                .get_envs()
                .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
                .collect(),
            folder: command.get_current_dir().unwrap_or("/".as_ref()).into(),
            limits: self.limits,
            session,
            gate: self.gate,
            joins_network: self.network.is_some(),
            restrictions,
        };
        let mut fds = self.inherited;
        fds.extend(ruleset);
        fds.extend(self.network);
        (request, fds)
    }
}
