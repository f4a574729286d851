//! Carrying out the steps of a change. Each one is atomic: a crash leaves the old state or the new.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, UTIME_OMIT, Uid};
use rustix::io::Errno;

use super::temporary::{MAX_DRAFTS, remove_temporary, temporary_name};
use super::{Root, Stamp};
use crate::contract::{Attributes, CallId, FileTime, Node, Step};

/// What carrying out a step needs to know besides the step.
#[derive(Clone, Copy)]
pub(crate) struct Conditions {
    pub call: CallId,
    /// The step fails if the file that it replaces is no longer this one.
    pub seen: Option<Stamp>,
    /// The time of a file or link that it makes, if that is not to be now.
    pub modified: Option<FileTime>,
}

impl Root {
    /// Carries out a step that writes no file. One that does goes through [`Root::draft`].
    pub(crate) fn apply(&self, step: &Step, conditions: Conditions) -> io::Result<()> {
        if let Some(mode) = step.new_mode_alone() {
            return Ok(self.set_mode(step.target(), mode)?);
        }
        let (path, before, after) = match step {
            Step::Replace {
                path,
                before,
                after,
            } => (path, before, after),
            Step::Move { from, to, .. } => {
                let (from_parent, from) = self.open_parent(from)?;
                let (to_parent, to) = self.open_parent(to)?;
                return Ok(rename_to_free_name(&from_parent, from, &to_parent, to)?);
            }
            Step::Unchanged { .. } => return Ok(()),
        };
        let target = self.target(path, conditions)?;
        match after {
            Node::Absent => target.remove(before.is_folder())?,
            Node::Folder(None) => target.make_folder()?,
            Node::Folder(Some(attributes)) => target.restore_folder(*attributes)?,
            Node::Link(link) => target.make_link(link)?,
            Node::File { .. } | Node::Special => return Err(Errno::NXIO.into()),
        }
        Ok(())
    }

    pub(super) fn target<'a>(
        &self,
        path: &'a Path,
        conditions: Conditions,
    ) -> Result<Target<'a>, Errno> {
        let (parent, name) = self.open_parent(path)?;
        Ok(Target {
            parent,
            name,
            conditions,
        })
    }

    /// Goes by way of `/proc`, so that it works on a file whose present mode forbids opening it.
    fn set_mode(&self, path: &Path, mode: u32) -> Result<(), Errno> {
        let handle = self.open_beneath(path, OFlags::PATH)?;
        let same_file = format!("/proc/self/fd/{}", handle.as_raw_fd());
        rustix::fs::chmod(same_file, Mode::from_raw_mode(mode))
    }

    pub(crate) fn set_modified(&self, path: &Path, time: FileTime) {
        if let Ok((parent, name)) = self.open_parent(path) {
            set_modified(&parent, name, time);
        }
    }

    /// Makes the names in a folder durable. A folder that a later step removed or moved is passed
    /// over.
    pub(crate) fn sync_folder(&self, folder: &Path) -> Result<(), Errno> {
        match self.open_folder(folder).and_then(rustix::fs::fsync) {
            // Some network file systems cannot sync a folder, and nobody can sync one that is
            // closed to them.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::INVAL | Errno::ACCESS) => {
                Ok(())
            }
            result => result,
        }
    }

    /// Removes the half-made files or folder that `call` may have left beside `path`.
    pub(crate) fn remove_leftover(&self, path: &Path, call: CallId) {
        if let Ok((parent, _)) = self.open_parent(path) {
            for slot in 0..MAX_DRAFTS {
                remove_temporary(&parent, &temporary_name(call, slot));
            }
        }
    }
}

/// The name on which a step acts, with a handle on the folder that holds it.
pub(super) struct Target<'a> {
    pub parent: OwnedFd,
    pub name: &'a OsStr,
    conditions: Conditions,
}

impl Target<'_> {
    pub(super) fn check_unchanged(&self) -> Result<(), Errno> {
        let Some(seen) = self.conditions.seen else {
            return Ok(());
        };
        match rustix::fs::statat(&self.parent, self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(now) if seen.is_same_file(&Stamp::of(now)) => Ok(()),
            _ => Err(Errno::STALE),
        }
    }

    fn remove(&self, is_folder: bool) -> Result<(), Errno> {
        if is_folder {
            return rustix::fs::unlinkat(&self.parent, self.name, AtFlags::REMOVEDIR);
        }
        self.check_unchanged()?;
        rustix::fs::unlinkat(&self.parent, self.name, AtFlags::empty())
    }

    fn make_folder(&self) -> Result<(), Errno> {
        match rustix::fs::mkdirat(&self.parent, self.name, Mode::from_raw_mode(0o777)) {
            // Calls that write different files may both need this folder.
            Err(Errno::EXIST) => Ok(()),
            result => result,
        }
    }

    /// The folder gets its name only once it has its mode.
    fn restore_folder(&self, attributes: Attributes) -> Result<(), Errno> {
        let temporary = temporary_name(self.conditions.call, 0);
        rustix::fs::mkdirat(&self.parent, &temporary, Mode::from_raw_mode(0o700))?;
        let finish = || {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let folder = rustix::fs::openat(&self.parent, &temporary, flags, Mode::empty())?;
            set_attributes(folder, attributes)?;
            rename_to_free_name(&self.parent, temporary.as_ref(), &self.parent, self.name)
        };
        finish().inspect_err(|_| remove_temporary(&self.parent, &temporary))
    }

    fn make_link(&self, target: &Path) -> Result<(), Errno> {
        rustix::fs::symlinkat(target, &self.parent, self.name)?;
        if let Some(time) = self.conditions.modified {
            set_modified(&self.parent, self.name, time);
        }
        Ok(())
    }
}

pub(super) fn set_modified(parent: &OwnedFd, name: &OsStr, time: FileTime) {
    let times = Timestamps {
        last_access: Timespec {
            tv_sec: 0,
            tv_nsec: UTIME_OMIT,
        },
        last_modification: Timespec {
            tv_sec: time.secs,
            tv_nsec: time.nanos.into(),
        },
    };
    // A file system that keeps no times must not stop the contents from coming back.
    let _ = rustix::fs::utimensat(parent, name, &times, AtFlags::SYMLINK_NOFOLLOW);
}

pub(super) fn set_attributes(
    handle: impl AsFd,
    Attributes { mode, uid, gid }: Attributes,
) -> Result<(), Errno> {
    let owner = Some(Uid::from_raw(uid));
    let group = Some(Gid::from_raw(gid));
    // Only root may give a file away. Others keep the group if they are in it.
    if rustix::fs::fchown(&handle, owner, group).is_err() {
        let _ = rustix::fs::fchown(&handle, None, group);
    }
    match rustix::fs::fchmod(&handle, Mode::from_raw_mode(mode)) {
        // File systems such as FAT have no modes to keep.
        Err(Errno::PERM | Errno::NOTSUP) => Ok(()),
        result => result,
    }
}

pub(super) fn rename_to_free_name(
    from_parent: &OwnedFd,
    from: &OsStr,
    to_parent: &OwnedFd,
    to: &OsStr,
) -> Result<(), Errno> {
    match rustix::fs::renameat_with(from_parent, from, to_parent, to, RenameFlags::NOREPLACE) {
        // NFS and some FUSE file systems lack the flag.
        Err(Errno::INVAL) => match rustix::fs::statat(to_parent, to, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => rustix::fs::renameat(from_parent, from, to_parent, to),
            Err(errno) => Err(errno),
            Ok(_) => Err(Errno::EXIST),
        },
        result => result,
    }
}
