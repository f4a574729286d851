//! The TCP sockets of a running command: which it has, and how the daemon reaches them.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::CancellationToken;

use super::helper::SocketKind;
use super::loopback::Loopback;
use super::members::Members;
use crate::contract::blocking;
use crate::sandbox::tcp_table;

const BACKLOG: u32 = 1024;

#[derive(Clone)]
pub(crate) struct Sockets {
    /// After the command's end, its helper may serve another.
    pub ended: CancellationToken,
    pub(super) members: Members,
    /// `None` if the command is on the machine's own network.
    pub(super) loopback: Option<Arc<Loopback>>,
}

impl Sockets {
    pub(crate) fn is_private(&self) -> bool {
        self.loopback.is_some()
    }

    /// Ascending, and each once.
    pub(crate) async fn ports(&self) -> Vec<u16> {
        let addresses = self.listening().await;
        let mut ports: Vec<_> = addresses.iter().map(SocketAddr::port).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// Reaches the command's own socket on this port, and never another program's.
    pub(crate) async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let addresses = self.listening().await;
        let address = addresses.into_iter().find(|address| address.port() == port);
        let address = address.ok_or(io::ErrorKind::ConnectionRefused)?;
        let ip = match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        self.dial((ip, port).into()).await
    }

    /// Connects as the command would, on the token's private loopback. `None` if it has none, or
    /// nothing listens.
    pub(crate) async fn connect_privately(&self, address: SocketAddr) -> Option<TcpStream> {
        if !self.is_private() {
            return None;
        }
        self.dial(address).await.ok()
    }

    /// Whether a connection that the daemon has accepted was made by another command on the same
    /// loopback.
    pub(crate) async fn is_from_neighbour(&self, accepted: &TcpStream) -> io::Result<bool> {
        let Some(loopback) = self.loopback.clone() else {
            return Ok(false);
        };
        let client = ipv4(accepted.peer_addr()?)?;
        let server = ipv4(accepted.local_addr()?)?;
        let members = self.members;
        let is_own = move || may_have_connected(members, &loopback, client, server);
        // Tables and lists in `/proc` can skip an entry while they change, so a miss is tried
        // again.
        Ok(blocking(move || !is_own() && !is_own()).await)
    }

    async fn listening(&self) -> Vec<SocketAddr> {
        let members = self.members;
        let addresses = blocking(move || {
            let listening = owned_by(members).filter(|socket| socket.is_listening);
            listening.map(|socket| socket.local).collect()
        })
        .await;
        if self.ended.is_cancelled() {
            return Vec::new();
        }
        addresses
    }

    async fn dial(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let loopback = self.loopback.clone();
        let socket = blocking(move || new_socket(loopback.as_deref(), address)).await?;
        socket.connect(address).await
    }
}

/// On a free port of this loopback, or else of the machine's. This blocks.
pub(crate) fn listen_on(loopback: Option<&Loopback>) -> io::Result<TcpListener> {
    let address = (Ipv4Addr::LOCALHOST, 0).into();
    let socket = new_socket(loopback, address)?;
    // Where BBR is the default, it sets a timer for each packet, which on a loopback only costs
    // time. Every kernel has Reno, and accepted sockets inherit it. Without it they still work.
    let _ = rustix::net::sockopt::set_tcp_congestion(&socket, "reno");
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn new_socket(loopback: Option<&Loopback>, address: SocketAddr) -> io::Result<TcpSocket> {
    let kind = if address.is_ipv6() {
        SocketKind::Tcp6
    } else {
        SocketKind::Tcp
    };
    let socket = match loopback {
        Some(loopback) => TcpSocket::from_std_stream(loopback.socket(kind)?.into()),
        None if address.is_ipv6() => TcpSocket::new_v6()?,
        None => TcpSocket::new_v4()?,
    };
    socket.set_nodelay(true)?;
    Ok(socket)
}

fn ipv4(address: SocketAddr) -> io::Result<SocketAddrV4> {
    match address {
        SocketAddr::V4(address) => Ok(address),
        SocketAddr::V6(_) => Err(io::ErrorKind::Unsupported.into()),
    }
}

fn may_have_connected(
    members: Members,
    loopback: &Loopback,
    client: SocketAddrV4,
    server: SocketAddrV4,
) -> bool {
    let is_held = match loopback.inode_of(client, server) {
        // The youngest processes do most of the work.
        Ok(inode) => members
            .list()
            .into_iter()
            .rev()
            .flat_map(socket_inodes)
            .any(|held| held == inode),
        Err(_) => owned_by(members)
            .any(|socket| socket.local == client.into() && socket.remote == server.into()),
    };
    is_held || members.list().into_iter().any(hides_its_fds)
}

/// A process that keeps keys may turn off core dumps, and then only root sees its file descriptors.
fn hides_its_fds(process: u32) -> bool {
    let is_denied = std::fs::read_dir(format!("/proc/{process}/fd"))
        .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    // A process that is exiting looks the same, but has no memory.
    is_denied
        && std::fs::read_to_string(format!("/proc/{process}/statm"))
            .is_ok_and(|pages| !pages.starts_with("0 "))
}

fn owned_by(members: Members) -> impl Iterator<Item = tcp_table::TcpSocket> {
    let mut inodes = HashSet::new();
    let mut holder = None;
    for process in members.list() {
        for inode in socket_inodes(process) {
            inodes.insert(inode);
            holder.get_or_insert(process);
        }
    }
    let table = holder.into_iter().flat_map(tcp_table::seen_by);
    table.filter(move |socket| inodes.contains(&socket.inode))
}

fn socket_inodes(process: u32) -> impl Iterator<Item = u64> {
    let fds = std::fs::read_dir(format!("/proc/{process}/fd"));
    fds.into_iter().flatten().flatten().filter_map(|fd| {
        let target = std::fs::read_link(fd.path()).ok()?;
        let inode = target.to_str()?.strip_prefix("socket:[")?;
        inode.strip_suffix(']')?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_accepted_connection_does_not_pace_its_packets() {
        let listener = listen_on(None).unwrap();
        let address = listener.local_addr().unwrap();
        let _client = TcpStream::connect(address).await.unwrap();
        let (accepted, _) = listener.accept().await.unwrap();
        let algorithm = rustix::net::sockopt::tcp_congestion(&accepted).unwrap();
        assert_eq!(algorithm, "reno");
    }
}
