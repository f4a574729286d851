//! A small process between the daemon and each command, which sees to it that nothing of the command is left.
//!
//! The two share a socket. The daemon gives an [`order`], and gets two bytes back: zero or the `errno` of the start,
//! and later the exit code, once all of the command's processes are gone. If the socket closes, be it by `kill -9`,
//! the supervisor kills them.

mod guard;
mod order;

use std::io;
use std::os::fd::{AsFd, OwnedFd};

pub(super) use order::{Confinement, memory_file};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::{Child, Command};

/// A supervisor answers at once, unless it has been stopped or a disk hangs.
const START_TIME: Timespec = Timespec {
    tv_sec: 20,
    tv_nsec: 0,
};

/// Dropping it ends the process, and whatever that runs.
struct Supervisor {
    process: Child,
    socket: UnixStream,
}

impl Supervisor {
    fn fork(order: &[OwnedFd]) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok(Self {
            socket: UnixStream::from_std(ours)?,
            process: guard::fork(&theirs.into(), order)?,
        })
    }

    fn await_start(&self) -> io::Result<()> {
        let (mut answer, mut socket) = ([0], [PollFd::new(&self.socket, PollFlags::IN)]);
        if rustix::io::retry_on_intr(|| rustix::event::poll(&mut socket, Some(&START_TIME)))? == 0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
        // With no answer at all, the command may have started and killed its supervisor.
        rustix::io::read(&self.socket, &mut answer)?;
        match answer {
            [0] => Ok(()),
            [errno] => Err(io::Error::from_raw_os_error(errno.into())),
        }
    }

    /// A command may have stopped it, where nothing forbids signals.
    fn wake(&self) {
        if let Some(pid) = self
            .process
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
        {
            let _ = rustix::process::kill_process(pid, Signal::CONT);
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.wake();
    }
}

/// A supervisor that waits for the next command, since forking the daemon costs a fifth of a short one's time.
#[derive(Default)]
pub(super) struct Spare(Mutex<Option<Supervisor>>);

impl Spare {
    /// Only for a command that could not see its supervisor, and so cannot have changed it.
    pub(super) fn keep(&self, ended: Supervised) {
        if matches!(ended.exit_code, Some(Some(_))) && !ended.was_killed {
            *self.0.lock() = Some(ended.supervisor);
        }
    }

    pub(super) fn dismiss(&self) {
        self.0.lock().take();
    }

    /// This fails if it has died, or if commands have used up the user's allowance of handles in transit.
    fn give(&self, order: &[OwnedFd]) -> Option<Supervisor> {
        let spare = self.0.lock().take()?;
        spare.wake();
        order::send(spare.socket.as_fd(), order)
            .ok()
            .map(|()| spare)
    }
}

/// A program that ends with all that it started when this is dropped or the daemon dies.
pub(crate) struct Supervised {
    pub stdin: Option<Sender>,
    pub stdout: Option<Receiver>,
    pub stderr: Option<Receiver>,
    supervisor: Supervisor,
    /// Set once it has ended.
    exit_code: Option<Option<i32>>,
    was_killed: bool,
}

impl Supervised {
    pub(super) fn supervisor_id(&self) -> Option<u32> {
        self.supervisor.process.id()
    }

    /// The exit code as a shell would give it, or `None` if the supervisor was killed. This may be cancelled.
    pub(crate) async fn wait(&mut self) -> Option<i32> {
        if self.exit_code.is_none() {
            self.exit_code = Some(self.supervisor.socket.read_u8().await.ok().map(i32::from));
        }
        self.exit_code.flatten()
    }

    pub(super) async fn kill(&mut self) {
        self.was_killed = true;
        drop(self.supervisor.socket.shutdown().await);
        self.supervisor.wake();
        self.wait().await;
    }
}

/// Starts a program that is not confined, and whose errors go where the daemon's go.
pub(crate) fn supervise(command: &Command) -> io::Result<Supervised> {
    start(
        command,
        Confinement::default(),
        io::stderr().as_fd().try_clone_to_owned()?,
        None,
    )
}

pub(super) fn confine(
    command: &Command,
    confinement: Confinement,
    spare: &Spare,
) -> io::Result<Supervised> {
    let (errors, stderr) = io::pipe()?;
    let started = start(command, confinement, stderr.into(), Some(spare))?;
    Ok(Supervised {
        stderr: Some(Receiver::from_owned_fd(errors.into())?),
        ..started
    })
}

/// Of `command`, only the arguments, the folder and the variables that were set on it count.
fn start(
    command: &Command,
    confinement: Confinement,
    stderr: OwnedFd,
    spare: Option<&Spare>,
) -> io::Result<Supervised> {
    let ((stdin, input), (output, stdout)) = (io::pipe()?, io::pipe()?);
    let order = order::handles(
        command.as_std(),
        confinement,
        [stdin.into(), stdout.into(), stderr],
    )?;
    let supervisor = spare
        .and_then(|spare| spare.give(&order))
        .map_or_else(|| Supervisor::fork(&order), Ok)?;
    supervisor.await_start()?;
    Ok(Supervised {
        stdin: Some(Sender::from_owned_fd(input.into())?),
        stdout: Some(Receiver::from_owned_fd(output.into())?),
        stderr: None,
        supervisor,
        exit_code: None,
        was_killed: false,
    })
}
