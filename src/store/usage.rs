//! What the data directory holds, read from outside: the daemon may be running, or not.

use std::path::Path;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

use super::database::Database;
use super::{Result, StoreError};

/// How many things a database holds, and the time of the oldest.
#[derive(Default)]
pub(crate) struct Holdings {
    pub count: u64,
    pub oldest: Option<String>,
    pub bytes: u64,
}

impl Holdings {
    pub(crate) async fn of_log(folder: &Path) -> Result<Self> {
        let query = "SELECT (SELECT max(seq) FROM audit) - seq + 1, recorded
                     FROM audit ORDER BY seq LIMIT 1";
        Self::read(folder, Database::Main, query).await
    }

    pub(crate) async fn of_journal(folder: &Path) -> Result<Self> {
        let query = "SELECT count(*), min(time) FROM changes WHERE bytes > 0";
        let mut held = Self::read(folder, Database::Journal, query).await?;
        if let Ok(contents) = folder.join("undo").read_dir() {
            let files = contents.flatten().filter_map(|file| file.metadata().ok());
            held.bytes += files.map(|file| file.len()).sum::<u64>();
        }
        Ok(held)
    }

    /// Also has SQLite check the whole file for damage.
    async fn read(folder: &Path, database: Database, query: &'static str) -> Result<Self> {
        database.check(folder).await?;
        let name = database.file_name();
        let size = |name: &str| folder.join(name).metadata().map_or(0, |file| file.len());
        let bytes = size(name) + size(&format!("{name}-wal"));
        if bytes == 0 {
            return Ok(Self::default());
        }
        let failed = |error: sqlx::Error| StoreError::of_sqlx(database, &error);
        let options = SqliteConnectOptions::new().filename(folder.join(name));
        let mut connection = options.connect().await.map_err(failed)?;
        let verdict: String = sqlx::query_scalar("PRAGMA quick_check(1)")
            .fetch_one(&mut connection)
            .await
            .map_err(failed)?;
        if verdict != "ok" {
            let cause = verdict.lines().last().unwrap_or_default().to_owned();
            return Err(StoreError::Damaged { database, cause });
        }
        let row = sqlx::query_as(query)
            .fetch_optional(&mut connection)
            .await
            .map_err(failed)?;
        connection.close().await.map_err(failed)?;
        let (count, oldest) = row.unwrap_or_default();
        Ok(Self {
            count,
            oldest,
            bytes,
        })
    }
}
