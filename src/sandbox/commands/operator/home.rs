//! Putting a file in a token's home, where a command may have left anything, links included.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::contract::random_id;
use crate::sandbox::files::open_beneath;

/// A copy has this time, in seconds since 1970, until a command changes it.
const COPY_MTIME: u32 = 1;

/// With no text, an earlier copy is removed.
pub(super) fn put(home: &Path, path: &Path, text: Option<&str>) -> io::Result<()> {
    let name = path.file_name().ok_or(Errno::INVAL)?;
    let mut folder = OwnedFd::from(File::open(home)?);
    for step in path.parent().into_iter().flatten() {
        if text.is_some() {
            // If the folder is still missing after this, opening it fails.
            let _ = rustix::fs::mkdirat(&folder, step, Mode::RWXU);
        }
        let flags = OFlags::PATH | OFlags::DIRECTORY;
        folder = match open_beneath(folder.as_fd(), step.as_ref(), flags) {
            Err(Errno::NOENT) => return Ok(()),
            inner => inner?,
        };
    }
    let present = rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).ok();
    let is_commands_own = present.is_some_and(|file| file.st_mtime != i64::from(COPY_MTIME));
    if is_commands_own {
        return Ok(());
    }
    let Some(text) = text else {
        return Ok(rustix::fs::unlinkat(&folder, name, AtFlags::empty())?);
    };
    let draft = random_id(".copy");
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::RUSR | Mode::WUSR;
    let mut file = File::from(rustix::fs::openat(&folder, &draft, flags, mode)?);
    file.write_all(text.as_bytes())?;
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(COPY_MTIME.into()))?;
    Ok(rustix::fs::renameat(&folder, &draft, &folder, name)?)
}
