//! The git repositories that each token has made. It may remove those, and no others.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::contract::Result;
use crate::store::{FolderFact, Journal};

/// The fingerprints of git directories, by the token's identity. All of this blocks.
pub(in crate::tools::commands) struct OwnRepositories {
    journal: Arc<Journal>,
    loaded: Mutex<HashMap<String, Arc<HashSet<String>>>>,
}

impl OwnRepositories {
    pub(in crate::tools::commands) fn new(journal: &Arc<Journal>) -> Self {
        Self {
            journal: Arc::clone(journal),
            loaded: Mutex::default(),
        }
    }

    pub(in crate::tools::commands) fn of(&self, token: &str) -> Result<Arc<HashSet<String>>> {
        let mut loaded = self.loaded.lock();
        if !loaded.contains_key(token) {
            let stored = self.journal.folders_with(FolderFact::RepositoryOf(token))?;
            loaded.insert(token.to_owned(), stored.into());
        }
        Ok(Arc::clone(&loaded[token]))
    }

    pub(in crate::tools::commands) fn add(&self, token: &str, fingerprint: String) {
        let fact = FolderFact::RepositoryOf(token);
        if let Err(error) = self.journal.note_folder(fact, &fingerprint) {
            tracing::warn!(
                %error,
                "after a restart, a token's new repository will count as the operator's"
            );
        }
        if let Some(own) = self.loaded.lock().get_mut(token) {
            Arc::make_mut(own).insert(fingerprint);
        }
    }
}
