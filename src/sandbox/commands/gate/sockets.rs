//! Making a command's TCP sockets for it, each tied to the loopback device.
//!
//! Landlock can hold a command to the proxy's port, but not to its address. Untying a socket takes
//! a capability, and only registers are read here, so unlike the rest of the gate this cannot be
//! raced.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::Caller;
use crate::sandbox::commands::sock_diag::LOOPBACK_INDEX;

/// The sandbox's own filter has refused all but TCP before the call is held.
pub(super) fn tied_to_loopback(caller: &Caller) -> io::Result<OwnedFd> {
    let family = AddressFamily::from_raw(caller.arguments[0] as libc::sa_family_t);
    let asked = SocketFlags::from_bits_retain(caller.arguments[1] as u32);
    let flags = (asked & SocketFlags::NONBLOCK) | SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
    let device = LOOPBACK_INDEX;
    // SAFETY: the kernel reads one number, which outlives the call.
    let result = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_BINDTOIFINDEX,
            (&raw const device).cast(),
            size_of_val(&device) as libc::socklen_t,
        )
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(socket)
}

pub(super) fn closes_on_exec(caller: &Caller) -> bool {
    SocketFlags::from_bits_retain(caller.arguments[1] as u32).contains(SocketFlags::CLOEXEC)
}
