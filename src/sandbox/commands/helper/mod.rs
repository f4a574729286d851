//! The helper: this same program, started afresh, between the daemon and each command or parser.
//!
//! It confines and starts the command, adopts its orphans, and kills what is left when the command
//! or the daemon ends. bubblewrap's `--die-with-parent` would miss a daemon that is killed while
//! the sandbox is being set up.
//!
//! This file, `confinement` and `stdio` are the daemon's side, and `protocol` is what the two say.
//! `entry` starts a helper, and the other files run in it.

mod confinement;
mod convert;
mod entry;
mod mounts;
mod namespaces;
mod protocol;
mod serve;
mod signals;
mod spawn;
mod stdio;

use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal};
use tokio::io::Interest;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::{Child, Command};

pub(super) use self::confinement::Confinement;
pub(crate) use self::protocol::Caps;
pub(super) use self::protocol::{ConvertRequest, IndexCopy, MaskRequest, SocketKind};
use self::protocol::{KILLED, Reply, Request};
use self::stdio::Stdio;

/// A helper answers at once, unless it has been stopped or a disk hangs.
const REPLY_TIME: Duration = Duration::from_secs(20);

/// Dropping it ends the process, and whatever that runs.
struct Helper {
    process: Child,
    requests: Arc<UnixStream>,
}

/// Gives the socket on which the replies come.
fn ask(requests: &UnixStream, request: &Request, fds: &[OwnedFd]) -> io::Result<UnixStream> {
    let (replies, theirs) = UnixStream::pair()?;
    replies.set_read_timeout(Some(REPLY_TIME))?;
    let mut all_fds = vec![theirs.as_fd()];
    all_fds.extend(fds.iter().map(AsFd::as_fd));
    protocol::send(requests, request, &all_fds)?;
    Ok(replies)
}

/// Has a command's helper mount masks in its sandbox.
pub(super) struct Mounter(Arc<UnixStream>);

impl Mounter {
    pub(super) fn mount(&self, request: MaskRequest, namespace: &OwnedFd) -> io::Result<()> {
        let replies = ask(&self.0, &Request::Mask(request), &[namespace.try_clone()?])?;
        match protocol::receive(&replies)? {
            (Reply::Failed { errno }, _) => Err(io::Error::from_raw_os_error(errno)),
            _ => Ok(()),
        }
    }
}

impl Helper {
    fn start() -> io::Result<Self> {
        let (requests, theirs) = UnixStream::pair()?;
        requests.set_write_timeout(Some(REPLY_TIME))?;
        Ok(Self {
            process: entry::start_helper(theirs)?,
            requests: requests.into(),
        })
    }

    fn ask(&self, request: &Request, fds: &[OwnedFd]) -> io::Result<UnixStream> {
        self.wake();
        ask(&self.requests, request, fds)
    }

    /// A command may have stopped its helper, where nothing forbids signals.
    fn wake(&self) {
        let id = self.process.id();
        if let Some(pid) = id.and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = rustix::process::kill_process(pid, Signal::CONT);
        }
    }

    fn dismiss(&self) {
        drop(self.requests.shutdown(Shutdown::Write));
        self.wake();
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.dismiss();
    }
}

/// A helper that makes sockets in one network namespace.
pub(super) struct SocketMaker(Helper);

impl SocketMaker {
    pub(super) fn start() -> io::Result<Self> {
        Helper::start().map(Self)
    }

    pub(super) fn socket_in(&self, namespace: &OwnedFd, kind: SocketKind) -> io::Result<OwnedFd> {
        let replies = self
            .0
            .ask(&Request::Socket(kind), &[namespace.try_clone()?])?;
        match protocol::receive(&replies)? {
            (Reply::Failed { errno }, _) => Err(io::Error::from_raw_os_error(errno)),
            (_, mut fds) => Ok(fds.pop().ok_or(io::ErrorKind::InvalidData)?),
        }
    }
}

/// A helper that waits for the next command, which saves starting one.
#[derive(Default)]
pub(super) struct Spare(Mutex<Option<Helper>>);

impl Spare {
    /// Only for a command that could not see its helper, and so cannot have changed it.
    pub(super) fn keep(&self, ended: Supervised) {
        if matches!(ended.state, State::Exited(_)) && !ended.was_killed {
            *self.0.lock() = Some(ended.helper);
        }
    }

    pub(super) fn dismiss(&self) {
        self.0.lock().take();
    }

    /// `None` if there is no spare, or it has died.
    fn ask(&self, request: &Request, fds: &[OwnedFd]) -> Option<(Helper, UnixStream)> {
        let spare = self.0.lock().take()?;
        let replies = spare.ask(request, fds).ok()?;
        Some((spare, replies))
    }
}

