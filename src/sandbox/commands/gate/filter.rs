//! The system calls that the gate holds. Reads pass untouched, and so do `close` and `fork`, which
//! programs do not expect to fail.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};
use serde::{Deserialize, Serialize};

/// The libc crate lacks this number on some processors, though it is the same on all.
pub(super) const SYS_FCHMODAT2: libc::c_long = 452;

/// An open is held if it has one of these.
const WRITE_FLAGS: [libc::c_int; 4] = [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC];

/// Each with the place of its flags among its arguments.
const OPENS: &[(libc::c_long, u8)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// A filter cannot see the flags of `openat2`. The sandbox's own filter keeps `io_uring` out.
const ALWAYS: &[libc::c_long] = &[
    SYS_FCHMODAT2,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_ftruncate,
    libc::SYS_linkat,
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_openat2,
    libc::SYS_renameat2,
    libc::SYS_setxattr,
    libc::SYS_symlinkat,
    libc::SYS_truncate,
    libc::SYS_unlinkat,
    #[cfg(not(target_arch = "riscv64"))]
    SYS_RENAMEAT,
];

#[cfg(target_arch = "x86_64")]
pub(super) const SYS_RENAMEAT: libc::c_long = libc::SYS_renameat;
#[cfg(not(target_arch = "x86_64"))]
pub(super) const SYS_RENAMEAT: libc::c_long = 38;

#[cfg(target_arch = "x86_64")]
const OLD: &[libc::c_long] = &[
    libc::SYS_chmod,
    libc::SYS_creat,
    libc::SYS_link,
    libc::SYS_mkdir,
    libc::SYS_mknod,
    libc::SYS_rename,
    libc::SYS_rmdir,
    libc::SYS_symlink,
    libc::SYS_unlink,
];
#[cfg(not(target_arch = "x86_64"))]
const OLD: &[libc::c_long] = &[];

/// The calls that a gate holds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::sandbox::commands) struct Held {
    pub writes: bool,
    pub tcp_sockets: bool,
}

type Rules = BTreeMap<libc::c_long, Vec<SeccompRule>>;

fn hold_tcp_sockets(held: &mut Rules) -> Result<(), BackendError> {
    for family in [libc::AF_INET, libc::AF_INET6] {
        let family = family.unsigned_abs().into();
        let condition =
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, family)?;
        held.entry(libc::SYS_socket)
            .or_default()
            .push(SeccompRule::new(vec![condition])?);
    }
    Ok(())
}

fn hold_writes(held: &mut Rules) -> Result<(), BackendError> {
    for call in ALWAYS.iter().chain(OLD) {
        held.insert(*call, Vec::new());
    }
    for (call, argument) in OPENS {
        let mut rules = Vec::new();
        for flag in WRITE_FLAGS.map(|flag| u64::from(flag.unsigned_abs())) {
            let is_set = SeccompCmpOp::MaskedEq(flag);
            let condition =
                SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, is_set, flag)?;
            rules.push(SeccompRule::new(vec![condition])?);
        }
        held.insert(*call, rules);
    }
    Ok(())
}

fn compile(wanted: Held) -> Result<BpfProgram, BackendError> {
    let mut held = Rules::new();
    if wanted.writes {
        hold_writes(&mut held)?;
    }
    if wanted.tcp_sockets {
        hold_tcp_sockets(&mut held)?;
    }
    // The crate has no action for a listener, so a trap stands in for it until it is compiled.
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(
        held,
        SeccompAction::Allow,
        SeccompAction::Trap,
        architecture,
    )?;
    let mut program = BpfProgram::try_from(filter)?;
    for step in &mut program {
        if u32::from(step.code) == libc::BPF_RET && step.k == libc::SECCOMP_RET_TRAP {
            step.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    Ok(program)
}

/// Puts this process, and all that it starts, behind the gate. Gives the listener.
pub(in crate::sandbox::commands) fn install(held: Held) -> io::Result<OwnedFd> {
    let mut program = compile(held).map_err(io::Error::other)?;
    let program = libc::sock_fprog {
        len: program.len().try_into().map_err(io::Error::other)?,
        filter: program.as_mut_ptr().cast(),
    };
    rustix::thread::set_no_new_privs(true)?;
    let install_with = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: the program outlives the call, and the new descriptor has no other owner.
        unsafe {
            match libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) {
                ..0 => Err(io::Error::last_os_error()),
                listener => Ok(OwnedFd::from_raw_fd(listener as RawFd)),
            }
        }
    };
    // From Linux 5.19, a signal does not interrupt a call that has been received.
    // An older kernel refuses the flag.
    install_with(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install_with(0))
}
