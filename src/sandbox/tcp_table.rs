//! The kernel's tables of TCP sockets, in `/proc`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

const LISTEN: &str = "0A";

#[derive(Debug, PartialEq, Eq)]
pub(super) struct TcpSocket {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub is_listening: bool,
    pub inode: u64,
}

/// Those of the network namespace that this process is in. IPv4 comes first, and IPv6 is read only
/// if needed.
pub(super) fn seen_by(process: u32) -> impl Iterator<Item = TcpSocket> {
    ["tcp", "tcp6"].into_iter().flat_map(move |name| {
        let table = std::fs::read_to_string(format!("/proc/{process}/net/{name}"));
        let table = table.unwrap_or_default();
        table.lines().filter_map(parse_row).collect::<Vec<_>>()
    })
}

/// The ports on which something of the machine listens.
pub(crate) fn listening_ports() -> Vec<u16> {
    seen_by(std::process::id())
        .filter(|socket| socket.is_listening)
        .map(|socket| socket.local.port())
        .collect()
}

fn parse_row(row: &str) -> Option<TcpSocket> {
    let fields: Vec<_> = row.split_whitespace().take(10).collect();
    let [_, local, remote, state, _, _, _, _, _, inode] = fields[..] else {
        return None;
    };
    Some(TcpSocket {
        local: parse_address(local)?,
        remote: parse_address(remote)?,
        is_listening: state == LISTEN,
        inode: inode.parse().ok()?,
    })
}

/// The kernel prints each four bytes of an address as one number in the machine's own order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..address.len()).step_by(8) {
        let word = u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => IpAddr::from(Ipv4Addr::from(bytes)),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?).to_canonical(),
    };
    let port = u16::from_str_radix(port, 16).ok()?;
    Some(SocketAddr::new(address, port))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::seen_by;

    #[test]
    fn a_listener_and_its_client_are_found_by_their_addresses() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let client = TcpStream::connect(server).unwrap();
        let table: Vec<_> = seen_by(std::process::id()).collect();

        assert!(
            table
                .iter()
                .any(|row| row.local == server && row.is_listening)
        );
        let from = client.local_addr().unwrap();
        let row = table
            .iter()
            .find(|row| row.local == from && row.remote == server);
        assert_eq!(
            row.unwrap().inode,
            rustix::fs::fstat(&client).unwrap().st_ino
        );
    }
}
