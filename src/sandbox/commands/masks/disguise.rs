//! Masks in which git sees no change.
//!
//! Git opens no file whose metadata is as its index remembers. So a tracked file gets a mask that
//! is a regular file of the same size, which cannot be opened, and the command gets a copy of the
//! index that remembers that mask. An index that the command then writes remembers the mask too,
//! which only makes the operator's git read the real file once more.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::tracked::Tracked;
use crate::contract::random_id;
use crate::sandbox::commands::layout::DISGUISES_FOLDER;
use crate::sandbox::files::Root;
use crate::sandbox::files::git::index::{self, TrackedFile};

/// Git would open a file that is as new as its index.
const MASK_MTIME: Duration = Duration::from_secs(1);

/// For one work tree. The names are of entries in [`DISGUISES_FOLDER`].
pub(super) struct Disguise {
    pub(super) of: Arc<Tracked>,
    /// Each hidden path, with the name of its mask.
    pub(super) masks: Vec<(PathBuf, String)>,
    pub(super) index_name: String,
    folder: PathBuf,
}

impl Disguise {
    /// Writes a copy of the index that remembers each of these files by its mask's metadata.
    fn write_index(&self, remembered: &[(&TrackedFile, Metadata)], root: &Root) -> io::Result<()> {
        let tracked = &self.of;
        let original = root.open_file(&tracked.index)?;
        let modified = original.file.metadata()?.modified()?;
        let mut bytes = original.read_all()?;
        if !tracked.stamp.is_untouched(&original.stamp)
            || bytes.len() as u64 != tracked.stamp.size()
        {
            return Err(io::Error::other("the index has just changed"));
        }
        index::remember_as(&mut bytes, remembered);
        let mut copy = File::create_new(self.folder.join(&self.index_name))?;
        copy.write_all(&bytes)?;
        // From the index's time, git tells which other files it must open.
        copy.set_modified(modified)
    }
}

impl Drop for Disguise {
    fn drop(&mut self) {
        drop(fs::remove_file(self.folder.join(&self.index_name)));
    }
}

/// A file that a mask must have, in place of a tracked one.
#[derive(Clone, PartialEq, Eq, Hash)]
struct MaskFile {
    /// From the mask. Empty if the mask is the file itself.
    below: PathBuf,
    size: u64,
    is_executable: bool,
}

/// All the files of one mask.
type Shape = Vec<MaskFile>;

#[derive(Default)]
struct Known {
    /// A mask lasts, so that commands which run side by side agree on what the index remembers.
    masks: HashMap<Shape, String>,
    by_work_tree: HashMap<PathBuf, Arc<Disguise>>,
}

pub(in crate::sandbox::commands) struct Disguises {
    folder: PathBuf,
    known: Mutex<Known>,
}

impl Disguises {
    pub(crate) fn in_etc(etc: &Path) -> Self {
        Self {
            folder: etc.join(DISGUISES_FOLDER),
            known: Mutex::default(),
        }
    }

    /// This blocks.
    pub(super) fn of(&self, tracked: &Arc<Tracked>, root: &Root) -> io::Result<Arc<Disguise>> {
        let mut known = self.known.lock();
        if let Some(disguise) = known.by_work_tree.get(&tracked.work_tree)
            && Arc::ptr_eq(&disguise.of, tracked)
        {
            return Ok(Arc::clone(disguise));
        }
        let folder = self.folder.clone();
        // The folder cannot be listed, so a command does not find the indexes of other tokens.
        DirBuilder::new()
            .recursive(true)
            .mode(0o300)
            .create(&folder)?;

        let mut by_mask: BTreeMap<&Path, Vec<&TrackedFile>> = BTreeMap::new();
        for file in &tracked.files {
            if let Some(hidden) = tracked.mask_of(&file.path) {
                by_mask.entry(hidden).or_default().push(file);
            }
        }
        let mut masks = Vec::new();
        let mut remembered = Vec::new();
        for (hidden, files) in by_mask {
            let shape = shape_of(&files, hidden, tracked, root);
            let name = known.mask(&shape, &folder)?;
            for (file, in_mask) in files.into_iter().zip(&shape) {
                let metadata = place_in(&folder.join(&name), &in_mask.below).metadata()?;
                remembered.push((file, metadata));
            }
            masks.push((hidden.to_owned(), name));
        }

        let disguise = Arc::new(Disguise {
            of: Arc::clone(tracked),
            masks,
            index_name: random_id("index"),
            folder,
        });
        disguise.write_index(&remembered, root)?;
        known
            .by_work_tree
            .insert(tracked.work_tree.clone(), Arc::clone(&disguise));
        Ok(disguise)
    }
}

fn shape_of(files: &[&TrackedFile], hidden: &Path, tracked: &Tracked, root: &Root) -> Shape {
    let mut shape = Shape::new();
    for file in files {
        let path = tracked.work_tree.join(&file.path);
        // Git takes another size for a change without looking, so the operator's git must find the
        // real one.
        let size = match file.size {
            0 => root.inspect(&path).map_or(0, |found| found.node.size()),
            size => size.into(),
        };
        let below = path.strip_prefix(hidden).unwrap_or(&path);
        shape.push(MaskFile {
            below: below.to_owned(),
            size,
            is_executable: file.is_executable,
        });
    }
    shape
}

/// Joining an empty path would add a `/`.
fn place_in(mask: &Path, below: &Path) -> PathBuf {
    mask.iter().chain(below).collect()
}

impl Known {
    fn mask(&mut self, shape: &Shape, folder: &Path) -> io::Result<String> {
        if let Some(name) = self.masks.get(shape) {
            return Ok(name.clone());
        }
        let name = random_id("mask");
        for wanted in shape {
            let path = place_in(&folder.join(&name), &wanted.below);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            let mode = if wanted.is_executable { 0o100 } else { 0 };
            let file = File::options()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(path)?;
            file.set_len(wanted.size)?;
            file.set_modified(SystemTime::UNIX_EPOCH + MASK_MTIME)?;
        }
        self.masks.insert(shape.clone(), name.clone());
        Ok(name)
    }
}
