//! The helper's signals. It blocks them all, so that only SIGKILL ends it before its program.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

/// Gives a file descriptor that is readable while a signal waits.
pub(super) fn redirect_to_fd() -> io::Result<OwnedFd> {
    // SAFETY: a zeroed set is valid and outlives the calls, and the new descriptor has no other
    // owner.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const all, std::ptr::null_mut());
        let fd = libc::signalfd(-1, &raw const all, libc::SFD_CLOEXEC);
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

pub(super) fn discard_one(signals: &OwnedFd) -> io::Result<()> {
    rustix::io::read(signals, &mut [0; size_of::<libc::signalfd_siginfo>()])?;
    Ok(())
}

/// A program inherits what is blocked, and what `nohup` or a shell's `&` had the daemon ignore.
pub(super) fn reset() {
    for signal in [
        libc::SIGHUP,
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTSTP,
        libc::SIGTTIN,
        libc::SIGTTOU,
    ] {
        // SAFETY: the default action runs no code of this process.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    // SAFETY: a zeroed set is a valid empty one, and it outlives the call.
    unsafe {
        let none = std::mem::zeroed();
        libc::sigprocmask(libc::SIG_SETMASK, &raw const none, std::ptr::null_mut());
    }
}
