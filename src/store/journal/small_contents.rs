//! The old contents of small files. They are rows, written in the transaction of their steps, so
//! that they share its sync.

use std::path::{Path, PathBuf};

use blake3::Hash;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};

use crate::store::Result;
use crate::store::database::Database;

/// For all the steps of one transaction, which other changes wait for.
pub(crate) const MAX_SMALL_BYTES: u64 = 128 * 1024;

pub(crate) struct SmallContent {
    pub hash: Hash,
    pub bytes: Vec<u8>,
}

/// A row replaces an earlier one of that hash, so that damage to one is not passed on.
pub(super) fn insert(journal: &Connection, content: &SmallContent) -> Result<()> {
    journal
        .prepare_cached("REPLACE INTO small_contents VALUES (?, ?)")?
        .execute((content.hash.as_bytes(), &content.bytes))?;
    Ok(())
}

pub(super) fn remove(journal: &Connection, hash: &Hash) -> Result<()> {
    journal
        .prepare_cached("DELETE FROM small_contents WHERE hash = ?")?
        .execute([hash.as_bytes()])?;
    Ok(())
}

pub(super) struct Reader {
    data_dir: PathBuf,
    /// Opened at the first read, and kept, since an undo or a review reads thousands of rows.
    connection: Mutex<Option<Connection>>,
}

impl Reader {
    pub(super) fn new(data_dir: &Path) -> Self {
        Self {
            data_dir: data_dir.to_owned(),
            connection: Mutex::default(),
        }
    }

    pub(super) fn get(&self, hash: &Hash) -> Result<Option<Vec<u8>>> {
        let mut connection = self.connection.lock();
        let connection = match &mut *connection {
            Some(open) => open,
            closed => closed.insert(Database::Journal.connect(&self.data_dir)?),
        };
        let mut find =
            connection.prepare_cached("SELECT content FROM small_contents WHERE hash = ?")?;
        let content = find.query_one([hash.as_bytes()], |row| row.get(0));
        Ok(content.optional()?)
    }

    pub(super) fn close(&self) {
        drop(self.connection.lock().take());
    }
}
