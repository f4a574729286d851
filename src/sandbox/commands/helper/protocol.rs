//! What the daemon and a helper say to each other: JSON over a unix socket, with file descriptors.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::{Resource, Rlimit};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::documents::Job;
use crate::sandbox::commands::gate::filter::Held;
use crate::sandbox::commands::seccomp::Restrictions;
use crate::sandbox::files::Stamp;

/// The kernel takes at most 253 in one message.
const FDS_PER_MESSAGE: usize = 64;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(FDS_PER_MESSAGE));

/// The exit code of a program that the helper has killed, as a shell gives it.
pub(super) const KILLED: i32 = 128 + libc::SIGKILL;

/// The first file descriptor that comes with a request is a socket for the replies to it.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// The other file descriptors become the program's, from 0 on. Landlock's ruleset or
    /// the network namespace comes last.
    Spawn(SpawnRequest),
    /// The other file descriptor is the sandbox's mount namespace.
    Mask(MaskRequest),
    /// The other file descriptor is a network namespace. A socket in it comes with the reply.
    Socket(SocketKind),
    /// The other file descriptors are the input, the output, and a file for the report.
    Convert(ConvertRequest),
}

#[derive(Serialize, Deserialize)]
pub(in crate::sandbox::commands) struct ConvertRequest {
    pub job: Job,
    pub caps: Caps,
}

/// What a parser may take.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Caps {
    pub memory_bytes: u64,
    pub processor_secs: u64,
    pub output_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(in crate::sandbox::commands) enum SocketKind {
    Tcp,
    Tcp6,
    SockDiag,
}

/// The lists are of paths from `base`, each folder before what it holds.
#[derive(Serialize, Deserialize)]
pub(in crate::sandbox::commands) struct MaskRequest {
    pub base: OsString,
    pub pinned: Vec<OsString>,
    pub read_only: Vec<OsString>,
    pub hidden: Vec<OsString>,
    /// Those of `hidden` that have a mask of their own, with its name.
    pub disguised: Vec<(OsString, String)>,
    pub indexes: Vec<IndexCopy>,
}

/// A copy that is mounted over a git index, unless the index has changed since it was copied.
#[derive(Serialize, Deserialize)]
pub(in crate::sandbox::commands) struct IndexCopy {
    pub path: OsString,
    pub name: String,
    pub original: Stamp,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SpawnRequest {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    pub folder: OsString,
    pub limits: Option<Limits>,
    pub session: Session,
    pub gate: Option<Held>,
    pub joins_network: bool,
    /// With these, the program also gets Landlock's ruleset.
    pub restrictions: Option<Restrictions>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Session {
    /// The program gets only a process group.
    Helpers,
    Own,
    /// Its standard input becomes its controlling terminal.
    OwnWithTerminal,
}

/// These hold for each process. The daemon watches the totals.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Limits {
    pub memory: u64,
    pub threads: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// The gate's listener comes with it, and another reply follows.
    Listener,
    Done,
    Failed {
        errno: i32,
    },
    /// The program has ended, with this code as a shell would give it, and nothing of it is left.
    Exited(i32),
}

impl Reply {
    pub(super) fn of<T>(result: &io::Result<T>) -> Self {
        match result {
            Ok(_) => Self::Done,
            Err(error) => Self::Failed {
                errno: error.raw_os_error().unwrap_or(libc::EINVAL),
            },
        }
    }
}

/// A message is the length of its JSON, the count of its file descriptors, the JSON, and then one
/// byte for each group of file descriptors.
pub(super) fn send(
    socket: &UnixStream,
    message: &impl Serialize,
    fds: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let frame = [
        &json.len().to_ne_bytes(),
        &fds.len().to_ne_bytes(),
        &json[..],
    ]
    .concat();
    let mut unsent = &frame[..];
    while !unsent.is_empty() {
        // A helper runs before `main`, where SIGPIPE is not ignored yet.
        let sent = retry_on_intr(|| rustix::net::send(socket, unsent, SendFlags::NOSIGNAL))?;
        unsent = &unsent[sent..];
    }
    for group in fds.chunks(FDS_PER_MESSAGE) {
        match send_fds(socket, group) {
            // All of a user's file descriptors in transit count against the sender's limit, and a
            // command can hoard them. Its own limit is lower than the one that this allows.
            Err(Errno::TOOMANYREFS) => {
                raise_fd_limit()?;
                send_fds(socket, group)?;
            }
            result => result?,
        }
    }
    Ok(())
}

fn send_fds(socket: &UnixStream, fds: &[BorrowedFd<'_>]) -> Result<(), Errno> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(fds));
    let byte = [IoSlice::new(&[0])];
    retry_on_intr(|| rustix::net::sendmsg(socket, &byte, &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

fn raise_fd_limit() -> Result<(), Errno> {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let raised = Rlimit {
        current: maximum,
        maximum,
    };
    rustix::process::setrlimit(Resource::Nofile, raised)
}

pub(super) fn receive<T: DeserializeOwned>(socket: impl AsFd) -> io::Result<(T, Vec<OwnedFd>)> {
    let socket = socket.as_fd();
    let mut header = [[0; size_of::<usize>()]; 2];
    read_exact(socket, header.as_flattened_mut())?;
    let [length, fd_count] = header.map(usize::from_ne_bytes);
    let mut json = vec![0; length];
    read_exact(socket, &mut json)?;
    let mut fds = Vec::new();
    for _ in 0..fd_count.div_ceil(FDS_PER_MESSAGE) {
        receive_fds(socket, &mut fds)?;
    }
    if fds.len() != fd_count {
        return Err(Errno::MFILE.into());
    }
    Ok((serde_json::from_slice(&json)?, fds))
}

fn read_exact(socket: BorrowedFd<'_>, mut unread: &mut [u8]) -> io::Result<()> {
    while !unread.is_empty() {
        match retry_on_intr(|| rustix::io::read(socket, &mut *unread))? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => unread = &mut unread[count..],
        }
    }
    Ok(())
}

fn receive_fds(socket: BorrowedFd<'_>, fds: &mut Vec<OwnedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    let data = &mut [IoSliceMut::new(&mut byte)];
    retry_on_intr(|| rustix::net::recvmsg(socket, data, &mut control, RecvFlags::CMSG_CLOEXEC))?;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            fds.extend(received);
        }
    }
    Ok(())
}
