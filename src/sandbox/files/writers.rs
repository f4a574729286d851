//! Asking the kernel whether a file is open for writing, in any process.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;

/// Linux's value on every processor. The libc crate lacks it.
const F_SETSIG: libc::c_int = 10;

/// `file` is open for reading. The answer is `true` also where it cannot be told, as for another
/// user's file or on a network file system.
pub(crate) fn may_have_writer(file: &File) -> bool {
    let control = |command: libc::c_int, argument: libc::c_int| {
        // SAFETY: the file is open, and these commands take an integer and touch no memory.
        unsafe { libc::fcntl(file.as_raw_fd(), command, argument) == 0 }
    };
    // A writer that arrives during the lease has its holder signalled. The usual SIGIO would end
    // the daemon, and SIGURG is ignored.
    if !control(F_SETSIG, libc::SIGURG) {
        return true;
    }
    // The kernel gives a read lease only on a file that has no writer.
    if !control(libc::F_SETLEASE, libc::F_RDLCK) {
        return true;
    }
    !control(libc::F_SETLEASE, libc::F_UNLCK)
}
