//! What a start does before any call: find this workspace's changes, and tidy up after a crash.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Workspace, capture, markers, ownership};
use crate::contract::{CallId, Node, Result, Step, blocking};
use crate::sandbox::files::Root;
use crate::store::{Author, ChangeFilter, Journal, StoredChange};

impl Workspace {
    /// `interrupted` are the calls that were under way when the daemon last stopped.
    /// Gives the commands that were running then, each with the paths that it had changed.
    pub(crate) async fn recover(
        &self,
        interrupted: Vec<CallId>,
    ) -> Result<Vec<(Author, Vec<PathBuf>)>> {
        let root = Arc::clone(&self.root);
        let journal = Arc::clone(&self.journal);
        blocking(move || {
            for call in interrupted {
                let filter = ChangeFilter {
                    call_id: Some(call),
                    ..ChangeFilter::default()
                };
                journal.for_each_change(&filter, |change| remove_leftovers(&root, &change))?;
            }
            ownership::enter(&root, &journal)?;
            markers::load_disowned(&root, &journal)?;
            settle_interrupted(&root, &journal)?;
            Ok(capture::recover(&root, &journal)?)
        })
        .await
    }
}

/// Takes the steps out of the journal that were recorded and never made.
fn settle_interrupted(root: &Root, journal: &Journal) -> Result<()> {
    let filter = ChangeFilter {
        workspace: Some(journal.workspace()),
        unsettled: true,
        ..ChangeFilter::default()
    };
    let mut unsettled = Vec::new();
    journal.for_each_change(&filter, |change| {
        remove_leftovers(root, &change);
        let unmade: Vec<_> = change
            .steps
            .iter()
            .filter(|stored| change.is_unsettled(stored) && is_unmade(root, &stored.step))
            .map(|stored| stored.id)
            .collect();
        unsettled.push((change.id, unmade));
    })?;
    for (change, unmade) in unsettled {
        journal.settle(change, &unmade)?;
    }
    Ok(())
}

/// In doubt a step counts as made. Its old contents then stay, and its undo is a conflict.
fn is_unmade(root: &Root, step: &Step) -> bool {
    match step {
        Step::Replace { path, before, .. } if step.new_mode_alone().is_some() => root
            .inspect(path)
            .is_ok_and(|found| found.node.mode() == before.mode()),
        Step::Replace { path, before, .. } => root.holds(path, before),
        Step::Move { from, to, .. } => {
            root.holds(to, &Node::Absent) && !root.holds(from, &Node::Absent)
        }
        Step::Unchanged { .. } => false,
    }
}

/// Removes the half-written files of a change.
fn remove_leftovers(root: &Root, change: &StoredChange) {
    let Ok(call) = change.call_id.parse() else {
        return;
    };
    let mut folders = HashSet::new();
    for stored in &change.steps {
        let path = stored.step.target();
        let is_new_folder = folders.insert(path.parent());
        if is_new_folder {
            root.remove_leftover(path, call);
        }
    }
}
