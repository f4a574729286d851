//! Folders that can be made again (`undo.skip`). What commands change in them is not kept.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use super::{Kind, Root, git};

/// A folder with one of these is a Python environment or a cache.
const MARKERS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];

/// A tool that makes such a folder writes its marker within this time of its first file.
const MAKING_TIME: Duration = Duration::from_secs(60);

pub(crate) fn is_marker(name: &OsStr) -> bool {
    MARKERS.iter().any(|marker| name == *marker)
}

impl Root {
    pub(crate) fn note_false_marker(&self, fingerprint: String) {
        self.skip.note_false_marker(fingerprint);
    }

    /// Whether a skipped tree starts at this folder. It need not exist yet.
    pub(crate) fn is_skipped(&self, folder: &Path) -> bool {
        self.is_skipped_by_name(folder)
            || MARKERS
                .iter()
                .any(|marker| self.marker_counts(folder, marker))
    }

    /// Whether a denied file at this path is open to commands all the same, as a package's test key
    /// is.
    pub(crate) fn is_key_in_skipped(&self, file: &Path) -> bool {
        let mut above = file.ancestors().skip(1);
        self.deny.denies_only_as_key(file) && above.any(|folder| self.is_skipped(folder))
    }

    pub(crate) fn is_skipped_by_name(&self, folder: &Path) -> bool {
        // A branch may have any name.
        self.skip.skips(folder) && !git::is_in_dot_git(folder)
    }

    /// Whether a marker would count in this folder, if nothing else in it were older.
    pub(crate) fn may_be_marked(&self, folder: &Path) -> bool {
        let is_root = self.writable().iter().any(|top| top.starts_with(folder));
        let is_lifted = self.skip.lifts(folder);
        let is_repository = git::is_in_dot_git(folder)
            || self.kind(&folder.join(".git")) != Ok(None)
            || self.is_git_dir(folder);
        !is_root && !is_lifted && !is_repository
    }

    fn marker_counts(&self, folder: &Path, marker: &str) -> bool {
        if self.kind(&folder.join(marker)) != Ok(Some(Kind::RegularFile))
            || !self.may_be_marked(folder)
        {
            return false;
        }
        let fingerprint = self.fingerprint_of(folder).unwrap_or_default();
        if self.skip.is_falsely_marked(&fingerprint) {
            return false;
        }
        // The daemon did not see this marker appear, so the files' times of birth must tell.
        let birth = |name: &OsStr| self.born_at(&folder.join(name));
        let Some(marked) = birth(marker.as_ref()) else {
            return true;
        };
        let names = self.names_in(folder).unwrap_or_default();
        let mut births = names.iter().filter_map(|name| birth(name));
        births.all(|born| born + MAKING_TIME >= marked)
    }
}
