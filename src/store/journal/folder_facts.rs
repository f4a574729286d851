//! What is known of folders that the disk does not show. A folder is named by its fingerprint.

use std::collections::HashSet;

use super::{Durability, Journal, Result};

#[derive(Clone, Copy)]
pub(crate) enum FolderFact<'a> {
    /// The folder is a git directory that the token with this identity made.
    RepositoryOf(&'a str),
    /// The folder has a marker that does not make it a skipped folder.
    FalseMarker,
}

impl<'a> FolderFact<'a> {
    fn columns(self) -> (&'static str, &'a str) {
        match self {
            Self::RepositoryOf(token) => ("repository", token),
            Self::FalseMarker => ("false_marker", ""),
        }
    }
}

impl Journal {
    pub(crate) fn note_folder(&self, fact: FolderFact<'_>, fingerprint: &str) -> Result<()> {
        let (fact, token) = fact.columns();
        self.write(Durability::Deferred, |journal| {
            journal
                .prepare_cached("INSERT OR IGNORE INTO folder_facts VALUES (?, ?, ?)")?
                .execute([fingerprint, fact, token])?;
            Ok(())
        })
    }

    pub(crate) fn folders_with(&self, fact: FolderFact<'_>) -> Result<HashSet<String>> {
        let query = "SELECT fingerprint FROM folder_facts WHERE fact = ? AND token = ?";
        let journal = self.reader()?;
        let mut statement = journal.prepare(query)?;
        let fingerprints = statement.query_map(fact.columns(), |row| row.get(0))?;
        Ok(fingerprints.collect::<rusqlite::Result<_>>()?)
    }
}
