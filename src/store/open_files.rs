//! Noticing that a database's files were removed or replaced under an open connection.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::database::Database;
use super::{Result, StoreError};

/// The files that a connection has open. SQLite goes on writing to them when they have been
/// removed, and all of that would be lost.
#[derive(Clone)]
pub(super) struct OpenFiles {
    database: Database,
    inodes: [(PathBuf, Option<(u64, u64)>); 2],
}

fn inode(path: &Path) -> Option<(u64, u64)> {
    let found = path.metadata().ok()?;
    Some((found.dev(), found.ino()))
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
