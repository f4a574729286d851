//! Starting this program again as a helper.
//!
//! A program that embeds the library has a `main` of its own, which knows nothing of helpers. So a
//! constructor takes over before `main` runs.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use tokio::process::{Child, Command};

/// A helper's whole command line.
const NAME: &str = "toolbooth-helper";

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = take_over_if_helper;

/// `socket` becomes the helper's standard input.
pub(super) fn start_helper(socket: UnixStream) -> io::Result<Child> {
    // The linker may drop a constructor that nothing refers to.
    std::hint::black_box(&CONSTRUCTOR);
    // This path still leads to the running program after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(NAME).current_dir("/").env_clear();
    if let Some(libraries) = std::env::var_os("LD_LIBRARY_PATH") {
        command.env("LD_LIBRARY_PATH", libraries);
    }
    // Memory that an allocator has set aside before a parser's cap is set would escape the cap.
    command.env("MIMALLOC_ARENA_RESERVE", "32MiB");
    command
        .stdin(OwnedFd::from(socket))
        .stdout(Stdio::null())
        .spawn()
}

extern "C" fn take_over_if_helper() {
    // Under musl a constructor is given no arguments.
    let command_line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    if command_line.strip_suffix(b"\0") != Some(NAME.as_bytes()) {
        return;
    }
    close_stray_fds();
    let served = io::stdin()
        .as_fd()
        .try_clone_to_owned()
        .and_then(|socket| super::serve::serve(&socket.into()));
    // SAFETY: it ends the process, and skips exit handlers whose set-up never ran.
    unsafe { libc::_exit(served.is_err().into()) }
}

/// What the daemon inherited from its own parent must not reach a command.
fn close_stray_fds() {
    let listing = std::fs::read_dir("/proc/self/fd").into_iter().flatten();
    let open: Vec<RawFd> = listing
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for fd in open.into_iter().filter(|fd| *fd > libc::STDERR_FILENO) {
        // SAFETY: `main` never runs in this process, so nothing owns the descriptor.
        unsafe { libc::close(fd) };
    }
}
