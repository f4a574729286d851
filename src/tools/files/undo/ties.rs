//! The paths whose changes are tied to those of an undo's paths.
//!
//! After `mv a b` and a new `a`, neither file can go back alone. An undo never takes back more than
//! it was asked to for that, so its report names what to ask for.

use std::path::{Path, PathBuf};

use super::selection::Selection;
use crate::contract::{Node, PathMap, Step};

/// The paths that are tied to `asked`. None lies at or below an asked path, or below another.
pub(super) fn tied_to(all: &Selection, asked: &[PathBuf]) -> Vec<PathBuf> {
    let mut ties = ties_in(all);
    let mut reached = PathMap::default();
    let mut pending = asked.to_vec();
    while let Some(path) = pending.pop() {
        let mut found = ties.take_tree(&path);
        for folder in path.ancestors().skip(1) {
            if let Some(others) = ties.remove(folder) {
                found.push((folder.to_owned(), others));
            }
        }
        for (place, others) in found {
            pending.extend(others);
            // What lies below a folder that is tied, is tied too.
            if !place.starts_with(&path) {
                pending.push(place);
            }
        }
        reached.insert(path, ());
    }
    for path in asked {
        reached.remove(path);
    }
    let is_covered = |path: &Path| {
        let mut above = path.ancestors().skip(1);
        above.any(|folder| reached.get(folder).is_some())
            || asked.iter().any(|top| path.starts_with(top))
    };
    let paths = reached.iter().map(|(path, ())| path);
    paths
        .filter(|path| !is_covered(path) && !Step::is_swap_name(path))
        .map(Path::to_owned)
        .collect()
}

/// Each end of a move leads to the other. A file that came or went may stand in the way of a
/// folder.
fn ties_in(all: &Selection) -> PathMap<Vec<PathBuf>> {
    let mut ties: PathMap<Vec<PathBuf>> = PathMap::default();
    let mut tie = |path: &Path, other: Option<&PathBuf>| {
        let mut others = ties.remove(path).unwrap_or_default();
        others.extend(other.cloned());
        ties.insert(path.to_owned(), others);
    };
    let is_no_folder = |node: &Node| *node != Node::Absent && !node.is_folder();
    for stored in all.units.iter().flat_map(|unit| &unit.steps) {
        match &stored.step {
            Step::Move { from, to, .. } => {
                tie(from, Some(to));
                tie(to, Some(from));
            }
            Step::Replace {
                path,
                before,
                after,
            } if is_no_folder(before) || is_no_folder(after) => tie(path, None),
            _ => {}
        }
    }
    ties
}
