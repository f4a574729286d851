//! A program's standard input, output and error, with the daemon's ends of them.

use std::io;
use std::os::fd::OwnedFd;

use tokio::net::unix::pipe::{Receiver, Sender};

use crate::sandbox::commands::pty::Pty;

pub(super) struct Stdio {
    pub theirs: [OwnedFd; 3],
    pub stdin: Sender,
    pub stdout: Receiver,
    pub stderr: Option<Receiver>,
    pub keyboard: Option<OwnedFd>,
}

impl Stdio {
    /// The program's errors go to `stderr`.
    pub(super) fn piped(stderr: OwnedFd) -> io::Result<Self> {
        let (stdin, input) = io::pipe()?;
        let (output, stdout) = io::pipe()?;
        Ok(Self {
            theirs: [stdin.into(), stdout.into(), stderr],
            stdin: Sender::from_owned_fd(input.into())?,
            stdout: Receiver::from_owned_fd(output.into())?,
            stderr: None,
            keyboard: None,
        })
    }

    pub(super) fn all_piped() -> io::Result<Self> {
        let (errors, stderr) = io::pipe()?;
        Ok(Self {
            stderr: Some(Receiver::from_owned_fd(errors.into())?),
            ..Self::piped(stderr.into())?
        })
    }

    /// A terminal is read and written as a pipe is.
    pub(super) fn on_terminal(pty: &Pty) -> io::Result<Self> {
        let slave = || pty.slave.try_clone();
        Ok(Self {
            theirs: [slave()?, slave()?, slave()?],
            stdin: Sender::from_owned_fd_unchecked(pty.master.try_clone()?)?,
            stdout: Receiver::from_owned_fd_unchecked(pty.master.try_clone()?)?,
            stderr: None,
            keyboard: Some(pty.master.try_clone()?),
        })
    }
}
