//! Whole folders in a sorted map of paths, where all that a folder holds directly follows it.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

/// Removes all that lies strictly below `folder` from the map, and gives it.
pub(super) fn take_below<T>(map: &mut BTreeMap<PathBuf, T>, folder: &Path) -> Vec<(PathBuf, T)> {
    let following = map.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
    let below: Vec<_> = following
        .map(|(path, _)| path)
        .take_while(|path| path.starts_with(folder))
        .cloned()
        .collect();
    below
        .iter()
        .filter_map(|path| map.remove_entry(path))
        .collect()
}
