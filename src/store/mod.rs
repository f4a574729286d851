//! What the daemon keeps in its data directory. The only code with SQL.
//!
//! - The directory and its databases: `data_dir`, `database`, `opening`, `open_files`,
//!   `migrations`, `usage` and `error`.
//! - Writing the audit log: `record`, `audit`, `writer`, and `retention` with its `clock`.
//! - Reading the audit log: `calls` with `call_search`, `activity` and `chain`.
//! - Who may do what: `tokens`, `built_in_tokens`, `oauth`, `grants` and `pause`.
//! - What calls leave behind: `journal`, `idempotency`, `notes`, `media` and `comfy_jobs`.

mod activity;
mod audit;
mod built_in_tokens;
mod call_search;
mod calls;
mod chain;
mod clock;
mod comfy_jobs;
mod data_dir;
mod database;
mod error;
mod grants;
mod idempotency;
mod journal;
mod media;
mod migrations;
mod notes;
mod oauth;
mod open_files;
mod opening;
mod pause;
mod record;
mod retention;
mod tokens;
mod usage;
mod writer;

pub(crate) use activity::Interval;
pub(crate) use audit::AuditLog;
pub(crate) use built_in_tokens::BuiltIn;
pub(crate) use call_search::CallFilter;
pub(crate) use calls::CallQueries;
pub(crate) use chain::{Chain, Verification};
pub(crate) use comfy_jobs::ComfyJobs;
pub(crate) use data_dir::{DataDir, Presence, SandboxReport};
pub(crate) use error::StoreError;
pub(crate) use grants::{LastingGrants, StoredGrant};
pub(crate) use idempotency::IdempotencyKeys;
pub(crate) use journal::{
    Author, ChangeFilter, Contents, ContentsHold, FolderFact, Journal, KnownWorkspace, Loss,
    MAX_SMALL_BYTES, NewStep, Recording, Reservation, SmallContent, Staged, StoredChange,
    StoredStep,
};
pub(crate) use media::MediaStore;
pub(crate) use notes::{Note, Notes};
pub(crate) use record::{CallRecord, Record};
pub(crate) use tokens::Tokens;
pub(crate) use usage::Holdings;

use std::path::PathBuf;
use std::sync::Arc;

use sqlx::SqlitePool;

use self::clock::RetentionClock;
use self::database::Database;
use crate::config::{AuditSettings, Settings};
use crate::contract::blocking;

type Result<T, E = StoreError> = std::result::Result<T, E>;

pub(crate) struct Store {
    pub audit: AuditLog,
    pub calls: CallQueries,
    pub chain: Chain,
    pub tokens: Arc<Tokens>,
    pub grants: LastingGrants,
    pub idempotency: IdempotencyKeys,
    pub journal: Arc<Journal>,
    pub notes: Notes,
    pub comfy_jobs: ComfyJobs,
    pub media: Arc<MediaStore>,
    clock: Arc<RetentionClock>,
    folder: PathBuf,
    pool: SqlitePool,
    retention: AuditSettings,
}

impl Store {
    /// `workspace` is the fingerprint of the folder that the daemon serves.
    pub(crate) async fn open(
        folder: &DataDir,
        settings: &Settings,
        workspace: String,
    ) -> Result<Self> {
        // Both are checked before either is migrated, so that a newer release's data stays untouched.
        Database::Main.check(folder.path()).await?;
        Database::Journal.check(folder.path()).await?;
        let (pool, journal_pool) = tokio::try_join!(
            Database::Main.migrate(folder.path(), 4),
            Database::Journal.migrate(folder.path(), 1)
        )?;
        let clock = Arc::new(RetentionClock::load(pool.clone()).await?);
        // The journal drives SQLite itself from here on.
        journal_pool.close().await;
        let journal = {
            let folder = folder.path().to_owned();
            let settings = settings.undo.clone();
            let clock = Arc::clone(&clock);
            blocking(move || Journal::open(&folder, settings, clock)).await?
        };
        Ok(Self {
            audit: AuditLog::start(folder.path())?,
            calls: CallQueries::new(pool.clone()),
            chain: Chain::new(pool.clone()),
            tokens: Arc::new(Tokens::load(pool.clone()).await?),
            grants: LastingGrants {
                pool: pool.clone(),
                workspace,
            },
            idempotency: IdempotencyKeys::new(pool.clone()),
            journal: Arc::new(journal),
            retention: settings.audit.clone(),
            notes: Notes::new(pool.clone()),
            comfy_jobs: ComfyJobs::new(pool.clone()),
            media: MediaStore::open(folder, &settings.media, Arc::clone(&clock))?.into(),
            clock,
            folder: folder.path().to_owned(),
            pool,
        })
    }

    /// The identities of the tokens whose files must be kept.
    pub(crate) fn owners(&self) -> Vec<String> {
        self.tokens.identities_at(self.clock.now())
    }

    /// Drops what has outlived its limits.
    pub(crate) async fn tidy(&self) -> Result<()> {
        let now = self.clock.now();
        let media = Arc::clone(&self.media);
        let owners = self.owners();
        blocking(move || media.tidy(&owners)).await;
        self.comfy_jobs.expire(now).await?;
        self.idempotency.expire(now).await?;
        self.grants.expire(now).await?;
        self.tokens.expire_families(now).await?;
        let journal = Arc::clone(&self.journal);
        let log_start = self.log_start().await?;
        blocking(move || journal.expire(now, log_start)).await?;
        self.clock.save_if_due().await
    }

    /// Stops the log if its file was cut or overwritten. The open connections would not notice,
    /// since they have its first pages cached and write to the WAL.
    pub(crate) async fn check_for_damage(&self) {
        let folder = self.folder.clone();
        let opened = blocking(move || Database::Main.connect(&folder).map(drop)).await;
        if let Err(damage @ StoreError::Damaged { .. }) = opened {
            self.audit.note_damage(damage);
        }
    }

    /// Removes the contents of evicted changes from the disk.
    pub(crate) async fn sweep_journal(&self) -> Result<()> {
        let journal = Arc::clone(&self.journal);
        blocking(move || journal.sweep()).await
    }

    pub(crate) async fn close(&self) {
        if let Err(error) = self.clock.save().await {
            tracing::warn!(%error, "the time for retention could not be stored");
        }
        self.pool.close().await;
        let journal = Arc::clone(&self.journal);
        blocking(move || journal.close()).await;
        self.audit.close().await;
    }
}
