//! What the daemon keeps in its data directory. The only code with SQL.

mod audit;
mod calls;
mod chain;
mod comfy_jobs;
mod data_dir;
mod database;
mod idempotency;
mod journal;
mod media;
mod notes;
mod pause;
mod record;
mod retention;
mod tokens;
mod usage;
mod writer;

pub(crate) use audit::AuditLog;
pub(crate) use calls::{CallFilter, CallQueries};
pub(crate) use chain::{Chain, Verification};
pub(crate) use comfy_jobs::ComfyJobs;
pub(crate) use data_dir::{DataDir, Presence};
pub(crate) use idempotency::IdempotencyKeys;
pub(crate) use journal::{ChangeFilter, Journal};
pub(crate) use media::MediaStore;
pub(crate) use notes::{Note, Notes};
pub(crate) use record::{CallRecord, Record};
use sqlx::migrate::Migrator;
pub(crate) use tokens::{BuiltIn, Tokens};

pub(crate) use usage::Holdings;

use crate::config::{AuditSettings, Settings};
use crate::contract::{ErrorCode, ToolError};

const MAIN_FILE: &str = "toolbooth.db";
const JOURNAL_FILE: &str = "journal.db";
static MAIN_MIGRATIONS: Migrator = sqlx::migrate!("./migrations");
static JOURNAL_MIGRATIONS: Migrator = sqlx::migrate!("./migrations/journal");

/// A fault of the data directory. Its text may hold paths, so it is for the operator alone.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct StoreError(String);

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self(format!("a stored value is damaged: {error}"))
    }
}

impl From<StoreError> for ToolError {
    fn from(cause: StoreError) -> Self {
        tracing::error!(%cause, "the data directory failed");
        ErrorCode::Unavailable.with(
            "The daemon cannot use its data directory; the disk may be full. Tell the operator, and try again later.",
        )
    }
}

type Result<T, E = StoreError> = std::result::Result<T, E>;

pub(crate) struct Store {
    pub audit: AuditLog,
    pub calls: CallQueries,
    pub chain: Chain,
    pub tokens: Tokens,
    pub idempotency: IdempotencyKeys,
    pub journal: Journal,
    pub notes: Notes,
    pub comfy_jobs: ComfyJobs,
    pub media: std::sync::Arc<MediaStore>,
    pool: sqlx::SqlitePool,
    retention: AuditSettings,
}

impl Store {
    pub(crate) async fn open(folder: &DataDir, settings: &Settings) -> Result<Self> {
        let (main_file, journal_file) = (
            folder.path().join(MAIN_FILE),
            folder.path().join(JOURNAL_FILE),
        );

        // Both are checked before either is migrated, so that a newer release's data stays untouched.
        database::refuse_newer(&main_file, &MAIN_MIGRATIONS).await?;
        database::refuse_newer(&journal_file, &JOURNAL_MIGRATIONS).await?;
        let (pool, journal) = tokio::try_join!(
            database::open(&main_file, &MAIN_MIGRATIONS, 4),
            database::open(&journal_file, &JOURNAL_MIGRATIONS, 1)
        )?;
        Ok(Self {
            audit: AuditLog::start(&main_file)?,
            calls: CallQueries::new(pool.clone()),
            chain: Chain::new(pool.clone()),
            tokens: Tokens::load(pool.clone()).await?,
            idempotency: IdempotencyKeys::new(pool.clone()),
            journal: Journal::new(journal, &settings.undo),
            retention: settings.audit.clone(),
            notes: Notes(pool.clone()),
            comfy_jobs: ComfyJobs(pool.clone()),
            media: MediaStore::open(folder, &settings.media)?.into(),
            pool,
        })
    }

    /// Drops what has outlived its limits.
    pub(crate) async fn tidy(&self) -> Result<()> {
        let (media, live) = (std::sync::Arc::clone(&self.media), self.tokens.identities());
        crate::contract::blocking(move || media.tidy(&live)).await;
        self.comfy_jobs.expire().await?;
        self.idempotency.expire().await?;
        self.journal.expire().await
    }

    pub(crate) async fn close(&self) {
        self.pool.close().await;
        self.journal.close().await;
        self.audit.close().await;
    }
}
