//! A `pyvenv.cfg` or `CACHEDIR.TAG` that an agent puts beside other files must not switch undo off there.

use std::path::Path;

use crate::sandbox::files::{Root, is_marker};
use crate::store::{FolderFact, Journal, StoreError};

/// If `path` is a marker, it never counts for its folder.
pub(super) fn disown_marker(root: &Root, journal: &Journal, path: &Path) {
    if !path.file_name().is_some_and(is_marker) {
        return;
    }
    let Some(folder) = path.parent().and_then(|folder| root.fingerprint_of(folder)) else {
        return;
    };
    if let Err(error) = journal.note_folder(FolderFact::FalseMarker, &folder) {
        tracing::warn!(%error, "a marker that does not count will count after a restart");
    }
    root.note_false_marker(folder);
}

pub(super) fn load_disowned(root: &Root, journal: &Journal) -> Result<(), StoreError> {
    for folder in journal.folders_with(FolderFact::FalseMarker)? {
        root.note_false_marker(folder);
    }
    Ok(())
}
