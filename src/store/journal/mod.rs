//! The undo journal: the steps of each change, and the file contents that reversing them needs.
//!
//! The steps are rows of `journal.db`, and all but small contents are files beside it. No
//! transaction holds more than a few hundred rows or waits for a file, so a large change holds up
//! no other. All of this blocks.

mod author;
mod commands;
mod contents;
mod eviction;
mod folder_facts;
mod format_1;
mod reading;
mod recording;
mod room;
mod small_contents;
mod workspaces;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use rusqlite::{Connection, Transaction, TransactionBehavior};

pub(crate) use self::author::Author;
pub(crate) use self::contents::{Contents, Staged};
pub(crate) use self::eviction::ContentsHold;
pub(crate) use self::folder_facts::FolderFact;
pub(crate) use self::reading::{ChangeFilter, Loss, StoredChange, StoredStep};
pub(crate) use self::recording::{NewStep, Recording};
pub(crate) use self::room::Reservation;
pub(crate) use self::small_contents::{MAX_SMALL_BYTES, SmallContent};
pub(crate) use self::workspaces::KnownWorkspace;
use super::clock::RetentionClock;
use super::database::Database;
use super::open_files::OpenFiles;
use super::{Result, StoreError};
use crate::config::{UndoSettings, megabytes};

const PAGES_IN_BATCH: usize = 256;

pub(crate) struct Journal {
    pub contents: Contents,
    folder: PathBuf,
    /// `None` once the journal is closed.
    writer: Mutex<Option<Connection>>,
    files: OpenFiles,
    commits: AtomicU64,
    /// The workspace that this daemon serves.
    workspace: OnceLock<i64>,
    /// For each undo under way, the last eviction before it began.
    holds: Mutex<Vec<Weak<i64>>>,
    /// By token, the bytes that running calls have set aside.
    reserved: Mutex<HashMap<String, u64>>,
    clock: Arc<RetentionClock>,
    settings: UndoSettings,
}

#[derive(Clone, Copy)]
enum Durability {
    /// On the disk before the commit returns.
    Synced,
    /// Safe from a crash of the daemon. A power cut can lose it until the next synced commit.
    Deferred,
}

/// Queries that go through rusqlite with `?` are those of the journal.
impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::of_rusqlite(Database::Journal, &error)
    }
}

impl Journal {
    /// `folder` is the data directory, with the journal's database migrated.
    pub(super) fn open(
        folder: &Path,
        settings: UndoSettings,
        clock: Arc<RetentionClock>,
    ) -> Result<Self> {
        let writer = Database::Journal.connect(folder)?;
        let journal = Self {
            contents: Contents::open(folder)?,
            folder: folder.to_owned(),
            files: OpenFiles::of(Database::Journal, folder),
            commits: AtomicU64::new(0),
            writer: Mutex::new(Some(writer)),
            workspace: OnceLock::new(),
            holds: Mutex::default(),
            reserved: Mutex::default(),
            clock,
            settings,
        };
        journal.recover_staged()?;
        journal.export_blobs()?;
        Ok(journal)
    }

    /// The most bytes of old contents that one change may keep.
    pub(crate) fn max_change(&self) -> u64 {
        megabytes(self.settings.max_change_mb.min(self.settings.max_size_mb))
    }

    /// The most bytes of old contents that one token may keep.
    pub(crate) fn max_size(&self) -> u64 {
        megabytes(self.settings.max_size_mb)
    }

    /// Fails once the data directory has been removed or replaced.
    pub(crate) fn check_in_place(&self) -> Result<()> {
        self.files.check_in_place()
    }

    /// A number that changes with each write. What was read stays true while the version does.
    pub(crate) fn version(&self) -> u64 {
        self.commits.load(Ordering::SeqCst)
    }

    fn with_writer<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut writer = self.writer.lock();
        let Some(connection) = writer.as_mut() else {
            return Err(StoreError::Other("the journal is closed".to_owned()));
        };
        self.files.check_in_place()?;
        work(connection)
    }

    fn write<T>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let synchronous = match durability {
            Durability::Synced => "full",
            Durability::Deferred => "normal",
        };
        self.with_writer(|connection| {
            connection.pragma_update(None, "synchronous", synchronous)?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            self.commits.fetch_add(1, Ordering::SeqCst);
            Ok(value)
        })
    }

    /// Each reader has a connection of its own, so that a long read holds up nothing.
    fn reader(&self) -> Result<Connection> {
        self.files.check_in_place()?;
        Database::Journal.connect(&self.folder)
    }

    /// Gives the pages of removed rows back to the file system.
    fn shrink(&self) -> Result<()> {
        // It moves pages, and other changes wait meanwhile, so it goes in batches.
        let vacuum = format!("PRAGMA incremental_vacuum({PAGES_IN_BATCH})");
        loop {
            let freed = self.write(Durability::Deferred, |journal| {
                let mut statement = journal.prepare(&vacuum)?;
                // It gives a row for each page.
                let pages = statement.query_map((), |_| Ok(()))?;
                Ok(pages.collect::<rusqlite::Result<Vec<()>>>()?.len())
            })?;
            if freed < PAGES_IN_BATCH {
                return Ok(());
            }
        }
    }

    pub(super) fn close(&self) {
        self.contents.small.close();
        drop(self.writer.lock().take());
    }
}
