//! Entering a namespace that bubblewrap has made. There is no way back out of its user namespace.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

/// The user who made a user namespace has every capability in it, until the next exec.
pub(super) fn enter(namespace: &OwnedFd, kind: LinkNameSpaceType) -> io::Result<()> {
    // SAFETY: the request touches no memory, and the new descriptor has no other owner.
    let owner = unsafe {
        match libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS) {
            ..0 => return Err(io::Error::last_os_error()),
            fd => OwnedFd::from_raw_fd(fd),
        }
    };
    match move_into_link_name_space(owner.as_fd(), Some(LinkNameSpaceType::User)) {
        // This process is in it already. bubblewrap needs no user namespace for root.
        Ok(()) | Err(Errno::INVAL) => {}
        Err(errno) => return Err(errno.into()),
    }
    Ok(move_into_link_name_space(namespace.as_fd(), Some(kind))?)
}
