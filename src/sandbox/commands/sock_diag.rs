//! Asking the kernel for one TCP socket by its addresses, as `sock_diag(7)` describes.
//!
//! It takes microseconds. Reading `/proc/net/tcp` takes milliseconds, since that walks the whole
//! hash table.

use std::io;
use std::net::SocketAddrV4;
use std::os::fd::OwnedFd;

use rustix::net::{RecvFlags, SendFlags};

/// The loopback device has this number in every network namespace.
pub(super) const LOOPBACK_INDEX: libc::c_int = 1;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const REQUEST_BYTES: u32 = 72;
const ALL_STATES: u32 = u32::MAX;
const NO_COOKIE: u64 = u64::MAX;

/// Places in the reply, which is an `nlmsghdr` and an `inet_diag_msg`.
const TYPE_AT: usize = 4;
const STATE_AT: usize = 17;
const INODE_AT: usize = 84;
const TCP_LISTEN: u8 = 10;

/// The inode of a connected socket, in the network namespace that `netlink` was made in.
pub(super) fn inode_of(
    netlink: &OwnedFd,
    local: SocketAddrV4,
    remote: SocketAddrV4,
) -> io::Result<u64> {
    rustix::net::send(netlink, &request(local, remote), SendFlags::empty())?;
    // The kernel has answered by the time that `send` returns.
    let mut reply = [0; INODE_AT + 4];
    rustix::net::recv(netlink, &mut reply, RecvFlags::DONTWAIT)?;
    let is_socket = reply[TYPE_AT..].starts_with(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    // With no such connection, the kernel names a listener on that port.
    if !is_socket || reply[STATE_AT] == TCP_LISTEN {
        return Err(io::ErrorKind::NotFound.into());
    }
    let [.., a, b, c, d] = reply;
    Ok(u32::from_ne_bytes([a, b, c, d]).into())
}

fn request(local: SocketAddrV4, remote: SocketAddrV4) -> Vec<u8> {
    let mut bytes = Vec::new();
    // `nlmsghdr`, with no sequence number and no sender.
    bytes.extend(REQUEST_BYTES.to_ne_bytes());
    bytes.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    bytes.extend((libc::NLM_F_REQUEST as u16).to_ne_bytes());
    bytes.extend([0; 8]);
    // `inet_diag_req_v2`, with no extensions.
    bytes.extend([libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0]);
    bytes.extend(ALL_STATES.to_ne_bytes());
    bytes.extend(local.port().to_be_bytes());
    bytes.extend(remote.port().to_be_bytes());
    for address in [local, remote] {
        bytes.extend(address.ip().octets());
        // Each address has room for IPv6.
        bytes.extend([0; 12]);
    }
    bytes.extend(LOOPBACK_INDEX.to_ne_bytes());
    bytes.extend(NO_COOKIE.to_ne_bytes());
    bytes
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, TcpListener, TcpStream};

    use rustix::net::{AddressFamily, SocketType, netlink};

    use super::*;

    #[test]
    #[ignore = "needs a kernel with INET_DIAG"]
    fn a_connection_is_found_by_its_addresses_and_a_listener_is_not() {
        let protocol = Some(netlink::SOCK_DIAG);
        let netlink =
            rustix::net::socket(AddressFamily::NETLINK, SocketType::DGRAM, protocol).unwrap();
        let at = |port| SocketAddrV4::new(Ipv4Addr::LOCALHOST, port);
        let listener = TcpListener::bind(at(0)).unwrap();
        let server = at(listener.local_addr().unwrap().port());
        let stream = TcpStream::connect(server).unwrap();
        let client = at(stream.local_addr().unwrap().port());

        let inode = rustix::fs::fstat(&stream).unwrap().st_ino;
        assert_eq!(inode_of(&netlink, client, server).unwrap(), inode);
        for local in [client, server] {
            let error = inode_of(&netlink, local, at(1)).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::NotFound);
        }
    }
}
