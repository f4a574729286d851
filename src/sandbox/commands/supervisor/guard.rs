//! The supervisor's own side: it starts one command at a time, adopts its orphans, and kills what is left of it.
//!
//! It is a fork of a program with threads that never execs, so all of it must be async-signal-safe: system calls
//! only, no allocation, no locks.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::fs::{Mode, OFlags};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::net::SendFlags;
use rustix::process::{Pid, Resource, Signal, WaitOptions};
use tokio::process::{Child, Command};

use super::order::{Order, checked};

const SOCKET: RawFd = 0;
const SIGNALS: RawFd = 1;
/// For a command's process until it execs. `execvp` may put a pointer there for each argument.
const STACK_BYTES: usize = 8 << 20;

/// The first order comes along with the fork.
pub(super) fn fork(socket: &OwnedFd, order: &[OwnedFd]) -> io::Result<Child> {
    // Each is at the number that it is to have. The second only holds a place for the signals.
    let mut handles: Vec<_> = [socket, socket]
        .into_iter()
        .chain(order)
        .map(AsRawFd::as_raw_fd)
        .collect();
    let settle_and_serve = move || {
        // With no terminal of its own, a command cannot reach the operator's.
        rustix::process::setsid()?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the mapping's place. This process uses no other handle again, and never returns
        // to the code that owns them. `_exit` skips the daemon's exit handlers, which is what a fork must do.
        unsafe {
            let stack = rustix::mm::mmap_anonymous(
                std::ptr::null_mut(),
                STACK_BYTES,
                access,
                MapFlags::PRIVATE,
            )?;
            handles[SIGNALS as usize] = libc::signalfd(-1, &block_signals(true), 0);
            keep_only(&mut handles)?;
            let first = Order::in_handles(handles.len() as RawFd - 1);
            serve(
                first,
                BorrowedFd::borrow_raw(SOCKET),
                stack.byte_add(STACK_BYTES),
            );
            libc::_exit(0)
        }
    };
    // The program is never reached. Going through `Command` has the runtime reap the process.
    let mut command = Command::new("/");
    // SAFETY: as the module's comment says, the closure is async-signal-safe.
    unsafe { command.current_dir("/").pre_exec(settle_and_serve) };
    command.spawn()
}

/// Numbers these handles from zero, and closes all others. If it fails, it has closed none.
unsafe fn keep_only(handles: &mut [RawFd]) -> io::Result<()> {
    let count = handles.len() as RawFd;
    // SAFETY: the caller gives up all other handles.
    unsafe {
        // First out of the way, since one may have the number that another is to get.
        for handle in handles.iter_mut() {
            *handle = libc::fcntl(*handle, libc::F_DUPFD, count);
            checked((*handle).into())?;
        }
        handles
            .iter()
            .zip(0..)
            .for_each(|(handle, number)| _ = libc::dup3(*handle, number, libc::O_CLOEXEC));
        if libc::syscall(libc::SYS_close_range, count, u32::MAX, 0) != 0 {
            let highest = rustix::process::getrlimit(Resource::Nofile)
                .current
                .unwrap_or(1 << 20);
            (count..highest as RawFd).for_each(|handle| _ = libc::close(handle));
        }
    }
    Ok(())
}

fn serve(mut next: Option<Order>, socket: BorrowedFd<'_>, stack_top: *mut c_void) {
    let answer = |number: i32| _ = rustix::net::send(socket, &[number as u8], SendFlags::NOSIGNAL);
    while let Some(order) = next {
        let command = match start(order, stack_top) {
            Ok(command) => command,
            Err(errno) => return answer(errno),
        };
        answer(0);
        let code = wait_for_end(command);
        let _ = rustix::process::kill_process_group(command, Signal::KILL);
        // Each death hands this process the next generation.
        while kill_children() && rustix::process::wait(WaitOptions::empty()).is_ok() {
            while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
        }
        answer(code);
        next = Order::receive(socket);
    }
    answer(libc::EIO);
}

/// As with `vfork`, the child borrows this process's memory until it execs, so nothing is copied. Fails with `errno`.
fn start(order: Order, stack_top: *mut c_void) -> Result<Pid, i32> {
    struct Attempt {
        order: Order,
        errno: Option<i32>,
    }
    extern "C" fn child(attempt: *mut c_void) -> libc::c_int {
        // SAFETY: the parent stands still until this process has exec'd or ended.
        let attempt = unsafe { &mut *attempt.cast::<Attempt>() };
        block_signals(false);
        let Err(error) = attempt.order.carry_out();
        attempt.errno = Some(error.raw_os_error().unwrap_or(libc::EINVAL));
        127
    }
    let (mut attempt, flags) = (
        Attempt { order, errno: None },
        libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD,
    );
    // SAFETY: nothing else uses that stack, and `attempt` outlives the child's use of it.
    let command = unsafe { libc::clone(child, stack_top, flags, (&raw mut attempt).cast()) };
    let failed_clone = || {
        io::Error::last_os_error()
            .raw_os_error()
            .unwrap_or(libc::EINVAL)
    };
    let command = Pid::from_raw(command.max(0)).ok_or_else(failed_clone)?;
    attempt.errno.map_or(Ok(command), |errno| {
        let _ = rustix::process::waitpid(Some(command), WaitOptions::empty());
        Err(errno)
    })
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

/// Gives the exit code as a shell would.
fn wait_for_end(command: Pid) -> libc::c_int {
    const KILLED: libc::c_int = 128 + libc::SIGKILL;
    loop {
        while let Ok(Some((child, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if child == command {
                return status
                    .exit_status()
                    .or(status.terminating_signal().map(|signal| 128 + signal))
                    .unwrap_or(KILLED);
            }
        }
        let mut watched = [SOCKET, SIGNALS].map(|fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        });
        let mut signal = [0u8; size_of::<libc::signalfd_siginfo>()];
        // SAFETY: both buffers are as long as the calls are told.
        unsafe {
            if libc::poll(watched.as_mut_ptr(), 2, -1) > 0 && watched[0].revents != 0 {
                return KILLED;
            }
            if watched[1].revents != 0 {
                libc::read(SIGNALS, signal.as_mut_ptr().cast(), signal.len());
            }
        }
    }
}

/// Says whether there were any. A child's number cannot be reused until it is waited for here.
fn kill_children() -> bool {
    let mut list = [0; 4096];
    let file = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
    let length = file
        .and_then(|file| rustix::io::read(file, &mut list))
        .unwrap_or_default();
    // A number that the buffer cut short has no space after it, and waits for the next round.
    let numbers = list[..length]
        .split_inclusive(|byte| *byte == b' ')
        .filter_map(|number| number.strip_suffix(b" "));
    for child in
        numbers.filter_map(|number| Pid::from_raw(str::from_utf8(number).ok()?.parse().ok()?))
    {
        let _ = rustix::process::kill_process(child, Signal::KILL);
    }
    length > 0
}
