//! Small files that the kernel has in memory. Reading one takes less time than handing the work to
//! another thread, and the flags used here make the kernel refuse instead of wait, so this is fit
//! for the async threads.

use std::io::IoSliceMut;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::ReadWriteFlags;

use super::inspect::READ_FILE;
use super::{Kind, OpenFile, Root};

const MAX_BYTES: u64 = 32 * 1024;

impl Root {
    fn open_cached(&self, path: &Path, flags: OFlags) -> Option<OwnedFd> {
        if !self.is_local {
            return None;
        }
        let resolve = ResolveFlags::BENEATH
            | ResolveFlags::NO_SYMLINKS
            | ResolveFlags::NO_XDEV
            | ResolveFlags::CACHED;
        let flags = flags | OFlags::CLOEXEC;
        rustix::fs::openat2(&self.handle, path, flags, Mode::empty(), resolve).ok()
    }

    /// Whether a regular file is there, with no link on the way. `false` also when that is not
    /// known at once.
    pub(super) fn is_cached_file(&self, path: &Path) -> bool {
        let stat = self
            .open_cached(path, OFlags::PATH | OFlags::NOFOLLOW)
            .and_then(|handle| rustix::fs::fstat(handle).ok());
        stat.is_some_and(|stat| Kind::from_raw_mode(stat.st_mode) == Kind::RegularFile)
    }

    /// The file with all of its bytes, or `None` if that is not to be had at once.
    pub(crate) fn read_cached(&self, path: &Path) -> Option<(OpenFile, Vec<u8>)> {
        let open = OpenFile::checked(self.open_cached(path, READ_FILE)?).ok()?;
        if open.stamp.size() > MAX_BYTES {
            return None;
        }
        let mut bytes = vec![0; open.stamp.size() as usize];
        let buffers = &mut [IoSliceMut::new(&mut bytes)];
        let length = rustix::io::preadv2(&open.file, buffers, 0, ReadWriteFlags::NOWAIT).ok()?;
        (length == bytes.len()).then_some((open, bytes))
    }
}
