//! Starting a program in the helper, and confining it between the fork and the exec.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, LinkNameSpaceType};

use super::protocol::{self, Limits, Reply, Session, SpawnRequest};
use super::{namespaces, signals};
use crate::sandbox::commands::gate;
use crate::sandbox::commands::seccomp::{self, Restrictions};

/// A command's limit on file descriptors stays this far below the daemon's. See `protocol::send`.
const RESERVED_FDS: u64 = 1024;

pub(super) fn spawn(
    request: SpawnRequest,
    mut fds: Vec<OwnedFd>,
    replies: &UnixStream,
) -> io::Result<Pid> {
    let network = if request.joins_network {
        fds.pop()
    } else {
        None
    };
    let landlock = match request.restrictions {
        Some(restrictions) => fds.pop().map(|ruleset| (ruleset, restrictions)),
        None => None,
    };
    // The originals stay open until the fork. Together with the helper's own they fill the low
    // numbers, so nothing that is opened from here on has a number that the program is to get.
    let first_free = fds.len() as RawFd;
    let copies = fds
        .iter()
        .map(|fd| fcntl_dupfd_cloexec(fd, first_free))
        .collect::<Result<Vec<_>, _>>()?;

    let replies = replies.try_clone()?;

    let mut command = Command::new(&request.program);
    command
        .args(&request.arguments)
        .env_clear()
        .envs(request.variables)
        .current_dir(&request.folder);
    let prepare = move || {
        signals::reset();
        match request.session {
            Session::Helpers => rustix::process::setpgid(None, None)?,
            Session::Own => {
                rustix::process::setsid()?;
            }
            Session::OwnWithTerminal => {
                rustix::process::setsid()?;
                rustix::process::ioctl_tiocsctty(&copies[0])?;
            }
        }
        if let Some(namespace) = &network {
            namespaces::enter(namespace, LinkNameSpaceType::Network)?;
        }
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if let Some((ruleset, restrictions)) = &landlock {
            enter_landlock(ruleset, *restrictions)?;
        }
        if let Some(held) = request.gate {
            let listener = gate::filter::install(held)?;
            protocol::send(&replies, &Reply::Listener, &[listener.as_fd()])?;
        }
        if let Some(limits) = request.limits {
            set_limits(limits)?;
        }
        renumber(&copies)
    };
    // SAFETY: the helper has one thread, so its fork may allocate and lock like any process.
    unsafe { command.pre_exec(prepare) };
    Ok(Pid::from_child(&command.spawn()?))
}

/// Gives the program these file descriptors, from 0 on.
fn renumber(fds: &[OwnedFd]) -> io::Result<()> {
    for (fd, number) in fds.iter().zip(0..) {
        // SAFETY: the exec comes next, and nothing uses what had that number before.
        if unsafe { libc::dup2(fd.as_raw_fd(), number) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// Sets the hard limit too, so that it cannot be raised. It is never above the daemon's own.
pub(super) fn set_limit(resource: Resource, wanted: u64) -> io::Result<()> {
    let limit = Some(wanted.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
    let fixed = Rlimit {
        current: limit,
        maximum: limit,
    };
    Ok(setrlimit(resource, fixed)?)
}

fn set_limits(limits: Limits) -> io::Result<()> {
    set_limit(Resource::Core, 0)?;
    set_limit(Resource::Data, limits.memory)?;
    set_limit(Resource::Nproc, limits.threads)?;
    let fds = getrlimit(Resource::Nofile);
    if let Some(maximum) = fds.maximum.filter(|maximum| *maximum >= 2 * RESERVED_FDS) {
        let maximum = Some(maximum - RESERVED_FDS);
        let current = fds.current.min(maximum);
        setrlimit(Resource::Nofile, Rlimit { current, maximum })?;
    }
    Ok(())
}

fn enter_landlock(ruleset: &OwnedFd, restrictions: Restrictions) -> io::Result<()> {
    // Without new privileges, even root cannot get its capabilities back by exec.
    rustix::thread::set_no_new_privs(true)?;
    let none = CapabilitySets {
        effective: CapabilitySet::empty(),
        permitted: CapabilitySet::empty(),
        inheritable: CapabilitySet::empty(),
    };
    rustix::thread::set_capabilities(None, none)?;
    // SAFETY: the call touches no memory.
    if unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } < 0 {
        return Err(io::Error::last_os_error());
    }
    let filter = seccomp::filter(restrictions)?;
    seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())
}
