//! Checking, migrating and connecting to the SQLite files.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use sqlx::migrate::{MigrateError, Migrator};
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};
use sqlx::{ConnectOptions, Connection, SqlitePool};

use super::data_dir::MEDIA_KEY_FILE;
use super::database::Database;
use super::{Result, StoreError, migrations};

const BUSY_TIME: Duration = Duration::from_secs(5);
/// SQLite keeps these for each connection, and not in the file.
const PRAGMAS: [(&str, &str); 3] = [
    ("synchronous", "full"),
    ("journal_size_limit", "16777216"),
    ("temp_store", "memory"),
];

impl Database {
    fn migrations(self) -> Migrator {
        match self {
            Self::Main => migrations::migrator(migrations::MAIN),
            Self::Journal => migrations::migrator(migrations::JOURNAL),
        }
    }

    /// Refuses a file that must not be migrated, and leaves the file as it is.
    pub(super) async fn check(self, folder: &Path) -> Result<()> {
        let file = folder.join(self.file_name());
        let Ok(found) = file.metadata() else {
            return Ok(());
        };
        // SQLite takes an empty file for a new database. The media key is written only once
        // both databases are whole.
        if found.len() == 0 && folder.join(MEDIA_KEY_FILE).exists() {
            return Err(StoreError::Damaged {
                database: self,
                cause: "it is empty".to_owned(),
            });
        }
        let latest = latest_migration(&file)
            .await
            .map_err(|error| StoreError::of_sqlx(self, &error))?;
        if latest.is_some_and(|version| !self.migrations().version_exists(version)) {
            return Err(StoreError::Other(format!(
                "{}: it was written by a newer toolbooth, and was left as it is. \
                 Upgrade, or pass another --data-dir",
                file.display()
            )));
        }
        Ok(())
    }

    pub(super) async fn migrate(self, folder: &Path, connections: u32) -> Result<SqlitePool> {
        let file = folder.join(self.file_name());
        let failed = |error: sqlx::Error| StoreError::of_sqlx(self, &error);
        let mut options = SqliteConnectOptions::new()
            .filename(&file)
            .journal_mode(SqliteJournalMode::Wal)
            .busy_timeout(BUSY_TIME)
            .disable_statement_logging();
        for (name, value) in PRAGMAS {
            options = options.pragma(name, value);
        }
        // SQLite gives the WAL the mode of its database, so making the file first keeps both private.
        let is_new = fs::OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&file)
            .is_ok();
        if is_new {
            // Setting this writes to the file, so other connections leave it alone.
            let first = options.clone().auto_vacuum(SqliteAutoVacuum::Incremental);
            let connection = first.connect().await.map_err(failed)?;
            connection.close().await.map_err(failed)?;
        }
        let pool = SqlitePoolOptions::new()
            .max_connections(connections)
            .test_before_acquire(false)
            .max_lifetime(None)
            .connect_lazy_with(options);
        match self.migrations().run(&pool).await {
            Ok(()) => Ok(pool),
            Err(MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _)) => {
                Err(failed(error))
            }
            Err(error) => Err(StoreError::Other(format!("{}: {error}", file.display()))),
        }
    }

    /// A blocking connection to a file that [`Database::migrate`] has made.
    pub(super) fn connect(self, folder: &Path) -> Result<rusqlite::Connection> {
        let open = || -> rusqlite::Result<_> {
            let flags = rusqlite::OpenFlags::default() - rusqlite::OpenFlags::SQLITE_OPEN_CREATE;
            let file = folder.join(self.file_name());
            let connection = rusqlite::Connection::open_with_flags(file, flags)?;
            connection.busy_timeout(BUSY_TIME)?;
            for (name, value) in PRAGMAS {
                connection.pragma_update(None, name, value)?;
            }
            // The first read opens the WAL, which `OpenFiles` looks for.
            connection.query_one("SELECT count(*) FROM sqlite_schema", (), |_| Ok(()))?;
            Ok(connection)
        };
        open().map_err(|error| StoreError::of_rusqlite(self, &error))
    }
}

async fn latest_migration(file: &Path) -> sqlx::Result<Option<i64>> {
    let mut connection = SqliteConnectOptions::new().filename(file).connect().await?;
    let table = sqlx::query("SELECT 1 FROM sqlite_schema WHERE name = '_sqlx_migrations'")
        .fetch_optional(&mut connection)
        .await?;
    let mut latest = None;
    if table.is_some() {
        latest = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
            .fetch_one(&mut connection)
            .await?;
    }
    connection.close().await?;
    Ok(latest)
}
