//! What commands add to the journal.
//!
//! A command waits while its next change is put on record, so that takes plain writes to two files
//! of its own: the pack, with old contents one after another, and the log. Its steps become rows
//! later. The log goes when the command has ended, and the pack when the last of those rows is evicted.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use rusqlite::{Connection, OptionalExtension, params};

use super::recording::{NewStep, insert_steps};
use super::{Author, Contents, Durability, Journal, Result};
use crate::contract::{CallId, Gaps, PackSlot};

/// Other changes wait while a batch is written.
const STEPS_IN_BATCH: usize = 1000;
const LOG: &str = "log";
const PACK: &str = "pack";

impl Contents {
    fn command_file(&self, call: CallId, extension: &str) -> PathBuf {
        let folder = if extension == LOG {
            &self.logs
        } else {
            &self.folder
        };
        folder.join(format!("{call}.{extension}"))
    }

    fn create(&self, path: PathBuf) -> io::Result<File> {
        self.make_folders()?;
        let mut options = File::options();
        options
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600);
        options.open(path)
    }

    pub(crate) fn create_pack(&self, call: CallId) -> io::Result<File> {
        self.create(self.command_file(call, PACK))
    }

    /// The log replaces an earlier one of that call only once `fill` has written its start.
    pub(crate) fn create_log(
        &self,
        call: CallId,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<File> {
        let draft = self.incoming.join(format!("{call}.{LOG}"));
        let mut log = self.create(draft.clone())?;
        fill(&mut log)?;
        fs::rename(draft, self.command_file(call, LOG))?;
        Ok(log)
    }

    /// The logs of commands that have not ended, oldest first.
    pub(crate) fn logs(&self) -> io::Result<Vec<PathBuf>> {
        let listing = self.logs.read_dir()?;
        let mut logs: Vec<_> = listing
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<_>>()?;
        logs.sort();
        Ok(logs)
    }

    /// The pack, positioned at the slot.
    pub(crate) fn read_packed(&self, slot: PackSlot) -> io::Result<File> {
        let mut pack = File::open(self.command_file(slot.call, PACK))?;
        pack.seek(SeekFrom::Start(slot.offset))?;
        Ok(pack)
    }
}

fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

impl Journal {
    /// Must come before the command's log is made, so that the next start knows the log's workspace.
    pub(crate) fn begin_command(&self, author: &Author) -> Result<()> {
        self.write(Durability::Deferred, |journal| {
            self.command_change(journal, author)?;
            Ok(())
        })
    }

    /// `None` if the journal has nothing of the call.
    pub(crate) fn workspace_of(&self, call: CallId) -> Result<Option<i64>> {
        let query = "SELECT max(workspace) FROM changes WHERE call_id = ?";
        Ok(self
            .reader()?
            .query_one(query, [call.to_string()], |row| row.get(0))?)
    }

    /// Adds steps that a command has made. `written` counts each batch as it is committed.
    pub(crate) fn add_command_steps(
        &self,
        author: &Author,
        steps: &[NewStep<'_>],
        written: &mut usize,
    ) -> Result<()> {
        for batch in steps.chunks(STEPS_IN_BATCH) {
            self.write(Durability::Deferred, |journal| {
                let change = self.command_change(journal, author)?;
                insert_steps(journal, change, batch)?;
                self.make_room(journal, change, author.is_by_auto_mode)
            })?;
            *written += batch.len();
        }
        Ok(())
    }

    pub(crate) fn set_gaps(&self, author: &Author, gaps: &Gaps) -> Result<()> {
        self.write(Durability::Deferred, |journal| {
            let change = self.command_change(journal, author)?;
            journal
                .prepare_cached("UPDATE changes SET gaps = iif(id = ?, ?, NULL) WHERE call_id = ?")?
                .execute(params![
                    change,
                    serde_json::to_string(gaps)?,
                    author.call_id.to_string()
                ])?;
            Ok(())
        })
    }

    /// The command's last change goes on, unless another call has changed something since.
    fn command_change(&self, journal: &Connection, author: &Author) -> Result<i64> {
        let last = journal
            .prepare_cached(
                "SELECT id FROM changes
                 WHERE id = (SELECT max(id) FROM changes) AND call_id = ? AND loss IS NULL",
            )?
            .query_one([author.call_id.to_string()], |row| row.get(0))
            .optional()?;
        if let Some(change) = last {
            return Ok(change);
        }
        let change = self.insert_change(journal, author, true)?;
        journal
            .prepare_cached("UPDATE changes SET by_command = 1 WHERE id = ?")?
            .execute([change])?;
        Ok(change)
    }

    /// How many of a command's steps are rows already.
    pub(crate) fn count_steps(&self, call: CallId) -> Result<usize> {
        let query =
            "SELECT count(*) FROM changes JOIN steps ON change = changes.id WHERE call_id = ?";
        let count: u32 = self
            .reader()?
            .query_one(query, [call.to_string()], |row| row.get(0))?;
        Ok(count as usize)
    }

    /// Whether some of a call's changes have been evicted.
    pub(crate) fn has_lost(&self, call: CallId) -> Result<bool> {
        let journal = self.reader()?;
        let query = "SELECT 1 FROM changes JOIN steps ON change = changes.id
                     WHERE call_id = ? AND loss IS NOT NULL";
        Ok(journal.prepare(query)?.exists([call.to_string()])?)
    }

    /// Makes a command's files durable, with their names, and its rows.
    pub(crate) fn sync_command(&self, call: CallId) -> Result<()> {
        let contents = &self.contents;
        for path in [
            contents.command_file(call, PACK),
            contents.folder.clone(),
            contents.command_file(call, LOG),
            contents.logs.clone(),
            // Deferred commits wait in the WAL. Closing a file drops its locks, but SQLite holds
            // none on the WAL.
            self.folder.join("journal.db-wal"),
        ] {
            unless_missing(File::open(path).and_then(|file| file.sync_all()))?;
        }
        Ok(())
    }

    /// Drops the log of a command whose steps are all rows, once those are durable.
    pub(crate) fn end_command(&self, call: CallId) -> Result<()> {
        self.sync_command(call)?;
        unless_missing(fs::remove_file(self.contents.command_file(call, LOG)))?;
        self.write(Durability::Deferred, |journal| {
            journal
                .prepare_cached(
                    "DELETE FROM changes WHERE call_id = ? AND gaps IS NULL
                     AND NOT EXISTS (SELECT 1 FROM steps WHERE change = changes.id)",
                )?
                .execute([call.to_string()])?;
            self.release_pack(journal, call)
        })
    }

    /// Removes the pack of a command that has ended, unless a change still needs it.
    pub(super) fn release_pack(&self, journal: &Connection, call: CallId) -> Result<()> {
        let is_needed = journal
            .prepare_cached(
                "SELECT 1 FROM changes WHERE call_id = ?
                 AND (loss IS NULL OR id IN (SELECT change FROM evictions))",
            )?
            .exists([call.to_string()])?;
        if !is_needed && !self.contents.command_file(call, LOG).exists() {
            unless_missing(fs::remove_file(self.contents.command_file(call, PACK)))?;
        }
        Ok(())
    }
}
