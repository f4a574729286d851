//! The helper's own side: it runs one program at a time, adopts its orphans, and kills what is
//! left.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};
use rustix::io::retry_on_intr;
use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::LinkNameSpaceType;

use super::convert::convert_in_child;
use super::mounts::mount_in_child;
use super::protocol::{self, KILLED, Reply, Request, SocketKind};
use super::spawn::spawn;
use super::{namespaces, signals};

struct Running {
    pid: Pid,
    replies: UnixStream,
}

/// Serves until the daemon closes the socket, be it by `kill -9`.
pub(super) fn serve(requests: &UnixStream) -> io::Result<()> {
    rustix::thread::set_name(c"toolbooth-help")?;
    // With no terminal of its own, a command cannot reach the operator's.
    rustix::process::setsid()?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let signals = signals::redirect_to_fd()?;
    let mut running = None;
    let served = serve_requests(requests, &signals, &mut running);
    if let Some(program) = running {
        program.end(KILLED);
    }
    served
}

fn serve_requests(
    requests: &UnixStream,
    signals: &OwnedFd,
    running: &mut Option<Running>,
) -> io::Result<()> {
    loop {
        let mut watched = [
            PollFd::new(signals, PollFlags::IN),
            PollFd::new(requests, PollFlags::IN),
        ];
        retry_on_intr(|| rustix::event::poll(&mut watched, None))?;
        let [has_signal, has_request] = watched.map(|fd| !fd.revents().is_empty());
        if has_signal {
            signals::discard_one(signals)?;
            reap(running);
        }
        if has_request {
            serve_one(requests, running)?;
        }
    }
}

fn serve_one(requests: &UnixStream, running: &mut Option<Running>) -> io::Result<()> {
    let (request, mut fds) = protocol::receive(requests)?;
    let replies = UnixStream::from(fds.remove(0));
    match request {
        Request::Spawn(request) => {
            *running = Running::announce(spawn(request, fds, &replies), replies);
        }
        Request::Convert(request) => {
            *running = Running::announce(convert_in_child(&request, fds), replies);
        }
        Request::Mask(request) => mount_in_child(&request, &fds[0], &replies),
        Request::Socket(kind) => {
            let socket = socket_in(&fds[0], kind);
            let made = Vec::from_iter(socket.iter().map(AsFd::as_fd));
            drop(protocol::send(&replies, &Reply::of(&socket), &made));
        }
    }
    Ok(())
}

/// The helper stays in the namespace, so one that makes sockets is used for nothing else.
fn socket_in(namespace: &OwnedFd, kind: SocketKind) -> io::Result<OwnedFd> {
    namespaces::enter(namespace, LinkNameSpaceType::Network)?;
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = match kind {
        SocketKind::Tcp => socket_with(AddressFamily::INET, SocketType::STREAM, flags, None),
        SocketKind::Tcp6 => socket_with(AddressFamily::INET6, SocketType::STREAM, flags, None),
        SocketKind::SockDiag => socket_with(
            AddressFamily::NETLINK,
            SocketType::DGRAM,
            flags,
            Some(netlink::SOCK_DIAG),
        ),
    };
    Ok(socket?)
}

/// Collects the children that have ended. If the program is among them, so does all the rest of it.
fn reap(running: &mut Option<Running>) {
    while let Ok(Some((child, status))) = rustix::process::wait(WaitOptions::NOHANG) {
        if let Some(program) = running.take_if(|program| program.pid == child) {
            let by_signal = status.terminating_signal().map(|signal| 128 + signal);
            program.end(status.exit_status().or(by_signal).unwrap_or(KILLED));
        }
    }
}

impl Running {
    fn announce(started: io::Result<Pid>, replies: UnixStream) -> Option<Self> {
        drop(protocol::send(&replies, &Reply::of(&started), &[]));
        started.ok().map(|pid| Self { pid, replies })
    }

    fn end(self, exit_code: i32) {
        let _ = rustix::process::kill_process_group(self.pid, Signal::KILL);
        // Each death hands this process the next generation.
        loop {
            let had_children = kill_children();
            if !had_children {
                break;
            }
            // Wait for the first death, and then collect those that have followed it.
            if rustix::process::wait(WaitOptions::empty()).is_err() {
                break;
            }
            while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
        }
        // The daemon may be gone.
        drop(protocol::send(
            &self.replies,
            &Reply::Exited(exit_code),
            &[],
        ));
    }
}

/// Says whether there were any. A child's number cannot be used again until it is waited for here.
fn kill_children() -> bool {
    let list = std::fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    let children = list.split(' ').flat_map(str::parse);
    for child in children.filter_map(Pid::from_raw) {
        let _ = rustix::process::kill_process(child, Signal::KILL);
    }
    !list.is_empty()
}
