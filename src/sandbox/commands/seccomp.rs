//! The system calls that a command may not make, and the few that a parser may.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use crate::contract::NetworkAccess;

/// Calls that no development tool needs, and that reach beyond the sandbox or deep into the kernel.
const NEVER: &[libc::c_long] = &[
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_chroot,
    libc::SYS_delete_module,
    libc::SYS_finit_module,
    libc::SYS_fsmount,
    libc::SYS_fsopen,
    libc::SYS_init_module,
    libc::SYS_kexec_load,
    libc::SYS_keyctl,
    libc::SYS_mount,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_by_handle_at,
    libc::SYS_open_tree,
    libc::SYS_perf_event_open,
    libc::SYS_pivot_root,
    libc::SYS_request_key,
    libc::SYS_setns,
    libc::SYS_syslog,
    libc::SYS_umount2,
    libc::SYS_userfaultfd,
];

/// Without an IPC namespace these reach other programs.
const SHARED_IPC: &[libc::c_long] = &[
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
];

/// Landlock has no rights for these.
const ATTRIBUTES: &[libc::c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_fremovexattr,
    libc::SYS_fsetxattr,
    libc::SYS_lremovexattr,
    libc::SYS_lsetxattr,
    libc::SYS_removexattr,
    libc::SYS_setxattr,
    libc::SYS_utimensat,
    452, // fchmodat2
    463, // setxattrat
    466, // removexattrat
];

