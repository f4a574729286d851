//! A network namespace with only a loopback, which the commands of one token share.
//!
//! No process holds it. It lasts while the daemon has its file descriptor, or a command runs in it.

use std::fmt;
use std::io;
use std::os::fd::OwnedFd;

use parking_lot::Mutex;

use super::bubblewrap::Bubblewrap;
use super::handshake::Handshake;
use super::helper::{self, Confinement, SocketMaker};
use super::{CommandSandbox, Tier};

pub(crate) struct Loopback {
    pub(super) namespace: OwnedFd,
    /// Started when first needed. The daemon cannot enter the namespace, since it has threads.
    socket_maker: Mutex<Option<SocketMaker>>,
}

impl fmt::Debug for Loopback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loopback").finish_non_exhaustive()
    }
}

impl Loopback {
    /// bubblewrap makes it, since some systems let no other program make a user namespace. This blocks.
    pub(super) fn make(sandbox: &CommandSandbox, bubblewrap: &Bubblewrap) -> io::Result<Self> {
        let mut confinement = Confinement::default();
        let (handshake, waiting) = Handshake::prepare(&[], &mut confinement)?;
        let mut command = bubblewrap.with_new_network(&sandbox.host_mounts);
        command.args(waiting);
        let mut child = helper::confine(&command, confinement, &sandbox.spare)?;
        let namespace = handshake.namespace("net")?;
        drop(handshake);
        tokio::runtime::Handle::current().block_on(child.wait());
        sandbox.spare.keep(child);
        Ok(Self {
            namespace: namespace
                .ok_or_else(|| io::Error::other("bubblewrap made no network namespace"))?,
            socket_maker: Mutex::default(),
        })
    }

    /// A TCP socket that lives in the namespace, and does not block. This blocks.
    pub(super) fn socket(&self, is_ipv6: bool) -> io::Result<OwnedFd> {
        let mut kept = self.socket_maker.lock();
        let maker = kept.take().map_or_else(SocketMaker::start, Ok)?;
        let socket = maker.socket_in(&self.namespace, is_ipv6)?;
        *kept = Some(maker);
        Ok(socket)
    }
}

impl CommandSandbox {
    /// `None` unless the tier has loopbacks. This blocks.
    pub(crate) fn new_loopback(&self) -> crate::contract::Result<Option<Loopback>> {
        match &self.tier {
            Ok(Tier::Bubblewrap(bubblewrap)) if bubblewrap.can_nest => {
                let loopback = Loopback::make(self, bubblewrap).map_err(super::failed_start)?;
                Ok(Some(loopback))
            }
            _ => Ok(None),
        }
    }
}
