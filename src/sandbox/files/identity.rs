//! Telling one folder from another across restarts, without writing to it.

use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::Root;

/// A fingerprint stays the same when the folder is renamed. The device is left out, since its
/// number can change at a reboot. A removed folder's inode is soon used again, so the time of birth
/// is added.
fn fingerprint(folder: &Path) -> Option<String> {
    let found = folder.metadata().ok()?;
    let inode = found.ino();
    if let Ok(born) = found.created()
        && let Ok(since_epoch) = born.duration_since(UNIX_EPOCH)
    {
        return Some(format!("{inode} born {}", since_epoch.as_nanos()));
    }
    let file_system = rustix::fs::statvfs(folder).ok()?.f_fsid;
    Some(format!("{inode} on {file_system}"))
}

/// Where a folder is now that was last seen at `path`: still there, or renamed in its place.
pub(crate) fn find_folder(path: &Path, wanted: &str) -> Option<PathBuf> {
    let is_wanted = |folder: &Path| fingerprint(folder).is_some_and(|found| found == wanted);
    if is_wanted(path) {
        return Some(path.to_owned());
    }
    let siblings = path.parent()?.read_dir().ok()?.flatten();
    siblings
        .filter(|sibling| wanted.starts_with(&format!("{} ", sibling.ino())))
        .map(|sibling| sibling.path())
        .find(|sibling| is_wanted(sibling))
}

impl Root {
    pub(crate) fn fingerprint(&self) -> String {
        fingerprint(self.path()).unwrap_or_default()
    }

    /// `None` on a file system that keeps no such time.
    pub(crate) fn born_at(&self, path: &Path) -> Option<SystemTime> {
        self.absolute(path).symlink_metadata().ok()?.created().ok()
    }

    pub(crate) fn fingerprint_of(&self, folder: &Path) -> Option<String> {
        fingerprint(&self.absolute(folder))
    }
}
