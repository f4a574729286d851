//! A file that is written under a temporary name, and gets its own only once it is on the disk.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, XattrFlags};
use rustix::io::Errno;

use super::apply::{Conditions, Target, rename_to_free_name, set_attributes, set_modified};
use super::inspect::READ_FILE;
use super::temporary::{remove_temporary, temporary_name};
use super::{Root, Stamp};
use crate::contract::{Attributes, stream};

/// What a draft is to become.
pub(crate) struct NewFile<'a> {
    pub path: &'a Path,
    /// Without them it gets what the system gives a new file.
    pub attributes: Option<Attributes>,
    /// A file stands at the path, and is to be replaced.
    pub replaces: bool,
}

/// A file under its temporary name. It is removed when dropped, unless it was published.
pub(crate) struct Draft<'a> {
    target: Target<'a>,
    temporary: String,
    file: File,
    replaces: bool,
    is_published: bool,
}

impl Root {
    /// `slot` is below `MAX_DRAFTS`, and tells the call's drafts apart. `fill` writes the contents.
    pub(crate) fn draft<'a>(
        &self,
        new: NewFile<'a>,
        conditions: Conditions,
        slot: usize,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Draft<'a>> {
        let target = self.target(new.path, conditions)?;
        let temporary = temporary_name(conditions.call, slot);
        // A file with a mode of its own stays private until it has that mode.
        let mode = match new.attributes {
            Some(_) => Mode::from_raw_mode(0o600),
            None => Mode::from_raw_mode(0o666),
        };
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&target.parent, &temporary, flags, mode)?;
        let mut draft = Draft {
            target,
            temporary,
            file: file.into(),
            replaces: new.replaces,
            is_published: false,
        };
        fill(&mut draft.file)?;
        if new.replaces {
            draft.copy_extended_attributes();
        }
        if let Some(attributes) = new.attributes {
            set_attributes(&draft.file, attributes)?;
        }
        if let Some(time) = conditions.modified {
            set_modified(&draft.target.parent, draft.temporary.as_ref(), time);
        }
        Ok(draft)
    }

    /// Makes `new` a further name of the file at `existing`, so no contents need to be written.
    pub(crate) fn add_hard_link(
        &self,
        existing: &Path,
        new: &NewFile<'_>,
        conditions: Conditions,
    ) -> Result<(), Errno> {
        let (folder, existing) = self.open_parent(existing)?;
        let target = self.target(new.path, conditions)?;
        let parent = &target.parent;
        let link =
            |name: &OsStr| rustix::fs::linkat(&folder, existing, parent, name, AtFlags::empty());
        if !new.replaces {
            return link(target.name);
        }
        let temporary = temporary_name(conditions.call, 0);
        link(temporary.as_ref())?;
        let renamed = target
            .check_unchanged()
            .and_then(|()| rustix::fs::renameat(parent, &temporary, parent, target.name));
        // A rename between two names of one file leaves both.
        remove_temporary(parent, &temporary);
        renamed
    }
}

impl Draft<'_> {
    pub(crate) fn start_writeback(&self) {
        stream::start_writeback(&self.file);
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }

    /// Gives the file its name. [`Draft::sync`] must come first.
    pub(crate) fn publish(mut self) -> io::Result<Stamp> {
        let Target { parent, name, .. } = &self.target;
        self.target.check_unchanged()?;
        if self.replaces {
            rustix::fs::renameat(parent, &self.temporary, parent, *name)?;
        } else {
            rename_to_free_name(parent, self.temporary.as_ref(), parent, name)?;
        }
        self.is_published = true;
        Ok(Stamp::of(rustix::fs::fstat(&self.file)?))
    }

    /// Keeps access lists, labels and tags, as far as the daemon's user may set them.
    fn copy_extended_attributes(&self) {
        const KERNEL_LIMIT: usize = 64 * 1024;
        let Ok(old) = rustix::fs::openat(
            &self.target.parent,
            self.target.name,
            READ_FILE | OFlags::CLOEXEC,
            Mode::empty(),
        ) else {
            return;
        };
        // An empty buffer asks only for the size. Most files have no attributes.
        if rustix::fs::flistxattr(&old, &mut [0; 0][..]) == Ok(0) {
            return;
        }
        let mut names = vec![0; KERNEL_LIMIT];
        let mut value = vec![0; KERNEL_LIMIT];
        let length = rustix::fs::flistxattr(&old, &mut names[..]).unwrap_or_default();
        // Capabilities belong to the old contents, and the kernel too drops them on a write.
        let kept = names[..length]
            .split(|byte| *byte == 0)
            .filter(|name| !name.is_empty() && *name != b"security.capability");
        for name in kept {
            if let Ok(length) = rustix::fs::fgetxattr(&old, name, &mut value[..]) {
                let _ =
                    rustix::fs::fsetxattr(&self.file, name, &value[..length], XattrFlags::empty());
            }
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.is_published {
            remove_temporary(&self.target.parent, &self.temporary);
        }
    }
}
