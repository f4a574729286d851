//! A map by workspace path, in which all that lies below a folder is found at once.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::Step;

/// Paths are compared as bytes, so they must be plain: no `.`, and no slash at the end or doubled.
/// A folder comes before what it holds.
#[derive(Clone, Debug)]
pub(crate) struct PathMap<T>(BTreeMap<OsString, T>);

impl<T> Default for PathMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> PathMap<T> {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn get(&self, path: &Path) -> Option<&T> {
        self.0.get(path.as_os_str())
    }

    pub(crate) fn get_mut(&mut self, path: &Path) -> Option<&mut T> {
        self.0.get_mut(path.as_os_str())
    }

    pub(crate) fn insert(&mut self, path: PathBuf, value: T) {
        self.0.insert(path.into(), value);
    }

    pub(crate) fn remove(&mut self, path: &Path) -> Option<T> {
        self.0.remove(path.as_os_str())
    }

    pub(crate) fn retain(&mut self, stays: impl Fn(&Path) -> bool) {
        self.0.retain(|path, _| stays(path.as_ref()));
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (&Path, &T)> {
        self.0.iter().map(|(path, value)| (path.as_ref(), value))
    }

    pub(crate) fn into_entries(self) -> impl Iterator<Item = (PathBuf, T)> {
        self.0.into_iter().map(|(path, value)| (path.into(), value))
    }

    /// Without the folder itself.
    pub(crate) fn below(&self, folder: &Path) -> impl Iterator<Item = (&Path, &T)> {
        let ending_in = |last: &str| [folder.as_os_str(), OsStr::new(last)].join(OsStr::new(""));
        let range = if folder.as_os_str().is_empty() {
            (Bound::Excluded(OsString::new()), Bound::Unbounded)
        } else {
            // "0" follows "/".
            (
                Bound::Included(ending_in("/")),
                Bound::Excluded(ending_in("0")),
            )
        };
        self.0
            .range(range)
            .map(|(path, value)| (path.as_ref(), value))
    }

    /// `top` and all below it.
    pub(crate) fn tree(&self, top: &Path) -> impl Iterator<Item = (&Path, &T)> {
        let own = self.0.get_key_value(top.as_os_str());
        let own = own.map(|(path, value)| (path.as_ref(), value));
        own.into_iter().chain(self.below(top))
    }

    pub(crate) fn take_tree(&mut self, top: &Path) -> Vec<(PathBuf, T)> {
        let paths: Vec<_> = self.tree(top).map(|(path, _)| path.to_owned()).collect();
        let take = |path: PathBuf| self.remove(&path).map(|value| (path, value));
        paths.into_iter().filter_map(take).collect()
    }

    /// For a rename that may yet fail.
    pub(crate) fn copy_tree(&mut self, from: &Path, to: &Path)
    where
        T: Clone,
    {
        let copy =
            |(path, value): (&Path, &T)| Some((Step::moved_path(path, from, to)?, value.clone()));
        for (path, value) in self.tree(from).filter_map(copy).collect::<Vec<_>>() {
            self.insert(path, value);
        }
    }

    pub(crate) fn move_tree(&mut self, from: &Path, to: &Path) {
        for (path, value) in self.take_tree(from) {
            self.insert(Step::moved_path(&path, from, to).unwrap_or(path), value);
        }
    }
}
