//! From a system call's number and arguments to what it would do.

use std::path::Path;

use libc::{AT_FDCWD, c_int};
use rustix::io::Errno;

use super::filter::{SYS_FCHMODAT2, SYS_RENAMEAT};
use super::resolve::Resolver;
use super::{Caller, Operation, Target};
use crate::sandbox::files::LastLink::{self, Follow, Keep};

const HERE: u64 = AT_FDCWD as u64;

pub(super) fn decode(caller: &Caller, resolver: &Resolver<'_>) -> Result<Option<Operation>, Errno> {
    let at = |folder: u64, address: u64, last_link: LastLink| {
        resolver.resolve(folder as c_int, &caller.read_path(address)?, last_link)
    };
    let open_file = |fd: u64| resolver.resolve(fd as c_int, "".as_ref(), Follow);
    let (number, arguments) = as_modern_call(caller);
    let has = |argument: usize, flag: c_int| arguments[argument] as c_int & flag != 0;
    let [first, second, third, fourth, ..] = arguments;
    let operation = match number {
        libc::SYS_openat => return open(third as c_int, |last_link| at(first, second, last_link)),
        libc::SYS_openat2 => return open_with_options(caller, resolver),
        libc::SYS_truncate => Operation::Truncate(at(HERE, first, Follow)?),
        libc::SYS_ftruncate => Operation::Truncate(open_file(first)?),
        libc::SYS_fchmod => Operation::SetMode(open_file(first)?),
        libc::SYS_fchmodat => Operation::SetMode(at(first, second, Follow)?),
        // `cp -a` sets a folder's mode in this way.
        libc::SYS_setxattr if caller.read_path(second)? == Path::new("system.posix_acl_access") => {
            Operation::SetMode(at(HERE, first, Follow)?)
        }
        SYS_FCHMODAT2 => {
            let last_link = if has(3, libc::AT_SYMLINK_NOFOLLOW) {
                Keep
            } else {
                Follow
            };
            Operation::SetMode(at(first, second, last_link)?)
        }
        libc::SYS_unlinkat => Operation::Remove {
            target: at(first, second, Keep)?,
            is_folder: has(2, libc::AT_REMOVEDIR),
        },
        libc::SYS_mkdirat => Operation::MakeFolder(at(first, second, Keep)?),
        libc::SYS_mknodat => Operation::MakeNode(at(first, second, Keep)?),
        libc::SYS_symlinkat => Operation::MakeNode(at(second, third, Keep)?),
        libc::SYS_linkat => {
            let last_link = if has(4, libc::AT_SYMLINK_FOLLOW) {
                Follow
            } else {
                Keep
            };
            Operation::Link {
                from: at(first, second, last_link)?,
                to: at(third, fourth, Keep)?,
            }
        }
        SYS_RENAMEAT | libc::SYS_renameat2 => {
            let has_flag = |flag: u32| number == libc::SYS_renameat2 && has(4, flag.cast_signed());
            Operation::Rename {
                from: at(first, second, Keep)?,
                to: at(third, fourth, Keep)?,
                swaps: has_flag(libc::RENAME_EXCHANGE),
                replaces: !has_flag(libc::RENAME_NOREPLACE),
            }
        }
        _ => return Ok(None),
    };
    Ok(Some(operation))
}

/// The old calls, as the `at` calls that do the same.
#[cfg(target_arch = "x86_64")]
fn as_modern_call(caller: &Caller) -> (libc::c_long, [u64; 6]) {
    const CREATE: u64 = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64;
    const FOLDER: u64 = libc::AT_REMOVEDIR as u64;
    let [first, second, ..] = caller.arguments;
    match caller.number {
        libc::SYS_open => (libc::SYS_openat, [HERE, first, second, 0, 0, 0]),
        libc::SYS_creat => (libc::SYS_openat, [HERE, first, CREATE, 0, 0, 0]),
        libc::SYS_chmod => (libc::SYS_fchmodat, [HERE, first, 0, 0, 0, 0]),
        libc::SYS_unlink => (libc::SYS_unlinkat, [HERE, first, 0, 0, 0, 0]),
        libc::SYS_rmdir => (libc::SYS_unlinkat, [HERE, first, FOLDER, 0, 0, 0]),
        libc::SYS_mkdir => (libc::SYS_mkdirat, [HERE, first, 0, 0, 0, 0]),
        libc::SYS_mknod => (libc::SYS_mknodat, [HERE, first, 0, 0, 0, 0]),
        libc::SYS_symlink => (libc::SYS_symlinkat, [first, HERE, second, 0, 0, 0]),
        libc::SYS_link => (libc::SYS_linkat, [HERE, first, HERE, second, 0, 0]),
        libc::SYS_rename => (SYS_RENAMEAT, [HERE, first, HERE, second, 0, 0]),
        number => (number, caller.arguments),
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn as_modern_call(caller: &Caller) -> (libc::c_long, [u64; 6]) {
    (caller.number, caller.arguments)
}

fn open(
    flags: c_int,
    resolve: impl FnOnce(LastLink) -> Result<Target, Errno>,
) -> Result<Option<Operation>, Errno> {
    let has = |flag: c_int| flags & flag != 0;
    let is_for_writing = has(libc::O_ACCMODE);
    let creates = has(libc::O_CREAT);
    // `O_TMPFILE` includes `O_DIRECTORY`. Its file has no name until a link gives it one.
    if has(libc::O_PATH | libc::O_DIRECTORY) || !(is_for_writing || creates || has(libc::O_TRUNC)) {
        return Ok(None);
    }
    let is_exclusive = creates && has(libc::O_EXCL);
    let last_link = if is_exclusive || has(libc::O_NOFOLLOW) {
        Keep
    } else {
        Follow
    };
    let is_write_only = flags & libc::O_ACCMODE == libc::O_WRONLY;
    Ok(Some(Operation::Open {
        target: resolve(last_link)?,
        creates,
        is_exclusive,
        only_appends: is_write_only && has(libc::O_APPEND) && !has(libc::O_TRUNC),
        is_for_writing,
    }))
}

/// `openat2` has its flags in the caller's memory.
fn open_with_options(caller: &Caller, resolver: &Resolver<'_>) -> Result<Option<Operation>, Errno> {
    let [folder, path, how, ..] = caller.arguments;
    let mut fields = [[0; size_of::<u64>()]; 3];
    caller.read(how, fields.as_flattened_mut())?;
    let [flags, _mode, rules] = fields.map(u64::from_ne_bytes);
    open(flags as c_int, |last_link| {
        let path = caller.read_path(path)?;
        if rules & libc::RESOLVE_IN_ROOT == 0 {
            resolver.resolve(folder as c_int, &path, last_link)
        } else {
            resolver.resolve_in_root(folder as c_int, &path, last_link)
        }
    })
}
