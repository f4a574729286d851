//! Mounting masks in a sandbox that bubblewrap has set up. It runs in a child of the helper, since
//! there is no way back out of a user namespace.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, Stat, StatVfsMountFlags, fstat};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags};
use rustix::thread::LinkNameSpaceType;

use super::namespaces;
use super::protocol::{self, IndexCopy, MaskRequest, Reply};
use crate::sandbox::commands::layout::{
    CLOSED_FILE, CLOSED_FOLDER, DISGUISES_FOLDER, EMPTY_FOLDER,
};
use crate::sandbox::files::{Stamp, open_beneath};

pub(super) fn mount_in_child(request: &MaskRequest, namespace: &OwnedFd, replies: &UnixStream) {
    let reply = |result| drop(protocol::send(replies, &Reply::of::<()>(&result), &[]));
    // SAFETY: the helper has one thread, so its fork is a process like any other.
    match unsafe { libc::fork() } {
        ..0 => reply(Err(io::Error::last_os_error())),
        0 => {
            let entered = namespaces::enter(namespace, LinkNameSpaceType::Mount);
            reply(entered.and_then(|()| Ok(mount(request)?)));
            // SAFETY: it ends the process, and leaves the helper's state alone.
            unsafe { libc::_exit(0) }
        }
        _ => {}
    }
}

/// The masks that serve every path that has no disguise.
struct UsualMasks {
    file: OwnedFd,
    folder: OwnedFd,
}

fn mount(request: &MaskRequest) -> Result<(), Errno> {
    let base = open(request.base.as_ref())?;
    let usual = UsualMasks {
        file: open_in_etc(CLOSED_FILE)?,
        folder: open_in_etc(CLOSED_FOLDER)?,
    };
    if !request.pinned.is_empty() {
        pin_folders(&base, &request.pinned, &usual.folder)?;
    }
    for path in &request.read_only {
        unless_gone(make_read_only(&base, path.as_ref()))?;
    }
    let disguises: HashMap<_, _> = request.disguised.iter().cloned().collect();
    for path in &request.hidden {
        let disguise = disguises.get(path).map(String::as_str);
        hide(&base, path, disguise, &usual)?;
    }
    for index in &request.indexes {
        cover_index(&base, index)?;
    }
    Ok(())
}

/// A mount point cannot be renamed, even one that is out of sight. These are made in a second view
/// of the workspace, so that files can still be renamed into and out of the folders.
fn pin_folders(base: &OwnedFd, folders: &[OsString], mask: &OwnedFd) -> Result<(), Errno> {
    let view = bind(
        base,
        &open_in_etc(EMPTY_FOLDER)?,
        OpenTreeFlags::AT_RECURSIVE,
    )?;
    for folder in folders.iter().rev() {
        if let Some(target) = find(&view, folder, OFlags::DIRECTORY)? {
            unless_gone(bind(mask, &target, OpenTreeFlags::empty()))?;
        }
    }
    bind(mask, &view, OpenTreeFlags::empty())?;
    Ok(())
}

/// `disguise` names the path's own mask, if it has one.
fn hide(
    base: &OwnedFd,
    path: &OsStr,
    disguise: Option<&str>,
    usual: &UsualMasks,
) -> Result<(), Errno> {
    let Some(target) = find(base, path, OFlags::empty())? else {
        return Ok(());
    };
    let found = fstat(&target)?;
    let is_folder = |file: &Stat| FileType::from_raw_mode(file.st_mode).is_dir();
    let fits = |mask: &OwnedFd| fstat(mask).is_ok_and(|mask| is_folder(&mask) == is_folder(&found));
    let own = disguise
        .and_then(|name| open_disguise(name).ok())
        .filter(fits);
    let mask = match &own {
        Some(own) => own,
        None if is_folder(&found) => &usual.folder,
        None => &usual.file,
    };
    let wanted = fstat(mask)?;
    let is_mounted = wanted.st_dev == found.st_dev && wanted.st_ino == found.st_ino;
    if !is_mounted {
        unless_gone(bind(mask, &target, OpenTreeFlags::empty()))?;
    }
    Ok(())
}

fn cover_index(base: &OwnedFd, index: &IndexCopy) -> Result<(), Errno> {
    let Some(target) = find(base, &index.path, OFlags::empty())? else {
        return Ok(());
    };
    if index.original.is_untouched(&Stamp::of(fstat(&target)?)) {
        let copy = open_disguise(&index.name)?;
        unless_gone(bind(&copy, &target, OpenTreeFlags::empty()))?;
    }
    Ok(())
}

fn open(path: &Path) -> Result<OwnedFd, Errno> {
    rustix::fs::open(path, OFlags::PATH, Mode::empty())
}

fn open_in_etc(name: &str) -> Result<OwnedFd, Errno> {
    open(&Path::new("/etc").join(name))
}

fn open_disguise(name: &str) -> Result<OwnedFd, Errno> {
    open_in_etc(&format!("{DISGUISES_FOLDER}/{name}"))
}

/// A link at the end of `path` is not followed.
fn find(folder: &OwnedFd, path: &OsStr, flags: OFlags) -> Result<Option<OwnedFd>, Errno> {
    let flags = flags | OFlags::PATH | OFlags::NOFOLLOW;
    unless_gone(open_beneath(folder.as_fd(), path.as_ref(), flags))
}

/// The person may have removed a path since it was listed. Or a mask above it hides it already.
fn unless_gone<T>(result: Result<T, Errno>) -> Result<Option<T>, Errno> {
    match result {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        result => result.map(Some),
    }
}

/// Gives the new mount. It has the flags of the one that `source` is on.
fn bind(source: &OwnedFd, target: &OwnedFd, flags: OpenTreeFlags) -> Result<OwnedFd, Errno> {
    let flags = flags | OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_EMPTY_PATH;
    let mount = rustix::mount::open_tree(source, "", flags)?;
    let by_fds = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    rustix::mount::move_mount(&mount, "", target, "", by_fds)?;
    Ok(mount)
}

fn make_read_only(base: &OwnedFd, path: &Path) -> Result<(), Errno> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let parent = open_beneath(base.as_fd(), parent, OFlags::PATH | OFlags::DIRECTORY)?;
    let target = open_beneath(
        parent.as_fd(),
        name.as_ref(),
        OFlags::PATH | OFlags::NOFOLLOW,
    )?;
    let present = rustix::fs::fstatvfs(&target)?.f_flag;
    if present.contains(StatVfsMountFlags::RDONLY) {
        return Ok(());
    }
    bind(&target, &target, OpenTreeFlags::AT_RECURSIVE)?;
    // A link has no contents to change, and as a mount point it cannot be replaced.
    if FileType::from_raw_mode(fstat(&target)?.st_mode).is_symlink() {
        return Ok(());
    }
    let mut flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    flags.set(
        MountFlags::NOEXEC,
        present.contains(StatVfsMountFlags::NOEXEC),
    );
    rustix::process::fchdir(&parent)?;
    rustix::mount::mount_remount(name, flags, "")
}