#[cfg(target_arch = "x86_64")]
const OLD_ATTRIBUTES: &[libc::c_long] = &[
    libc::SYS_chmod,
    libc::SYS_chown,
    libc::SYS_futimesat,
    libc::SYS_lchown,
    libc::SYS_utime,
    libc::SYS_utimes,
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_ATTRIBUTES: &[libc::c_long] = &[];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Restrictions {
    /// There are no namespaces, so IPC leads to the machine's other programs.
    pub shares_machine: bool,
    /// Unix sockets are allowed, since something else keeps them from the machine's other programs.
    pub unix_sockets: bool,
    /// With `Hosts`, Landlock says where TCP may connect, and the filter closes the ways round
    /// that.
    pub network: NetworkAccess,
    pub changes_attributes: bool,
}

impl Restrictions {
    pub(super) const IN_NAMESPACES: Self = Self {
        shares_machine: false,
        unix_sockets: true,
        network: NetworkAccess::Full,
        changes_attributes: true,
    };
}

/// Calls of another architecture, such as 32-bit x86, kill the process.
pub(super) fn filter(restrictions: Restrictions) -> io::Result<BpfProgram> {
    let compile = || {
        let refusal = SeccompAction::Errno(libc::EPERM.unsigned_abs());
        BpfProgram::try_from(SeccompFilter::new(
            refused(restrictions)?,
            SeccompAction::Allow,
            refusal,
            std::env::consts::ARCH.try_into()?,
        )?)
    };
    Ok([prologue(), compile().map_err(io::Error::other)?].concat())
}

/// Any other call seems not to exist, so a library that wants threads or files goes on without.
pub(super) fn parser_filter(
    input: BorrowedFd<'_>,
    outputs: [BorrowedFd<'_>; 2],
) -> io::Result<BpfProgram> {
    const HARMLESS: &[libc::c_long] = &[
        libc::SYS_brk,
        libc::SYS_clock_gettime,
        libc::SYS_exit_group,
        libc::SYS_futex,
        libc::SYS_getpid,
        libc::SYS_getrandom,
        libc::SYS_gettid,
        libc::SYS_madvise,
        libc::SYS_mprotect,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_rt_sigaction,
        libc::SYS_rt_sigprocmask,
        libc::SYS_sched_yield,
    ];
    let compile = || {
        let on = |fds: &[BorrowedFd<'_>]| -> Result<Vec<_>, _> {
            fds.iter()
                .map(|fd| when(&[(0, Eq, fd.as_raw_fd())]))
                .collect()
        };
        // The cap on memory counts neither shared mappings nor those that grow like a stack.
        let kind = libc::MAP_SHARED | libc::MAP_GROWSDOWN | libc::MAP_ANONYMOUS;
        let private_memory =
            when(&[(3, MaskedEq(kind.unsigned_abs().into()), libc::MAP_ANONYMOUS)])?;
        let itself = when(&[(0, Eq, rustix::process::getpid().as_raw_pid())])?;
        let mut allowed = BTreeMap::from([
            (libc::SYS_read, on(&[input])?),
            (libc::SYS_write, on(&outputs)?),
            (libc::SYS_lseek, on(&[input, outputs[0]])?),
            (libc::SYS_mmap, vec![private_memory]),
            // An abort, in glibc and in musl.
            (libc::SYS_tgkill, vec![itself.clone()]),
            (libc::SYS_tkill, vec![itself]),
        ]);
        allowed.extend(HARMLESS.iter().map(|call| (*call, Vec::new())));
        BpfProgram::try_from(SeccompFilter::new(
            allowed,
            SeccompAction::Errno(libc::ENOSYS.unsigned_abs()),
            SeccompAction::Allow,
            std::env::consts::ARCH.try_into()?,
        )?)
    };
    compile().map_err(io::Error::other)
}

/// As bubblewrap takes it.
pub(super) fn to_file(filter: &[sock_filter]) -> io::Result<OwnedFd> {
    let mut bytes = Vec::new();
    for step in filter {
        bytes.extend(step.code.to_ne_bytes());
        bytes.extend([step.jt, step.jf]);
        bytes.extend(step.k.to_ne_bytes());
    }
    let mut file = File::from(memfd_create("seccomp", MemfdFlags::CLOEXEC)?);
    file.write_all(&bytes)?;
    file.rewind()?;
    Ok(file.into())
}

/// For each call, the rules by which it is refused. With none, it always is.
type Refusals = BTreeMap<i64, Vec<SeccompRule>>;

/// The bits of a socket's type that are no flags.
const SOCKET_TYPE_MASK: u64 = 0xf;

/// A rule that holds when all its conditions do. Each is an argument's index, a comparison and a
/// value.
fn when(conditions: &[(u8, SeccompCmpOp, libc::c_int)]) -> Result<SeccompRule, BackendError> {
    let condition = |(argument, comparison, value): &(u8, SeccompCmpOp, libc::c_int)| {
        SeccompCondition::new(
            *argument,
            SeccompCmpArgLen::Dword,
            comparison.clone(),
            value.unsigned_abs().into(),
        )
    };
    SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)
}

fn refused(restrictions: Restrictions) -> Result<Refusals, BackendError> {
    let mut calls = Refusals::new();
    let mut refuse_always = |list: &[libc::c_long]| {
        calls.extend(list.iter().map(|call| (*call, Vec::new())));
    };
    refuse_always(NEVER);
    if restrictions.shares_machine {
        refuse_always(SHARED_IPC);
    }
    if !restrictions.changes_attributes {
        refuse_always(ATTRIBUTES);
        refuse_always(OLD_ATTRIBUTES);
    }

    // In a user namespace of its own a command would have capabilities again.
    let has_new_user = MaskedEq(libc::CLONE_NEWUSER.unsigned_abs().into());
    let new_user = || when(&[(0, has_new_user.clone(), libc::CLONE_NEWUSER)]);
    calls.insert(libc::SYS_clone, vec![new_user()?]);
    calls.insert(libc::SYS_unshare, vec![new_user()?]);
    calls.insert(
        libc::SYS_ioctl,
        vec![
            when(&[(1, Eq, libc::TIOCSTI as _)])?,
            when(&[(1, Eq, libc::TIOCLINUX as _)])?,
        ],
    );

    refuse_sockets(&mut calls, restrictions)?;
    if restrictions.network == NetworkAccess::Hosts {
        refuse_all_but_tcp_clients(&mut calls)?;
    }
    Ok(calls)
}

fn refuse_sockets(calls: &mut Refusals, restrictions: Restrictions) -> Result<(), BackendError> {
    // A unix socket leads to such things as the session bus and Docker, so even the network does
    // not include it.
    let mut allowed_families = Vec::new();
    if restrictions.unix_sockets {
        allowed_families.push(libc::AF_UNIX);
    }
    if restrictions.network != NetworkAccess::None {
        allowed_families.extend([libc::AF_INET, libc::AF_INET6]);
    }
    if restrictions.network == NetworkAccess::Full {
        allowed_families.push(libc::AF_NETLINK);
    }
    let is_other_family: Vec<_> = allowed_families
        .into_iter()
        .map(|family| (0, Ne, family))
        .collect();
    let rules = if is_other_family.is_empty() {
        // With no rule, the call is always refused.
        Vec::new()
    } else {
        vec![when(&is_other_family)?]
    };
    calls.insert(libc::SYS_socket, rules);
    if !restrictions.unix_sockets {
        // One of a pair of datagram sockets can send to any address.
        let of_type = |kind| when(&[(1, MaskedEq(SOCKET_TYPE_MASK), kind)]);
        calls.insert(
            libc::SYS_socketpair,
            vec![
                when(&[(0, Ne, libc::AF_UNIX)])?,
                of_type(libc::SOCK_DGRAM)?,
                of_type(libc::SOCK_RAW)?,
            ],
        );
    }
    Ok(())
}

/// Landlock's rules hold only for `bind` and `connect`, and only for plain TCP.
fn refuse_all_but_tcp_clients(calls: &mut Refusals) -> Result<(), BackendError> {
    let sockets = calls.entry(libc::SYS_socket).or_default();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let is_family = || (0, Eq, family);
        for kind in (0..=0xf).filter(|kind| *kind != libc::SOCK_STREAM) {
            sockets.push(when(&[is_family(), (1, MaskedEq(SOCKET_TYPE_MASK), kind)])?);
        }
        sockets.push(when(&[
            is_family(),
            (2, Ne, 0),
            (2, Ne, libc::IPPROTO_TCP),
        ])?);
    }
    // `listen` binds a socket that is not bound yet.
    calls.insert(libc::SYS_listen, Vec::new());
    // With this flag, sending connects.
    let has_fast_open = MaskedEq(libc::MSG_FASTOPEN.unsigned_abs().into());
    for (call, flags) in [
        (libc::SYS_sendto, 3),
        (libc::SYS_sendmsg, 2),
        (libc::SYS_sendmmsg, 3),
    ] {
        calls.insert(
            call,
            vec![when(&[(flags, has_fast_open.clone(), libc::MSG_FASTOPEN)])?],
        );
    }
    Ok(())
}

/// Answers "no such call" where the filter could not see what is asked: x32 numbers, `clone3` and
/// io_uring. Programs then fall back on the calls that it can judge.
fn prologue() -> BpfProgram {
    const X32_BIT: u32 = 0x4000_0000;
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE, X32_BIT, 2, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_clone3 as u32, 1, 0),
        step(
            libc::BPF_JMP | libc::BPF_JEQ,
            libc::SYS_io_uring_setup as u32,
            0,
            1,
        ),
        step(
            libc::BPF_RET,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS.unsigned_abs(),
            0,
            0,
        ),
    ]
}
