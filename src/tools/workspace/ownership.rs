//! Which of the journal's changes belong to this workspace.
//!
//! A workspace is known by its folder's fingerprint, which a rename keeps. One that was copied or
//! restored has a new fingerprint. It adopts the changes of a folder that is gone, if the files that
//! those changes left are in it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::contract::{Node, Result, Step};
use crate::sandbox::files::{Root, find_folder};
use crate::store::{ChangeFilter, Journal, KnownWorkspace, StoredChange};

pub(super) fn enter(root: &Root, journal: &Journal) -> Result<()> {
    let fingerprint = root.fingerprint();
    let known = journal.workspaces()?;
    // A snapshot has its original's fingerprint, so the original must not stand somewhere else.
    let is_this = |workspace: &&KnownWorkspace| {
        workspace.fingerprint == fingerprint
            && find_folder(&workspace.path, &fingerprint).is_none_or(|found| root.is_at(&found))
    };
    let own = known.iter().find(is_this).map(|workspace| workspace.id);
    journal.enter(own, root.path(), &fingerprint)?;
    // Once a workspace has a history of its own, its files prove nothing about another's.
    if own.is_some() {
        return Ok(());
    }
    adopt_from_moved_workspace(root, journal, &known)?;
    adopt_from_format_1(root, journal)
}

/// Takes over the changes of the first workspace that is gone, and whose files are here.
fn adopt_from_moved_workspace(
    root: &Root,
    journal: &Journal,
    known: &[KnownWorkspace],
) -> Result<()> {
    let is_gone = |workspace: &&KnownWorkspace| current_path(workspace).is_none();
    for gone in known.iter().filter(is_gone) {
        let evidence = compare(root, journal, Some(gone.id))?;
        if is_convincing(&evidence) {
            let from = gone.path.display();
            tracing::info!(%from, "took over the changes of a moved workspace");
            let changes: Vec<_> = evidence.iter().map(|change| change.id).collect();
            journal.adopt(&changes)?;
            break;
        }
    }
    Ok(())
}

fn adopt_from_format_1(root: &Root, journal: &Journal) -> Result<()> {
    let changes = matching_changes(&compare(root, journal, None)?);
    if !changes.is_empty() {
        journal.adopt(&changes)?;
    }
    Ok(())
}

/// Where another workspace is now, unless it is gone.
pub(crate) fn current_path(workspace: &KnownWorkspace) -> Option<PathBuf> {
    find_folder(&workspace.path, &workspace.fingerprint)
}

/// What the disk says about one change.
struct Evidence {
    id: i64,
    conversation: (String, Option<String>),
    /// A file that the change left is here, and is not empty. Absence would fit any folder.
    agrees: bool,
    /// Something that the change left is not here as it was left.
    differs: bool,
    /// The later changes that began with a file as this one left it, by their place in the list.
    continued_by: Vec<usize>,
}

fn is_convincing<'a>(evidence: impl IntoIterator<Item = &'a Evidence>) -> bool {
    let mut agrees = false;
    for change in evidence {
        if change.differs {
            return false;
        }
        agrees |= change.agrees;
    }
    agrees
}

/// Format 1 named no workspace, so its changes may come from several, and the person may have edited
/// some files since. If they do not match as a whole, they are judged by conversation, then singly.
fn matching_changes(evidence: &[Evidence]) -> Vec<i64> {
    let mut by_conversation: HashMap<_, Vec<_>> = HashMap::new();
    for change in evidence {
        by_conversation
            .entry(&change.conversation)
            .or_default()
            .push(change);
    }
    by_conversation.retain(|_, changes| is_convincing(changes.iter().copied()));
    let all_match = is_convincing(evidence);
    let mut is_adopted: Vec<bool> = Vec::new();
    let mut adopted = Vec::new();
    for change in evidence {
        let is_continued = change.continued_by.iter().any(|later| is_adopted[*later]);
        let matches = all_match
            || by_conversation.contains_key(&change.conversation)
            || (!change.differs && (change.agrees || is_continued));
        is_adopted.push(matches);
        if matches {
            adopted.push(change.id);
        }
    }
    adopted
}

/// Newest first.
fn compare(root: &Root, journal: &Journal, workspace: Option<i64>) -> Result<Vec<Evidence>> {
    let filter = ChangeFilter {
        workspace: Some(workspace),
        ..ChangeFilter::default()
    };
    let mut comparison = Comparison {
        root,
        evidence: Vec::new(),
        later: HashMap::new(),
        folder_moves: Vec::new(),
    };
    journal.for_each_change(&filter, |change| comparison.add(change))?;
    Ok(comparison.evidence)
}

struct Comparison<'a> {
    root: &'a Root,
    evidence: Vec<Evidence>,
    /// For each path, the next change to it, and what that change found there.
    later: HashMap<PathBuf, (usize, Node)>,
    /// Newest first.
    folder_moves: Vec<(PathBuf, PathBuf)>,
}

impl Comparison<'_> {
    fn add(&mut self, change: StoredChange) {
        let mut evidence = Evidence {
            id: change.id,
            conversation: (change.token.clone(), change.session.clone()),
            agrees: false,
            differs: false,
            continued_by: Vec::new(),
        };
        for stored in change.steps.iter().rev() {
            if change.is_unsettled(stored) {
                continue;
            }
            match &stored.step {
                Step::Replace {
                    path,
                    before,
                    after,
                } => {
                    self.weigh(&mut evidence, path, before, after);
                }
                Step::Move { from, to, node } => {
                    self.weigh(&mut evidence, to, &Node::Absent, node);
                    self.weigh(&mut evidence, from, node, &Node::Absent);
                    if node.is_folder() {
                        self.folder_moves.push((from.clone(), to.clone()));
                    }
                }
                Step::Unchanged { .. } => {}
            }
        }
        self.evidence.push(evidence);
    }

    fn weigh(&mut self, evidence: &mut Evidence, path: &Path, before: &Node, after: &Node) {
        let Some(path) = self.present_name(path) else {
            return;
        };
        let index = self.evidence.len();
        let is_telling = after.hash().is_some() && after.size() > 0;
        match self.later.get(&path) {
            Some((later, found)) => {
                if is_telling && *later != index && found.hash() == after.hash() {
                    evidence.continued_by.push(*later);
                }
            }
            None if self.is_on_disk(&path, after) => evidence.agrees |= is_telling,
            None => evidence.differs = true,
        }
        self.later.insert(path, (index, before.clone()));
    }

    /// Modes are left out, since many ways of copying lose them.
    fn is_on_disk(&self, path: &Path, left: &Node) -> bool {
        match left {
            Node::File { hash, size, .. } => {
                let contents = Node::File {
                    hash: *hash,
                    size: *size,
                    attributes: None,
                };
                self.root.holds(path, &contents)
            }
            Node::Absent => {
                let folder = path.parent().unwrap_or(path);
                let has_its_folder =
                    self.later.contains_key(folder) || self.root.holds(folder, &Node::Folder(None));
                has_its_folder && self.root.holds(path, left)
            }
            _ => self.root.holds(path, left),
        }
    }

    /// `None` for a path over which a folder was moved later.
    fn present_name(&self, path: &Path) -> Option<PathBuf> {
        let mut path = path.to_owned();
        for (from, to) in self.folder_moves.iter().rev() {
            if path.starts_with(to) {
                return None;
            }
            if let Some(moved) = Step::moved_path(&path, from, to) {
                path = moved;
            }
        }
        Some(path)
    }
}
