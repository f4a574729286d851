//! The patterns of `undo.skip`, and the folders whose marker does not count. `skip` applies them.

use std::collections::HashSet;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::RwLock;

use super::deny::anchored;

#[derive(Debug)]
pub(super) struct SkipList {
    patterns: Gitignore,
    /// The fingerprints of folders whose marker was seen to appear beside other files.
    falsely_marked: RwLock<HashSet<String>>,
}

impl SkipList {
    pub(super) fn new(patterns: &[String]) -> Result<Self, ignore::Error> {
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        for pattern in patterns {
            builder.add_line(None, &anchored(pattern))?;
        }
        Ok(Self {
            patterns: builder.build()?,
            falsely_marked: RwLock::default(),
        })
    }

    pub(super) fn skips(&self, folder: &Path) -> bool {
        self.patterns.matched(folder, true).is_ignore()
    }

    /// Whether a pattern with `!` says to keep the folder.
    pub(super) fn lifts(&self, folder: &Path) -> bool {
        self.patterns.matched(folder, true).is_whitelist()
    }

    pub(super) fn note_false_marker(&self, fingerprint: String) {
        self.falsely_marked.write().insert(fingerprint);
    }

    pub(super) fn is_falsely_marked(&self, fingerprint: &str) -> bool {
        self.falsely_marked.read().contains(fingerprint)
    }
}
