//! What can go wrong with the data directory, and the remedy for each fault.

use std::fmt::Display;
use std::io;

use rusqlite::ffi;

use super::database::Database;
use crate::contract::{ErrorCode, ToolError};

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("the disk of the data directory is full. Free some space")]
    Full,
    #[error(
        "the data directory was removed or replaced while the daemon ran: {} is gone. \
         Put it back, or restart the daemon",
        .0.file_name()
    )]
    Gone(Database),
    #[error(
        "{} in the data directory is damaged ({cause}), and was left as it is. {}",
        .database.file_name(),
        .database.remedy()
    )]
    Damaged { database: Database, cause: String },
    /// The text may hold paths, so only the operator may see it.
    #[error("{0}")]
    Other(String),
}

impl StoreError {
    pub(super) fn of_rusqlite(database: Database, error: &rusqlite::Error) -> Self {
        Self::of_sqlite(database, error.sqlite_extended_error_code(), error)
    }

    pub(super) fn of_sqlx(database: Database, error: &sqlx::Error) -> Self {
        let Some(error) = error.as_database_error() else {
            return Self::of_sqlite(database, None, error);
        };
        let code = error.code().and_then(|code| code.parse().ok());
        Self::of_sqlite(database, code, error.message())
    }

    fn of_sqlite(database: Database, extended_code: Option<i32>, cause: impl Display) -> Self {
        match extended_code.map(|code| code & 0xff) {
            Some(ffi::SQLITE_FULL) => Self::Full,
            Some(ffi::SQLITE_CORRUPT | ffi::SQLITE_NOTADB) => Self::Damaged {
                database,
                cause: cause.to_string(),
            },
            _ => Self::Other(format!("{}: {cause}", database.file_name())),
        }
    }
}

/// Queries that go through sqlx are those of the main database.
impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::of_sqlx(Database::Main, &error)
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Other(format!("a stored value is damaged: {error}"))
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Other(format!("a file of the data directory: {error}")),
        }
    }
}

impl From<StoreError> for ToolError {
    fn from(cause: StoreError) -> Self {
        tracing::error!(%cause, "the data directory failed");
        let detail = match cause {
            StoreError::Other(_) => "The daemon cannot use its data directory. Tell the operator, \
                 who finds the cause in the daemon's own log."
                .to_owned(),
            known => format!("The daemon cannot keep its records. Tell the operator: {known}."),
        };
        ErrorCode::Unavailable.with(detail)
    }
}
