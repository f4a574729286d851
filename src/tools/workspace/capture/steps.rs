//! The steps that lead from what a command found at some paths to what it left there.

use std::path::{Path, PathBuf};

use blake3::Hash;

use super::entry::{Known, Original};
use crate::contract::{Inode, Kept, Node, Step};
use crate::store::NewStep;

/// An undo needs these bits on a folder in order to change what is in it.
const OWNER_MAY_ALL: u32 = 0o700;

/// A path that the command is done with.
pub(super) struct Settled {
    pub path: PathBuf,
    pub before: Original,
    pub after: Known,
}

#[derive(Clone, Debug)]
pub(super) struct MadeStep {
    pub step: Step,
    pub kept: Kept,
    inode: Option<Inode>,
    staged: Option<Box<Hash>>,
    /// It rewrote git's index with the same things staged, as `git status` does.
    pub only_refreshes_index: bool,
}

impl MadeStep {
    fn of(step: Step) -> Self {
        Self {
            step,
            kept: Kept::Nothing,
            inode: None,
            staged: None,
            only_refreshes_index: false,
        }
    }

    pub(super) fn moving(from: &Path, to: &Path, node: Node, inode: Inode) -> Self {
        let inode = node.is_folder().then_some(inode);
        let step = Step::Move {
            from: from.to_owned(),
            to: to.to_owned(),
            node,
        };
        Self {
            inode,
            ..Self::of(step)
        }
    }

    fn replacing(path: &Path, before: Node, after: Node) -> Self {
        let path = path.to_owned();
        Self::of(Step::Replace {
            path,
            before,
            after,
        })
    }

    fn destroying(path: &Path, before: &Original, after: Node) -> Self {
        Self {
            kept: before.kept,
            inode: before.inode,
            ..Self::replacing(path, opened(&before.node), after)
        }
    }

    pub(super) fn can_be_undone(&self) -> bool {
        self.kept.suffices_for(&self.step) && !self.step.deletes_special()
    }

    /// It cannot be told what the command left in the file.
    pub(super) fn is_in_doubt(&self) -> bool {
        matches!(&self.step, Step::Replace { after, .. } if *after == Node::UNKNOWN_FILE)
    }

    pub(super) fn as_row(&self) -> NewStep<'_> {
        let bytes = match (&self.step, self.kept) {
            (Step::Replace { before, .. }, Kept::Packed(_)) => before.size(),
            _ => 0,
        };
        NewStep {
            step: &self.step,
            kept: self.kept,
            bytes,
            inode: self.inode,
            reverses: &[],
            staged: self.staged.as_deref().copied(),
        }
    }
}

/// A folder with a mode that lets its owner change what is in it. Anything else stays as it is.
fn opened(node: &Node) -> Node {
    match node.mode() {
        Some(mode) if node.is_folder() => node.clone().with_mode(mode | OWNER_MAY_ALL),
        _ => node.clone(),
    }
}

/// `settled` has each folder before what it holds.
///
/// The order is: open up read-only folders, remove, make and rewrite, set the folders' modes.
/// Backwards that works as well, so a read-only folder can be filled again, or emptied.
pub(super) fn emit(settled: Vec<Settled>, steps: &mut Vec<MadeStep>, unneeded: &mut Vec<Original>) {
    let mut removals = Vec::new();
    let mut writes = Vec::new();
    let mut closings = Vec::new();
    for Settled {
        path,
        before,
        after,
    } in settled
    {
        let is_unchanged = before.node.is_same_as(&after.node);
        let open_before = opened(&before.node);
        let mut open_after = opened(&after.node);
        if open_before != before.node {
            steps.push(MadeStep::replacing(
                &path,
                before.node.clone(),
                open_before.clone(),
            ));
        }
        if before.node.is_folder() && after.node.is_folder() {
            open_after = open_before;
        } else if is_unchanged {
            unneeded.push(before);
        } else if before.node.is_file() && after.node.is_file() {
            writes.push(MadeStep {
                only_refreshes_index: after.staged.is_some() && after.staged == before.staged,
                staged: after.staged,
                ..MadeStep::destroying(&path, &before, after.node.clone())
            });
        } else {
            if before.node != Node::Absent {
                removals.push(MadeStep::destroying(&path, &before, Node::Absent));
            }
            if after.node != Node::Absent {
                writes.push(MadeStep {
                    staged: after.staged,
                    ..MadeStep::replacing(&path, Node::Absent, open_after.clone())
                });
            }
        }
        if open_after.mode() != after.node.mode() {
            closings.push(MadeStep::replacing(&path, open_after, after.node));
        }
    }
    steps.extend(removals.into_iter().rev());
    steps.extend(writes);
    steps.extend(closings.into_iter().rev());
}
