//! Joining the steps on one file, so that an undo writes the file once and keeps only what is there
//! now.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::subtree::take_below;
use crate::contract::{Node, Step};
use crate::sandbox::files::{Kind, Root};
use crate::tools::workspace::{Piece, PlannedStep};

pub(super) fn merge(steps: &mut Vec<PlannedStep>) {
    // For each file, the step that the next one on it may join.
    let mut open: BTreeMap<PathBuf, usize> = BTreeMap::new();
    let mut is_joined = vec![false; steps.len()];
    for index in 0..steps.len() {
        let step = &steps[index].step;
        if !is_on_plain_file(step) {
            for path in step.paths() {
                open.remove(path);
                take_below(&mut open, path);
            }
            continue;
        }
        let first = *open.entry(step.target().to_owned()).or_insert(index);
        // The two are not disjoint when this step is the first on its file.
        if let Ok([first, next]) = steps.get_disjoint_mut([first, index]) {
            join(first, next);
            is_joined[index] = true;
        }
    }
    let mut is_joined = is_joined.into_iter();
    steps.retain(|_| is_joined.next() == Some(false));
    steps.iter_mut().for_each(drop_if_idle);
}

/// A file that comes back to where another one stands now is changed contents to `make`, even if
/// the command deleted it under another name, as editors do with their backups.
pub(super) fn renew_times(root: &Root, steps: &mut [PlannedStep]) {
    let mut revived: BTreeMap<PathBuf, usize> = BTreeMap::new();
    let mut removed = HashSet::new();
    for (index, planned) in steps.iter().enumerate() {
        match &planned.step {
            Step::Replace { path, after, .. } if after.is_file() => {
                revived.insert(path.clone(), index);
            }
            Step::Replace { path, before, .. } if before.is_file() => {
                removed.insert(path.clone());
            }
            Step::Move { from, to, .. } => {
                if let Some(index) = revived.remove(from) {
                    revived.insert(to.clone(), index);
                }
            }
            _ => {}
        }
    }
    for (path, index) in revived {
        if removed.contains(&path) && root.kind(&path) == Ok(Some(Kind::RegularFile)) {
            steps[index].keeps_time = false;
        }
    }
}

fn is_on_plain_file(step: &Step) -> bool {
    let is_plain = |node: &Node| matches!(node, Node::File { .. } | Node::Absent);
    match step {
        Step::Replace { before, after, .. } => is_plain(before) && is_plain(after),
        Step::Unchanged { .. } => true,
        Step::Move { .. } => false,
    }
}

fn join(first: &mut PlannedStep, next: &mut PlannedStep) {
    if let Step::Unchanged { .. } = first.step {
        std::mem::swap(first, next);
    }
    first.reverses.append(&mut next.reverses);
    if let Step::Replace { after, .. } = &mut first.step
        && let Step::Replace { after: last, .. } = &next.step
    {
        after.clone_from(last);
        let later = std::mem::take(&mut next.contents);
        first.contents = compose(std::mem::take(&mut first.contents), later);
        first.revives = next.revives;
        first.keeps_time = false;
    }
}

/// What `later` writes, when the file that it starts from is the one that `earlier` writes.
fn compose(earlier: Vec<Piece>, later: Vec<Piece>) -> Vec<Piece> {
    let Some(&Piece::Existing(mut wanted)) = later.first() else {
        return later;
    };
    let mut pieces = Vec::new();
    for piece in earlier {
        let taken = piece.length().min(wanted);
        wanted -= taken;
        if taken > 0 {
            pieces.push(piece.shortened(taken));
        }
    }
    pieces.extend(later.into_iter().skip(1));
    pieces
}

/// A file that would end as it began is left untouched.
fn drop_if_idle(planned: &mut PlannedStep) {
    if let Step::Replace {
        path,
        before,
        after,
    } = &planned.step
        && before.matches(after)
        && planned.step.new_mode_alone().is_none()
    {
        let reverses = std::mem::take(&mut planned.reverses);
        let unchanged = PlannedStep::of(Step::Unchanged { path: path.clone() });
        *planned = PlannedStep {
            reverses,
            ..unchanged
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_composed_by_cutting_the_earlier_ones() {
        use Piece::{Existing, Kept};
        let one = blake3::hash(b"one");
        let two = blake3::hash(b"two");
        for (earlier, later, composed) in [
            (vec![Existing(9)], vec![Existing(4)], vec![Existing(4)]),
            (vec![Existing(9)], vec![Kept(one, 3)], vec![Kept(one, 3)]),
            (vec![Kept(one, 9)], vec![Existing(0)], vec![]),
            (
                vec![Existing(2), Kept(one, 5)],
                vec![Existing(4), Kept(two, 1)],
                vec![Existing(2), Kept(one, 2), Kept(two, 1)],
            ),
        ] {
            assert_eq!(compose(earlier, later), composed);
        }
    }
}
