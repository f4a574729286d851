//! A network namespace with only a loopback, which the commands of one token share.
//!
//! No process holds it. It lasts while the daemon has its file descriptor, or a command runs in it.

use std::fmt;
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::OwnedFd;

use parking_lot::Mutex;

use super::helper::{SocketKind, SocketMaker};
use super::sock_diag;

pub(crate) struct Loopback {
    pub(super) namespace: OwnedFd,
    /// Started when first needed. The daemon cannot enter the namespace, since it has threads.
    socket_maker: Mutex<Option<SocketMaker>>,
    /// Made when first needed. It takes one question at a time.
    sock_diag: Mutex<Option<OwnedFd>>,
}

impl fmt::Debug for Loopback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loopback").finish_non_exhaustive()
    }
}

impl Loopback {
    pub(super) fn new(namespace: OwnedFd) -> Self {
        Self {
            namespace,
            socket_maker: Mutex::default(),
            sock_diag: Mutex::default(),
        }
    }

    /// A socket that lives in the namespace, and does not block. This blocks.
    pub(super) fn socket(&self, kind: SocketKind) -> io::Result<OwnedFd> {
        let mut kept = self.socket_maker.lock();
        // A helper that fails is not put back.
        let maker = match kept.take() {
            Some(maker) => maker,
            None => SocketMaker::start()?,
        };
        let socket = maker.socket_in(&self.namespace, kind)?;
        *kept = Some(maker);
        Ok(socket)
    }

    /// The inode of the socket with these addresses. It fails on a kernel without `INET_DIAG`. This
    /// blocks.
    pub(super) fn inode_of(&self, local: SocketAddrV4, remote: SocketAddrV4) -> io::Result<u64> {
        let mut kept = self.sock_diag.lock();
        let netlink = match kept.take() {
            Some(netlink) => netlink,
            None => self.socket(SocketKind::SockDiag)?,
        };
        sock_diag::inode_of(kept.insert(netlink), local, remote)
    }
}
