//! The files of `migrations/`, built into the program.
//!
//! They are listed here because `sqlx::migrate!` would have each build compile SQLite a second time.

use sqlx::SqlSafeStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

pub(super) struct MigrationFile {
    /// From `migrations/`, such as `journal/0002_steps.sql`.
    path: &'static str,
    sql: &'static str,
}

macro_rules! migration {
    ($path:literal) => {
        MigrationFile {
            path: $path,
            sql: include_str!(concat!("../../migrations/", $path)),
        }
    };
}

pub(super) const MAIN: &[MigrationFile] = &[
    migration!("0001_audit.sql"),
    migration!("0002_tokens.sql"),
    migration!("0003_idempotency.sql"),
    migration!("0004_comfyui_jobs.sql"),
    migration!("0005_notes.sql"),
    migration!("0006_pause.sql"),
    migration!("0007_clock.sql"),
    migration!("0008_grants.sql"),
    migration!("0009_changed_paths.sql"),
    migration!("0010_token_mode.sql"),
    migration!("0011_failures_and_hosts.sql"),
    migration!("0012_oauth.sql"),
    migration!("0013_comfyui_runs.sql"),
    migration!("0014_lighter_indexes.sql"),
];

pub(super) const JOURNAL: &[MigrationFile] = &[
    migration!("journal/0001_journal.sql"),
    migration!("journal/0002_steps.sql"),
    migration!("journal/0003_commands.sql"),
    migration!("journal/0004_small_contents.sql"),
];

/// A file's version is its place in the list, from 1.
pub(super) fn migrator(files: &[MigrationFile]) -> Migrator {
    let migrations = files.iter().zip(1..).map(|(file, version)| {
        let sql = file.sql.into_sql_str();
        Migration::new(version, file.path.into(), MigrationType::Simple, sql, false)
    });
    Migrator::with_migrations(migrations.collect())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    #[test]
    fn every_file_is_listed_in_the_order_of_its_number() {
        let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations");
        for (folder, listed) in [("", super::MAIN), ("journal", super::JOURNAL)] {
            let entries = top.join(folder).read_dir().unwrap();
            let mut present: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
            present.retain(|path| path.is_file());
            present.sort();
            let listed: Vec<_> = listed.iter().map(|file| top.join(file.path)).collect();
            assert_eq!(listed, present);
        }
    }
}
