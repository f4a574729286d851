//! Asking the kernel whether a file is open for writing, in any process.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::file_system::is_local;

/// Linux's value on every processor. The libc crate lacks it.
const F_SETSIG: libc::c_int = 10;

/// `file` is open for reading. `None` where it cannot be told, as for another user's file or on a
/// network file system.
pub(crate) fn has_writer(file: &File) -> Option<bool> {
    let control = |command: libc::c_int, argument: libc::c_int| {
        // SAFETY: the file is open, and these commands take an integer and touch no memory.
        unsafe { libc::fcntl(file.as_raw_fd(), command, argument) == 0 }
    };
    // A writer that arrives during the lease has its holder signalled. The usual SIGIO would end
    // the daemon, and SIGURG is ignored.
    if !control(F_SETSIG, libc::SIGURG) {
        return None;
    }
    // The kernel gives a read lease only on a file that has no writer.
    if !control(libc::F_SETLEASE, libc::F_RDLCK) {
        let has_writer = io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock;
        // A network file system gives that answer for any file that its server has not lent out.
        return (has_writer && is_local(file)).then_some(true);
    }
    let is_released = control(libc::F_SETLEASE, libc::F_UNLCK);
    is_released.then_some(false)
}
