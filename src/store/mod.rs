//! What the daemon keeps in its data directory. The only code with SQL.

mod audit;
mod calls;
mod chain;
mod comfy_jobs;
mod data_dir;
mod database;
mod error;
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
pub(crate) use error::StoreError;
pub(crate) use idempotency::IdempotencyKeys;
pub(crate) use journal::{ChangeFilter, Journal};
pub(crate) use media::MediaStore;
pub(crate) use notes::{Note, Notes};
pub(crate) use record::{CallRecord, Record};
pub(crate) use tokens::{BuiltIn, Tokens};

pub(crate) use usage::Holdings;

use self::database::Database;
use crate::config::{AuditSettings, Settings};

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
        // Both are checked before either is migrated, so that a newer release's data stays untouched.
        Database::Main.check(folder.path()).await?;
        Database::Journal.check(folder.path()).await?;
        let (pool, journal) = tokio::try_join!(
            Database::Main.migrate(folder.path(), 4),
            Database::Journal.migrate(folder.path(), 1)
        )?;
        Ok(Self {
            audit: AuditLog::start(folder.path())?,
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
