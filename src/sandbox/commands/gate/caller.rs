//! The thread whose system call is held, seen from outside.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use rustix::io::Errno;

/// Most paths fit. It divides the size of a page, so an aligned read never runs off a mapping.
const CHUNK_BYTES: u64 = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    /// As the daemon numbers it.
    pub thread: u32,
    pub(super) number: libc::c_long,
    pub(super) arguments: [u64; 6],
}

impl Caller {
    /// For what the daemon does in a command's name.
    pub(crate) const DAEMON: Self = Self {
        thread: 0,
        number: 0,
        arguments: [0; 6],
    };

    /// Fills `into` from the caller's memory.
    pub(super) fn read(&self, address: u64, into: &mut [u8]) -> Result<(), Errno> {
        let ours = libc::iovec {
            iov_base: into.as_mut_ptr().cast(),
            iov_len: into.len(),
        };
        let theirs = libc::iovec {
            iov_base: std::ptr::without_provenance_mut(address as usize),
            iov_len: into.len(),
        };
        let thread = self.thread.cast_signed();
        // SAFETY: the kernel writes only to `into`, and checks the other address itself.
        let count =
            unsafe { libc::process_vm_readv(thread, &raw const ours, 1, &raw const theirs, 1, 0) };
        if count < 0 {
            return Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO));
        }
        if count.unsigned_abs() < into.len() {
            return Err(Errno::FAULT);
        }
        Ok(())
    }

    pub(super) fn read_path(&self, mut address: u64) -> Result<PathBuf, Errno> {
        let mut path = Vec::new();
        let mut chunk = [0; CHUNK_BYTES as usize];
        while path.len() < libc::PATH_MAX as usize {
            let length = CHUNK_BYTES - address % CHUNK_BYTES;
            let chunk = &mut chunk[..length as usize];
            self.read(address, chunk)?;
            if let Some(end) = memchr::memchr(0, chunk) {
                path.extend(&chunk[..end]);
                return Ok(OsString::from_vec(path).into());
            }
            path.extend(&*chunk);
            address += length;
        }
        Err(Errno::FAULT)
    }

    /// Its own entry in `/proc`, such as `cwd`.
    pub(super) fn proc(&self, name: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    /// How long the thread has been on a processor in all.
    pub(crate) fn run_time(&self) -> Option<Duration> {
        let figures = std::fs::read_to_string(self.proc("schedstat")).ok()?;
        let nanos = figures.split(' ').next()?.parse().ok()?;
        Some(Duration::from_nanos(nanos))
    }

    /// Whether the call is certainly over. Of a thread that is running, this cannot be told.
    pub(crate) fn has_returned(&self) -> bool {
        let Ok(state) = std::fs::read_to_string(self.proc("syscall")) else {
            return true;
        };
        let [first, second, ..] = self.arguments;
        let this_call = format!("{} {first:#x} {second:#x} ", self.number);
        !state.starts_with("running") && !state.starts_with(&this_call)
    }
}
