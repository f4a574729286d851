//! Opening and migrating an SQLite file.

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use sqlx::migrate::Migrator;
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};
use sqlx::{ConnectOptions, Connection, SqlitePool};

use super::{Result, StoreError};

const BUSY_TIME: Duration = Duration::from_secs(5);
/// SQLite keeps these for each connection, and not in the file.
const PRAGMAS: [(&str, &str); 3] = [
    ("synchronous", "full"),
    ("journal_size_limit", "16777216"),
    ("temp_store", "memory"),
];

fn in_file(file: &Path, cause: impl std::fmt::Display) -> StoreError {
    StoreError(format!("{}: {cause}", file.display()))
}

pub(super) async fn refuse_newer(file: &Path, migrations: &Migrator) -> Result<()> {
    if !file.exists() {
        return Ok(());
    }
    let latest_applied = async {
        let mut connection = SqliteConnectOptions::new().filename(file).connect().await?;
        let tables = sqlx::query("SELECT 1 FROM sqlite_schema WHERE name = '_sqlx_migrations'");
        let latest: Option<i64> = match tables.fetch_optional(&mut connection).await? {
            Some(_) => {
                sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
                    .fetch_one(&mut connection)
                    .await?
            }
            None => None,
        };
        connection.close().await.map(|()| latest)
    };
    match latest_applied.await.map_err(|error| in_file(file, error))? {
        Some(version) if !migrations.version_exists(version) => Err(in_file(
            file,
            "it was written by a newer toolbooth, and was left as it is. Upgrade, or pass another --data-dir",
        )),
        _ => Ok(()),
    }
}

pub(super) async fn open(
    file: &Path,
    migrations: &Migrator,
    connections: u32,
) -> Result<SqlitePool> {
    let options = SqliteConnectOptions::new()
        .filename(file)
        .journal_mode(SqliteJournalMode::Wal)
        .busy_timeout(BUSY_TIME)
        .disable_statement_logging();
    let options = PRAGMAS.into_iter().fold(options, |options, (name, value)| {
        options.pragma(name, value)
    });
    // SQLite gives the WAL the mode of its database, so making the file first keeps both private.
    let mut creation = std::fs::OpenOptions::new();
    if creation
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(file)
        .is_ok()
    {
        // Setting this writes to the file, so other connections leave it alone.
        let first = options
            .clone()
            .auto_vacuum(SqliteAutoVacuum::Incremental)
            .connect()
            .await;
        first.map_err(|error| in_file(file, error))?.close().await?;
    }
    let pool = SqlitePoolOptions::new()
        .max_connections(connections)
        .test_before_acquire(false)
        .max_lifetime(None)
        .connect_lazy_with(options);
    migrations
        .run(&pool)
        .await
        .map_err(|error| in_file(file, error))?;
    Ok(pool)
}

/// A blocking connection to a file that [`open`] has made.
pub(super) fn open_directly(file: &Path) -> Result<rusqlite::Connection> {
    let open = || -> rusqlite::Result<_> {
        let connection = rusqlite::Connection::open(file)?;
        connection.busy_timeout(BUSY_TIME)?;
        PRAGMAS
            .into_iter()
            .try_for_each(|(name, value)| connection.pragma_update(None, name, value))?;
        Ok(connection)
    };
    open().map_err(|error| in_file(file, error))
}
