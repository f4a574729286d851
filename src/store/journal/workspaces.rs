//! The workspaces that changes belong to.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rusqlite::params;

use super::{Durability, Journal, Result};

/// A workspace, as it was when a daemon last served it.
#[derive(Debug)]
pub(crate) struct KnownWorkspace {
    pub id: i64,
    pub path: PathBuf,
    /// Tells the folder from any other that is or was at that path.
    pub fingerprint: String,
}

impl Journal {
    /// The workspace that this daemon serves, once it has been entered.
    pub(crate) fn workspace(&self) -> Option<i64> {
        self.workspace.get().copied()
    }

    /// The workspaces that have changes.
    pub(crate) fn workspaces(&self) -> Result<Vec<KnownWorkspace>> {
        let journal = self.reader()?;
        let mut find = journal.prepare(
            "SELECT id, path, fingerprint FROM workspaces
             WHERE id IN (SELECT workspace FROM changes) ORDER BY id DESC",
        )?;
        let known = find.query_map((), |row| {
            Ok(KnownWorkspace {
                id: row.get("id")?,
                path: OsString::from_vec(row.get("path")?).into(),
                fingerprint: row.get("fingerprint")?,
            })
        })?;
        Ok(known.collect::<rusqlite::Result<_>>()?)
    }

    /// From now on, changes belong to this workspace. `known` is its id, if it has changes already.
    pub(crate) fn enter(&self, known: Option<i64>, path: &Path, fingerprint: &str) -> Result<()> {
        // The first change's own commit syncs it.
        let id = self.write(Durability::Deferred, |journal| {
            journal.execute(
                "DELETE FROM workspaces
                 WHERE id NOT IN (SELECT workspace FROM changes WHERE workspace IS NOT NULL)",
                (),
            )?;
            let mut save = journal.prepare("REPLACE INTO workspaces VALUES (?, ?, ?)")?;
            Ok(save.insert(params![known, path.as_os_str().as_bytes(), fingerprint])?)
        })?;
        self.workspace.get_or_init(|| id);
        Ok(())
    }

    /// Gives these changes to the workspace that this daemon serves.
    pub(crate) fn adopt(&self, changes: &[i64]) -> Result<()> {
        self.write(Durability::Synced, |journal| {
            let mut adopt = journal.prepare("UPDATE changes SET workspace = ? WHERE id = ?")?;
            for change in changes {
                adopt.execute(params![self.workspace(), change])?;
            }
            Ok(())
        })
    }
}
