//! Moving the contents that format 1 kept in the database out into files.
//!
//! A row goes only once its file is durable, so a start that is cut short loses nothing, and the
//! next one goes on from there.

use std::io;

use blake3::Hash;

use super::eviction::is_used;
use super::{Durability, Journal, Result};

const BLOBS_IN_BATCH: i64 = 256;

impl Journal {
    pub(super) fn export_blobs(&self) -> Result<()> {
        let mut has_exported = false;
        while let Some(last) = self.export_batch()? {
            self.contents.sync_promoted()?;
            self.write(Durability::Synced, |journal| {
                Ok(journal.execute("DELETE FROM blobs WHERE rowid <= ?", [last])?)
            })?;
            has_exported = true;
        }
        if has_exported {
            self.shrink()?;
        }
        Ok(())
    }

    /// Gives the last row that it covered, unless there are none left.
    fn export_batch(&self) -> Result<Option<i64>> {
        let journal = self.reader()?;
        let mut first = journal.prepare("SELECT rowid, hash FROM blobs ORDER BY rowid LIMIT ?")?;
        let blobs: Vec<(i64, [u8; 32])> = first
            .query_map([BLOBS_IN_BATCH], |row| row.try_into())?
            .collect::<rusqlite::Result<_>>()?;
        for (row, hash) in &blobs {
            let hash = Hash::from_bytes(*hash);
            if is_used(&journal, &hash)? {
                let mut blob = journal.blob_open("main", "blobs", "content", *row, true)?;
                let staged = self
                    .contents
                    .stage_copy(|file| io::copy(&mut blob, file).map(drop))?;
                self.contents.promote(staged, &hash)?;
            }
        }
        Ok(blobs.last().map(|(row, _)| *row))
    }
}
