//! `.gitignore` and its kin, read by handle.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::OpenFile;
use super::inspect::READ_FILE;

/// The entry that shows a file may be there, and the file. Later ones take precedence.
const SOURCES: [(&str, &str); 3] = [
    (".git", ".git/info/exclude"),
    (".gitignore", ".gitignore"),
    (".ignore", ".ignore"),
];
const MAX_FILE_SIZE: u64 = 1 << 20;

/// The rules in force in one folder.
#[derive(Clone, Default)]
pub(super) struct IgnoreRules(Option<Arc<Layer>>);

struct Layer {
    patterns: Gitignore,
    /// How many bytes of a path from the root lead to this layer's folder.
    prefix: usize,
    outer: IgnoreRules,
}

impl IgnoreRules {
    /// Adds the rules of a folder. `holds` tells whether it has an entry of some name.
    pub(super) fn entering(
        &self,
        folder: BorrowedFd<'_>,
        path: &Path,
        holds: impl Fn(&str) -> bool,
    ) -> Self {
        // As in git, a repository inside another has only its own rules.
        let outer = if holds(".git") {
            Self::default()
        } else {
            self.clone()
        };
        let mut builder = None;
        for bytes in SOURCES
            .iter()
            .filter(|(entry, _)| holds(entry))
            .filter_map(|(_, file)| read(folder, file))
        {
            let builder = builder.get_or_insert_with(|| GitignoreBuilder::new("."));
            for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
                // Git too passes over a pattern that it cannot parse.
                let _ = builder.add_line(None, line);
            }
        }
        let Some(patterns) = builder
            .and_then(|builder| builder.build().ok())
            .filter(|patterns| !patterns.is_empty())
        else {
            return outer;
        };
        let length = path.as_os_str().len();
        Self(Some(Arc::new(Layer {
            patterns,
            prefix: length + usize::from(length > 0),
            outer,
        })))
    }

    pub(super) fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut layers = std::iter::successors(self.0.as_deref(), |layer| layer.outer.0.as_deref());
        let verdict = layers.find_map(|layer| {
            match layer.patterns.matched(
                OsStr::from_bytes(&path.as_os_str().as_bytes()[layer.prefix..]),
                is_folder,
            ) {
                Match::None => None,
                verdict => Some(verdict.is_ignore()),
            }
        });
        verdict.unwrap_or(false)
    }
}

fn read(folder: BorrowedFd<'_>, file: &str) -> Option<Vec<u8>> {
    let beneath = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    let handle = rustix::fs::openat2(
        folder,
        file,
        READ_FILE | OFlags::CLOEXEC,
        Mode::empty(),
        beneath,
    )
    .ok()?;
    OpenFile::checked(handle)
        .ok()
        .filter(|open| open.stamp.size() <= MAX_FILE_SIZE)?
        .read_all()
        .ok()
}
