//! Finding the hidden files that git tracks. Git must not take their masks for a change.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::sandbox::files::git::index::{self, TrackedFile};
use crate::sandbox::files::{Root, Stamp};

/// A larger file is not compared with what is staged.
const MAX_COMPARED_BYTES: u64 = 1 << 20;

/// Of one work tree. Paths are from the workspace root, but for those of `files`.
#[derive(Debug)]
pub(in crate::sandbox::commands) struct Tracked {
    pub work_tree: PathBuf,
    pub index: PathBuf,
    pub stamp: Stamp,
    /// The hidden files and folders in the work tree, in order.
    pub hidden: Vec<PathBuf>,
    pub files: Vec<TrackedFile>,
}

/// An index is read again only when it has changed, or other files are hidden.
#[derive(Default)]
pub(super) struct TrackedCache(Mutex<HashMap<PathBuf, Arc<Tracked>>>);

impl TrackedCache {
    pub(super) fn get(
        &self,
        root: &Root,
        work_tree: &Path,
        git_dir: &Path,
        mut hidden: Vec<PathBuf>,
    ) -> Option<Arc<Tracked>> {
        hidden.sort();
        let path = git_dir.join("index");
        let open = root.open_file(&path).ok()?;
        let stamp = open.stamp;
        if let Some(known) = self.0.lock().get(work_tree)
            && known.stamp.is_untouched(&stamp)
            && known.hidden == hidden
        {
            return Some(Arc::clone(known));
        }
        if stamp.size() > index::MAX_BYTES {
            return None;
        }
        let mut tracked = Tracked {
            work_tree: work_tree.to_owned(),
            index: path,
            stamp,
            hidden,
            files: Vec::new(),
        };
        // A command can write any index, so its paths may lead anywhere.
        let is_plain = |path: &Path| {
            path.components()
                .all(|part| matches!(part, Component::Normal(_)))
        };
        let is_hidden = |path: &Path| tracked.mask_of(path).is_some() && is_plain(path);
        tracked.files = index::tracked_files(&open.read_all().ok()?, is_hidden);
        let tracked = Arc::new(tracked);
        self.0
            .lock()
            .insert(work_tree.to_owned(), Arc::clone(&tracked));
        Some(tracked)
    }
}

impl Tracked {
    /// The hidden file or folder that covers this path of the index.
    pub(crate) fn mask_of(&self, in_index: &Path) -> Option<&Path> {
        let path = self.work_tree.join(in_index);
        // What lies below a path follows it at once.
        let after = self.hidden.partition_point(|hidden| *hidden <= path);
        let nearest = self.hidden[..after].last()?;
        path.starts_with(nearest).then_some(nearest.as_path())
    }

    /// The files that hold just what is staged, which whoever can read the repository can read
    /// anyway.
    pub(super) fn unchanged(&self, root: &Root) -> impl Iterator<Item = PathBuf> {
        self.compared(root, true)
    }

    pub(super) fn changed(&self, root: &Root) -> impl Iterator<Item = PathBuf> {
        self.compared(root, false)
    }

    fn compared(&self, root: &Root, wants_staged: bool) -> impl Iterator<Item = PathBuf> {
        self.files.iter().filter_map(move |file| {
            let path = self.work_tree.join(&file.path);
            let open = root.open_file(&path).ok()?;
            if open.stamp.size() > MAX_COMPARED_BYTES {
                return None;
            }
            let is_staged = file.is_staged_as(&open.read_all().ok()?);
            (is_staged == wants_staged).then_some(path)
        })
    }
}
