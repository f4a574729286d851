//! What the data directory holds, read from outside: the daemon may be running, or not.

use std::path::Path;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

use super::{JOURNAL_FILE, MAIN_FILE, Result, database};

/// How many things a database holds, and the time of the oldest.
pub(crate) struct Holdings {
    pub count: u64,
    pub oldest: Option<String>,
    pub bytes: u64,
}

impl Holdings {
    pub(crate) async fn of_log(folder: &Path) -> Result<Self> {
        database::refuse_newer(&folder.join(MAIN_FILE), &super::MAIN_MIGRATIONS).await?;
        let query = "SELECT (SELECT max(seq) FROM audit) - seq + 1, recorded FROM audit ORDER BY seq LIMIT 1";
        Self::read(folder, MAIN_FILE, query).await
    }

    pub(crate) async fn of_journal(folder: &Path) -> Result<Self> {
        database::refuse_newer(&folder.join(JOURNAL_FILE), &super::JOURNAL_MIGRATIONS).await?;
        Self::read(
            folder,
            JOURNAL_FILE,
            "SELECT count(*), min(time) FROM changes WHERE undoable",
        )
        .await
    }

    async fn read(folder: &Path, name: &str, query: &'static str) -> Result<Self> {
        let size = |name: &str| folder.join(name).metadata().map_or(0, |file| file.len());
        let (mut row, bytes) = (None, size(name) + size(&format!("{name}-wal")));
        if bytes > 0 {
            let mut connection = SqliteConnectOptions::new()
                .filename(folder.join(name))
                .connect()
                .await?;
            row = sqlx::query_as(query)
                .fetch_optional(&mut connection)
                .await?;
            connection.close().await?;
        }
        let (count, oldest) = row.unwrap_or_default();
        Ok(Self {
            count,
            oldest,
            bytes,
        })
    }
}
