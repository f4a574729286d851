//! Noticing that a database's files were removed or replaced under an open connection.

use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxFlags};

use super::database::Database;
use super::{Result, StoreError};

/// The files that a connection has open. SQLite goes on writing to them when they have been
/// removed, and all of that would be lost.
#[derive(Clone)]
pub(super) struct OpenFiles {
    database: Database,
    inodes: [(PathBuf, Option<(u64, u64)>); 2],
}

/// It asks for no times. Since Linux 6.13, a file whose time was read gets a new one at its next
/// write, and each commit would then have to sync the inode too.
fn inode(path: &Path) -> Option<(u64, u64)> {
    let found = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::INO).ok()?;
    let device = rustix::fs::makedev(found.stx_dev_major, found.stx_dev_minor);
    Some((device, found.stx_ino))
}

impl OpenFiles {
    /// A connection from [`Database::connect`] must be open, or there is no WAL to find.
    pub(super) fn of(database: Database, folder: &Path) -> Self {
        let inodes = ["", "-wal"].map(|ending| {
            let path = folder.join(format!("{}{ending}", database.file_name()));
            let inode = inode(&path);
            (path, inode)
        });
        Self { database, inodes }
    }

    pub(super) fn check_in_place(&self) -> Result<()> {
        for (path, opened) in &self.inodes {
            if inode(path) != *opened {
                return Err(StoreError::Gone(self.database));
            }
        }
        Ok(())
    }
}
