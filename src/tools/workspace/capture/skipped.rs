//! Remembering which folders are skipped, for the length of one command.

use std::path::Path;

use crate::contract::PathMap;
use crate::sandbox::files::Root;

/// What was found out about each folder. The first answer stands, so that a folder stays skipped
/// while the command removes it, marker and all.
#[derive(Default)]
pub(super) struct SkippedFolders(PathMap<bool>);

impl SkippedFolders {
    /// The outermost skipped folder at or above `folder`, below `base`.
    pub(super) fn find<'a>(
        &mut self,
        root: &Root,
        base: &Path,
        folder: &'a Path,
    ) -> Option<&'a Path> {
        // A folder has an answer only if no folder above it is skipped.
        if self.0.get(folder) == Some(&false) {
            return None;
        }
        let below_base = |above: &&Path| above.as_os_str().len() > base.as_os_str().len();
        let above: Vec<_> = folder.ancestors().take_while(below_base).collect();
        let mut outermost_first = above.into_iter().rev();
        outermost_first.find(|folder| self.look_up(root, folder))
    }

    /// Whether the folder itself is skipped. The disk is asked only the first time.
    fn look_up(&mut self, root: &Root, folder: &Path) -> bool {
        if let Some(is_skipped) = self.0.get(folder) {
            return *is_skipped;
        }
        let is_skipped = root.is_skipped(folder);
        self.0.insert(folder.to_path_buf(), is_skipped);
        is_skipped
    }

    /// The folder is skipped from now on, whatever was known of it and of those below it.
    pub(super) fn mark(&mut self, folder: &Path) {
        self.forget(folder);
        self.0.insert(folder.to_owned(), true);
    }

    pub(super) fn forget(&mut self, top: &Path) {
        self.0.take_tree(top);
    }
}
