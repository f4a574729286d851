//! The temporary names under which a change makes its files and folders.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;

use rustix::fs::AtFlags;
use rustix::io::Errno;

use crate::contract::CallId;

/// How the names of half-written files start.
pub(super) const TEMPORARY_PREFIX: &str = ".toolbooth-tmp-";

/// A call has at most this many drafts at a time. Each holds two file descriptors.
pub(crate) const MAX_DRAFTS: usize = 64;

/// A file that a change is writing, and is about to rename. It holds no secret.
pub(in crate::sandbox) fn is_half_written(name: &OsStr) -> bool {
    name.as_encoded_bytes()
        .starts_with(TEMPORARY_PREFIX.as_bytes())
}

/// Named after the call, so that the next start can find what a crash left.
pub(super) fn temporary_name(call: CallId, slot: usize) -> String {
    match slot {
        0 => format!("{TEMPORARY_PREFIX}{call}"),
        _ => format!("{TEMPORARY_PREFIX}{call}-{slot}"),
    }
}

pub(super) fn remove_temporary(parent: &OwnedFd, name: &str) {
    // Most often there is none.
    if rustix::fs::unlinkat(parent, name, AtFlags::empty()) == Err(Errno::ISDIR) {
        let _ = rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR);
    }
}
