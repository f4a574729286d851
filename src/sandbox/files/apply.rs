//! Carrying out the steps of a change. Each one is atomic: a crash leaves the old state or the new.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, Gid, Mode, OFlags, RenameFlags, Uid, XattrFlags};
use rustix::io::Errno;

use super::deny::TEMPORARY_PREFIX;
use super::inspect::READ_FILE;
use super::{Root, Stamp};
use crate::contract::{Attributes, CallId, Node, Step};

/// Named after the call, so that the next start can find what a crash left.
fn temporary_name(call: CallId) -> String {
    format!("{TEMPORARY_PREFIX}{call}")
}

impl Root {
    /// `content` is that of a file that the step writes, whose stamp is returned. With `seen`, the step
    /// fails if another program has changed the file since.
    pub(crate) fn apply(
        &self,
        step: &Step,
        content: &[u8],
        seen: Option<Stamp>,
        call: CallId,
    ) -> io::Result<Option<Stamp>> {
        let (path, before, after) = match step {
            Step::Replace {
                path,
                before,
                after,
            } => (path, before, after),
            Step::Move { from, to, .. } => {
                let ((from_parent, from), (to_parent, to)) =
                    (self.open_parent(from)?, self.open_parent(to)?);
                rename_to_free_name(&from_parent, from, &to_parent, to)?;
                return Ok(None);
            }
        };
        let (parent, name) = self.open_parent(path)?;
        let target = Target { parent, name, seen };
        match after {
            Node::File { attributes, .. } => {
                return target
                    .write(content, *attributes, *before != Node::Absent, call)
                    .map(Some);
            }
            Node::Absent => target.remove(before.is_folder())?,
            Node::Folder(attributes) => target.make_folder(*attributes)?,
            Node::Link(link) => rustix::fs::symlinkat(link, &target.parent, name)?,
            Node::Special => return Err(Errno::NXIO.into()),
        }
        Ok(None)
    }

    /// Makes the names in a folder durable. A folder that a later step removed or moved is passed over.
    pub(crate) fn sync_folder(&self, folder: &Path) -> Result<(), Errno> {
        match self.open_folder(folder).and_then(rustix::fs::fsync) {
            // Some network file systems cannot sync a folder.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::INVAL) => Ok(()),
            result => result,
        }
    }

    /// Removes the half-written file that `call` may have left beside `path`.
    pub(crate) fn remove_leftover(&self, path: &Path, call: CallId) {
        if let Ok((parent, _)) = self.open_parent(path) {
            // Most often there is none.
            let _ = rustix::fs::unlinkat(parent, temporary_name(call), AtFlags::empty());
        }
    }
}

struct Target<'a> {
    parent: OwnedFd,
    name: &'a OsStr,
    seen: Option<Stamp>,
}

impl Target<'_> {
    fn check_unchanged(&self) -> Result<(), Errno> {
        let Some(seen) = self.seen else { return Ok(()) };
        let now = rustix::fs::statat(&self.parent, self.name, AtFlags::SYMLINK_NOFOLLOW);
        now.is_ok_and(|now| seen.is_same_file(&now))
            .then_some(())
            .ok_or(Errno::STALE)
    }

    fn remove(&self, is_folder: bool) -> Result<(), Errno> {
        if is_folder {
            return rustix::fs::unlinkat(&self.parent, self.name, AtFlags::REMOVEDIR);
        }
        self.check_unchanged()?;
        rustix::fs::unlinkat(&self.parent, self.name, AtFlags::empty())
    }

    fn make_folder(&self, attributes: Option<Attributes>) -> Result<(), Errno> {
        let mode = Mode::from_raw_mode(if attributes.is_some() { 0o700 } else { 0o777 });
        match (
            rustix::fs::mkdirat(&self.parent, self.name, mode),
            attributes,
        ) {
            // Calls that write different files may both need this folder.
            (Ok(()) | Err(Errno::EXIST), None) => Ok(()),
            (Err(errno), _) => Err(errno),
            (Ok(()), Some(attributes)) => {
                let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                set_attributes(
                    rustix::fs::openat(&self.parent, self.name, flags, Mode::empty())?,
                    attributes,
                )
            }
        }
    }

    fn write(
        &self,
        content: &[u8],
        attributes: Option<Attributes>,
        replaces: bool,
        call: CallId,
    ) -> io::Result<Stamp> {
        let temporary = temporary_name(call);
        // A file with a mode of its own stays private until it has that mode.
        let mode = Mode::from_raw_mode(if attributes.is_some() { 0o600 } else { 0o666 });
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&self.parent, &temporary, flags, mode)?);
        let mut fill_and_rename = || -> io::Result<()> {
            file.write_all(content)?;
            if replaces {
                self.copy_extended_attributes(&file);
            }
            attributes.map_or(Ok(()), |attributes| set_attributes(&file, attributes))?;
            file.sync_all()?;
            self.check_unchanged()?;
            Ok(match replaces {
                true => rustix::fs::renameat(&self.parent, &temporary, &self.parent, self.name),
                false => {
                    rename_to_free_name(&self.parent, temporary.as_ref(), &self.parent, self.name)
                }
            }?)
        };
        if let Err(error) = fill_and_rename() {
            let _ = rustix::fs::unlinkat(&self.parent, &temporary, AtFlags::empty());
            return Err(error);
        }
        Ok(Stamp::of(rustix::fs::fstat(&file)?))
    }

    /// Keeps access lists, labels and tags, as far as the daemon's user may set them.
    fn copy_extended_attributes(&self, new: &File) {
        const KERNEL_LIMIT: usize = 64 * 1024;
        let Ok(old) = rustix::fs::openat(
            &self.parent,
            self.name,
            READ_FILE | OFlags::CLOEXEC,
            Mode::empty(),
        ) else {
            return;
        };
        let (mut names, mut value) = (vec![0; KERNEL_LIMIT], vec![0; KERNEL_LIMIT]);
        let length = rustix::fs::flistxattr(&old, &mut names[..]).unwrap_or_default();
        // Capabilities belong to the old contents, and the kernel too drops them on a write.
        for name in names[..length]
            .split(|byte| *byte == 0)
            .filter(|name| !name.is_empty() && *name != b"security.capability")
        {
            if let Ok(length) = rustix::fs::fgetxattr(&old, name, &mut value[..]) {
                let _ = rustix::fs::fsetxattr(new, name, &value[..length], XattrFlags::empty());
            }
        }
    }
}

fn set_attributes(
    handle: impl AsFd,
    Attributes { mode, uid, gid }: Attributes,
) -> Result<(), Errno> {
    let (uid, gid) = (Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)));
    // Only root may give a file away. Others keep the group if they are in it.
    let _ =
        rustix::fs::fchown(&handle, uid, gid).or_else(|_| rustix::fs::fchown(&handle, None, gid));
    match rustix::fs::fchmod(&handle, Mode::from_raw_mode(mode)) {
        // File systems such as FAT have no modes to keep.
        Err(Errno::PERM | Errno::NOTSUP) => Ok(()),
        result => result,
    }
}

fn rename_to_free_name(
    from_parent: &OwnedFd,
    from: &OsStr,
    to_parent: &OwnedFd,
    to: &OsStr,
) -> Result<(), Errno> {
    match rustix::fs::renameat_with(from_parent, from, to_parent, to, RenameFlags::NOREPLACE) {
        // NFS and some FUSE file systems lack the flag.
        Err(Errno::INVAL) => match rustix::fs::statat(to_parent, to, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => rustix::fs::renameat(from_parent, from, to_parent, to),
            found => found.and(Err(Errno::EXIST)),
        },
        result => result,
    }
}
