//! A `pyvenv.cfg` or `CACHEDIR.TAG` that an agent puts beside other files must not switch undo off there.

use std::collections::BTreeSet;
use std::path::Path;

use crate::sandbox::files::{Root, is_marker};
use crate::store::{FolderFact, Journal, StoreError};

/// If `path` is a marker, it never counts for its folder.
pub(super) fn disown_marker(root: &Root, journal: &Journal, path: &Path) {
    if path.file_name().is_some_and(is_marker)
        && let Some(folder) = path.parent()
    {
        disown(root, journal, folder);
    }
}

/// For what an undo has put back. A marker that came since must not leave those paths
/// unprotected.
pub(super) fn disown_markers_above<'a>(
    root: &Root,
    journal: &Journal,
    paths: impl Iterator<Item = &'a Path>,
) {
    let folders: BTreeSet<_> = paths.flat_map(|path| path.ancestors().skip(1)).collect();
    for folder in folders {
        if root.is_skipped(folder) && !root.is_skipped_by_name(folder) {
            disown(root, journal, folder);
        }
    }
}

fn disown(root: &Root, journal: &Journal, folder: &Path) {
    let Some(fingerprint) = root.fingerprint_of(folder) else {
        return;
    };
    if let Err(error) = journal.note_folder(FolderFact::FalseMarker, &fingerprint) {
        tracing::warn!(%error, "a marker that does not count will count after a restart");
    }
    root.note_false_marker(fingerprint);
}

pub(super) fn load_disowned(root: &Root, journal: &Journal) -> Result<(), StoreError> {
    for fingerprint in journal.folders_with(FolderFact::FalseMarker)? {
        root.note_false_marker(fingerprint);
    }
    Ok(())
}
