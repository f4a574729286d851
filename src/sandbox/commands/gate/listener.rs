//! Receiving held calls from the kernel, and answering them. See `seccomp_unotify(2)`.
#![allow(unsafe_code)]

use std::io::{self, PipeReader};
use std::os::fd::{AsRawFd, OwnedFd};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags};
use rustix::io::retry_on_intr;

use super::{Caller, Verdict};

/// From Linux 6.6, this flag lets the caller and the gate take turns on one processor.
const SYNC_WAKE_UP: libc::c_ulong = 1;

pub(super) struct Notification {
    pub id: u64,
    pub caller: Caller,
}

pub(super) struct Listener {
    fd: OwnedFd,
    /// Its other end is closed to stop the listener.
    stopped: PipeReader,
    /// How often a thread has asked for a call.
    takes: Mutex<u64>,
}

impl Listener {
    pub(super) fn new(fd: OwnedFd, stopped: PipeReader) -> Self {
        // SAFETY: the argument is a plain number. An older kernel refuses, and is only slower.
        unsafe {
            libc::ioctl(
                fd.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                SYNC_WAKE_UP,
            )
        };
        Self {
            fd,
            stopped,
            takes: Mutex::default(),
        }
    }

    /// `None` once it is stopped, or no process is left.
    pub(super) fn receive(&self) -> Option<Notification> {
        loop {
            let takes_before = *self.takes.lock();
            let mut watched = [
                PollFd::new(&self.fd, PollFlags::IN),
                PollFd::new(&self.stopped, PollFlags::IN),
            ];
            retry_on_intr(|| rustix::event::poll(&mut watched, None)).ok()?;
            let [listener, stopped] = watched.map(|fd| fd.revents());
            if !stopped.is_empty() || listener.contains(PollFlags::HUP) {
                return None;
            }
            // Asking blocks, and cannot be stopped, if another thread has taken the call since the
            // poll.
            let mut takes = self.takes.lock();
            if !listener.contains(PollFlags::IN) || *takes != takes_before {
                continue;
            }
            *takes += 1;
            // A signal may have withdrawn the call.
            if let Some(notification) = self.take() {
                return Some(notification);
            }
        }
    }

    fn take(&self) -> Option<Notification> {
        // SAFETY: it is plain numbers, and the kernel wants them zeroed.
        let mut held: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        let fd = self.fd.as_raw_fd();
        // SAFETY: this request writes one such structure.
        let result = unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut held) };
        if result != 0 {
            return None;
        }
        let caller = Caller {
            thread: held.pid,
            number: held.data.nr.into(),
            arguments: held.data.args,
        };
        Some(Notification {
            id: held.id,
            caller,
        })
    }

    /// Has the call return a copy of `fd`. After an error, the call is still to be answered.
    pub(super) fn respond_with_fd(
        &self,
        id: u64,
        fd: &OwnedFd,
        closes_on_exec: bool,
    ) -> io::Result<()> {
        let addition = libc::seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: fd.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if closes_on_exec {
                libc::O_CLOEXEC.cast_unsigned()
            } else {
                0
            },
        };
        // SAFETY: this request reads one such structure.
        let result = unsafe {
            libc::ioctl(
                self.fd.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ADDFD,
                &raw const addition,
            )
        };
        if result < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    }

    /// If the caller has been killed meanwhile, nothing happens.
    pub(super) fn respond(&self, id: u64, verdict: Verdict) {
        let mut response = libc::seccomp_notif_resp {
            id,
            val: 0,
            error: 0,
            flags: 0,
        };
        match verdict {
            Verdict::Continue => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Verdict::Fail(errno) => response.error = -errno.raw_os_error(),
            Verdict::Done => {}
        }
        // SAFETY: this request reads one such structure.
        unsafe {
            libc::ioctl(
                self.fd.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &raw mut response,
            )
        };
    }
}
