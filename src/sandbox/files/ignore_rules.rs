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
        let Some(patterns) = patterns_in(folder, holds) else {
            return outer;
        };
        let prefix = match path.as_os_str().len() {
            0 => 0,
            length => length + "/".len(),
        };
        Self(Some(Arc::new(Layer {
            patterns,
            prefix,
            outer,
        })))
    }

    pub(super) fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let layers = std::iter::successors(self.0.as_deref(), |layer| layer.outer.0.as_deref());
        for layer in layers {
            let below = OsStr::from_bytes(&path.as_os_str().as_bytes()[layer.prefix..]);
            match layer.patterns.matched(below, is_folder) {
                Match::None => {}
                verdict => return verdict.is_ignore(),
            }
        }
        false
    }
}

/// `None` if the folder has no patterns of its own.
fn patterns_in(folder: BorrowedFd<'_>, holds: impl Fn(&str) -> bool) -> Option<Gitignore> {
    let files = SOURCES
        .iter()
        .filter(|(entry, _)| holds(entry))
        .filter_map(|(_, file)| read(folder, file));
    let mut builder = None;
    for bytes in files {
        let builder = builder.get_or_insert_with(|| GitignoreBuilder::new("."));
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        for line in text.lines() {
            // Git too passes over a pattern that it cannot parse.
            let _ = builder.add_line(None, line);
        }
    }
    let patterns = builder?.build().ok()?;
    (!patterns.is_empty()).then_some(patterns)
}

fn read(folder: BorrowedFd<'_>, file: &str) -> Option<Vec<u8>> {
    let flags = READ_FILE | OFlags::CLOEXEC;
    let beneath = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    let handle = rustix::fs::openat2(folder, file, flags, Mode::empty(), beneath).ok()?;
    let open = OpenFile::checked(handle).ok()?;
    if open.stamp.size() > MAX_FILE_SIZE {
        return None;
    }
    open.read_all().ok()
}
