//! Which addresses an agent may have dialled.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

/// The ranges that IANA reserves for other uses than the public internet.
const RESERVED_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
    // Azure's host agent has a public number.
    ([168, 63, 129, 16], 32),
];

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_in_range = |(start, prefix_bits): &([u8; 4], u32)| {
        let differing = address.to_bits() ^ u32::from_be_bytes(*start);
        differing >> (32 - prefix_bits) == 0
    };
    !RESERVED_V4.iter().any(is_in_range)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let inner = |high: u16, low: u16| is_public_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => inner(high, low),
        // The IETF's own protocols, and the ranges for documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        // Global unicast is 2000::/3.
        [first, ..] => first >> 13 == 1,
    }
}

pub(super) fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

/// This machine's public address is local too.
pub(super) fn is_this_machine(address: SocketAddr) -> bool {
    let any: IpAddr = if address.is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let source_address = || {
        let socket = UdpSocket::bind((any, 0))?;
        // Connecting a datagram socket only looks up the route.
        socket.connect(address)?;
        socket.local_addr()
    };
    source_address().is_ok_and(|source| source.ip() == address.ip())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_public_internet_is_public() {
        let private = "0.0.0.0 10.1.2.3 100.100.100.200 127.9.9.9 169.254.169.254 172.31.255.255 \
            192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 168.63.129.16 \
            :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: \
            2001::1 2001:db8::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        let public = "1.1.1.1 100.128.0.1 172.32.0.1 223.255.255.254 \
            ::ffff:1.1.1.1 64:ff9b::101:101 2606:4700::1 2001:4860::1";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(
                    super::is_public(address.parse().unwrap()),
                    expected,
                    "{address}"
                );
            }
        }
    }
}