/// What the daemon has heard of a program's end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    /// With the code as a shell would give it.
    Exited(i32),
    /// The helper has gone without a word.
    HelperLost,
}

/// A program that ends with all that it started when this is dropped or the daemon dies.
pub(crate) struct Supervised {
    pub stdin: Option<Sender>,
    pub stdout: Option<Receiver>,
    pub stderr: Option<Receiver>,
    /// A second way to type, if the program is on a terminal. It does not block.
    pub keyboard: Option<OwnedFd>,
    /// The gate's, if the program is behind one.
    pub(super) listener: Option<OwnedFd>,
    helper: Helper,
    replies: tokio::net::UnixStream,
    state: State,
    was_killed: bool,
}

impl Supervised {
    pub(super) fn helper_id(&self) -> Option<u32> {
        self.helper.process.id()
    }

    pub(super) fn mounter(&self) -> Mounter {
        Mounter(Arc::clone(&self.helper.requests))
    }

    /// The exit code as a shell would give it, or `None` if the helper was killed. This may be
    /// cancelled.
    pub(crate) async fn wait(&mut self) -> Option<i32> {
        if self.state == State::Running {
            // The helper sends this reply in one piece.
            let receive = || protocol::receive(&self.replies);
            self.state = match self.replies.async_io(Interest::READABLE, receive).await {
                Ok((Reply::Exited(code), _)) => State::Exited(code),
                _ => State::HelperLost,
            };
        }
        match self.state {
            State::Exited(code) => Some(code),
            State::Running | State::HelperLost => None,
        }
    }

    /// Gives the program's exit code, if it ended before it could be killed.
    pub(super) async fn kill(&mut self) -> Option<i32> {
        self.was_killed = true;
        self.helper.dismiss();
        self.wait().await.filter(|code| *code != KILLED)
    }
}

/// Starts a program that is not confined, and whose errors go where the daemon's go.
pub(crate) fn supervise(command: &Command) -> io::Result<Supervised> {
    let stdio = Stdio::piped(io::stderr().as_fd().try_clone_to_owned()?)?;
    start(command, Confinement::default(), stdio, &Spare::default())
}

pub(super) fn confine(
    command: &Command,
    confinement: Confinement,
    spare: &Spare,
) -> io::Result<Supervised> {
    let stdio = match &confinement.pty {
        Some(pty) => Stdio::on_terminal(pty)?,
        None => Stdio::all_piped()?,
    };
    start(command, confinement, stdio, spare)
}

/// The files are the input, the output and the report.
pub(super) fn convert(
    request: ConvertRequest,
    files: [File; 3],
    spare: &Spare,
) -> io::Result<Supervised> {
    run(&Request::Convert(request), &files.map(OwnedFd::from), spare)
}

fn start(
    command: &Command,
    confinement: Confinement,
    stdio: Stdio,
    spare: &Spare,
) -> io::Result<Supervised> {
    let (request, inherited) = confinement.into_request(command.as_std());
    let mut fds = Vec::from(stdio.theirs);
    fds.extend(inherited);
    Ok(Supervised {
        stdin: Some(stdio.stdin),
        stdout: Some(stdio.stdout),
        stderr: stdio.stderr,
        keyboard: stdio.keyboard,
        ..run(&Request::Spawn(request), &fds, spare)?
    })
}

fn run(request: &Request, fds: &[OwnedFd], spare: &Spare) -> io::Result<Supervised> {
    let (helper, replies) = match spare.ask(request, fds) {
        Some(asked) => asked,
        None => {
            let helper = Helper::start()?;
            let replies = helper.ask(request, fds)?;
            (helper, replies)
        }
    };
    let listener = await_start(&replies)?;
    replies.set_nonblocking(true)?;
    Ok(Supervised {
        stdin: None,
        stdout: None,
        stderr: None,
        keyboard: None,
        listener,
        helper,
        replies: tokio::net::UnixStream::from_std(replies)?,
        state: State::Running,
        was_killed: false,
    })
}

/// Gives the gate's listener, if one was asked for.
fn await_start(replies: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut listener = None;
    loop {
        match protocol::receive(replies) {
            Ok((Reply::Listener, mut fds)) => listener = fds.pop(),
            Ok((Reply::Failed { errno }, _)) => return Err(io::Error::from_raw_os_error(errno)),
            Ok(_) => return Ok(listener),
            // The command may have started and killed its helper.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(listener),
            Err(error) => return Err(error),
        }
    }
}
