//! A small process between the daemon and each command, which sees to it that nothing of the command is left.
//!
//! It adopts the command's orphans, and watches a pipe whose other end only the daemon holds. When the command
//! ends or the pipe closes, be it by `kill -9`, it kills all that it has. It is a fork of a program with threads
//! that never execs, so all of it must be async-signal-safe: system calls only, no allocation, no locks.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::BpfProgram;
use tokio::process::{Child, Command};

use crate::config::{CommandSettings, megabytes};

/// What is done to a command's process just before it execs.
#[derive(Default)]
pub(super) struct Confinement {
    limits: Vec<(Resource, u64)>,
    /// Handles that the program must get.
    pub inherited: Vec<OwnedFd>,
    pub landlock: Option<(OwnedFd, BpfProgram)>,
}

impl Confinement {
    /// These hold for each process. The daemon watches the totals.
    pub(super) fn with_limits(settings: &CommandSettings) -> Self {
        // The kernel counts all of the user's threads, so this is only a backstop for a fork bomb.
        let threads = u64::from(rustix::system::sysinfo().procs) + 4 * u64::from(settings.max_processes.get()) + 1024;
        let limits =
            [(Resource::Core, 0), (Resource::Data, megabytes(settings.max_memory_mb)), (Resource::Nproc, threads)];
        Self { limits: limits.to_vec(), inherited: Vec::new(), landlock: None }
    }

    fn enter(&self) -> io::Result<()> {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        for &(resource, limit) in &self.limits {
            let limit = Some(limit.min(rustix::process::getrlimit(resource).maximum.unwrap_or(u64::MAX)));
            rustix::process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
        // Whatever the daemon itself inherited must not pass on. Old kernels lack this call.
        // SAFETY: it only sets a flag on handles.
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
        self.inherited.iter().try_for_each(|handle| rustix::io::fcntl_setfd(handle, FdFlags::empty()))?;
        let Some((ruleset, filter)) = &self.landlock else { return Ok(()) };
        // Without new privileges, even root cannot get its capabilities back by exec.
        rustix::thread::set_no_new_privs(true)?;
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        // SAFETY: the handle is open, and the call touches no memory.
        if unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } != 0 {
            return Err(io::Error::last_os_error());
        }
        seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())
    }
}

/// A program that is not confined, but ends with all that it started when this is dropped or the daemon dies.
pub(crate) struct Supervised {
    pub child: Child,
    _lifeline: PipeWriter,
}

pub(crate) fn supervise(command: Command) -> io::Result<Supervised> {
    spawn(command, Confinement::default()).map(|(child, _lifeline)| Supervised { child, _lifeline })
}

/// The child is the supervisor, and exits with the command's code. Dropping the pipe kills the command.
pub(super) fn spawn(mut command: Command, confinement: Confinement) -> io::Result<(Child, PipeWriter)> {
    let (watched, lifeline) = io::pipe()?;
    let split = move || {
        // With no terminal of its own, the command cannot reach the operator's.
        rustix::process::setsid()?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        block_signals(true);
        // SAFETY: this process has one thread, and both sides go on with async-signal-safe code alone.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()),
            0 => {
                block_signals(false);
                rustix::process::setpgid(None, None)?;
                confinement.enter()
            }
            child => stand_guard(child, &watched),
        }
    };
    // SAFETY: as the module's comment says, the closure is async-signal-safe.
    unsafe { command.pre_exec(split) };
    Ok((command.spawn()?, lifeline))
}

/// The daemon's handlers came along with the fork, and must not run here.
fn block_signals(all: bool) -> libc::sigset_t {
    // SAFETY: a zeroed set is a valid empty one, and it outlives the calls.
    unsafe {
        let mut set = std::mem::zeroed();
        if all {
            libc::sigfillset(&raw mut set);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &raw const set, std::ptr::null_mut());
        set
    }
}

fn stand_guard(command: libc::pid_t, watched: &PipeReader) -> ! {
    // SAFETY: this process uses no other handle again, and never returns to the code that owns them.
    let signals = unsafe {
        libc::dup2(watched.as_raw_fd(), 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            let highest = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(1 << 20);
            (1..highest).for_each(|handle| _ = libc::close(handle as libc::c_int));
        }
        libc::signalfd(-1, &block_signals(true), 0)
    };
    let code = wait_for_end(command, signals);
    if let Some(group) = Pid::from_raw(command) {
        let _ = rustix::process::kill_process_group(group, Signal::KILL);
    }
    // Each death hands this process the next generation.
    while kill_children() && rustix::process::wait(WaitOptions::empty()).is_ok() {
        while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
    }
    // SAFETY: it skips the daemon's exit handlers, which is what a fork must do.
    unsafe { libc::_exit(code) }
}

/// Gives the exit code as a shell would.
fn wait_for_end(command: libc::pid_t, signals: libc::c_int) -> libc::c_int {
    const KILLED: libc::c_int = 128 + libc::SIGKILL;
    loop {
        while let Ok(Some((child, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if child.as_raw_nonzero().get() == command {
                return status
                    .exit_status()
                    .or(status.terminating_signal().map(|signal| 128 + signal))
                    .unwrap_or(KILLED);
            }
        }
        let mut watched = [0, signals].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        let mut signal = [0u8; size_of::<libc::signalfd_siginfo>()];
        // SAFETY: both buffers are as long as the calls are told.
        unsafe {
            if signals < 0 || (libc::poll(watched.as_mut_ptr(), 2, -1) > 0 && watched[0].revents != 0) {
                return KILLED;
            }
            if watched[1].revents != 0 {
                libc::read(signals, signal.as_mut_ptr().cast(), signal.len());
            }
        }
    }
}

/// Says whether there were any. A child's number cannot be reused until it is waited for here.
fn kill_children() -> bool {
    let mut list = [0; 4096];
    let file = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut list)).unwrap_or_default();
    // A number that the buffer cut short has no space after it, and waits for the next round.
    let numbers = list[..length].split_inclusive(|byte| *byte == b' ').filter_map(|number| number.strip_suffix(b" "));
    for child in numbers.filter_map(|number| Pid::from_raw(str::from_utf8(number).ok()?.parse().ok()?)) {
        let _ = rustix::process::kill_process(child, Signal::KILL);
    }
    length > 0
}
