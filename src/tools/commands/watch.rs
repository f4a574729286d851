//! What stands behind a command's write gate: the guards, and the record of its changes.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::git_guard::GitGuard;
use crate::contract::{NetChange, PathMap};
use crate::sandbox::commands::{HeldCall, Masks, Operation, Verdict, Watcher};
use crate::tools::workspace::{Capture, NotKept};

/// Cheap to clone. All of this blocks.
#[derive(Clone)]
pub(super) struct Watch {
    pub capture: Arc<Capture>,
    /// The denied files, under each name that the command's renames may have given them.
    secrets: Arc<Mutex<PathMap<()>>>,
    guard: Arc<Mutex<GitGuard>>,
}

/// What an ended command has done to the workspace.
pub(super) struct Outcome {
    pub change: NetChange,
    /// What was refused, taken out or noticed among git's hooks and config.
    pub git_notes: Vec<String>,
}

impl Watch {
    pub(super) fn new(capture: Arc<Capture>, masks: &Masks, guard: GitGuard) -> Self {
        let mut secrets = PathMap::default();
        for path in masks.secrets() {
            secrets.insert(path.to_owned(), ());
        }
        Self {
            capture,
            secrets: Arc::new(Mutex::new(secrets)),
            guard: Arc::new(Mutex::new(guard)),
        }
    }

    /// Also follows a rename of a folder that holds denied files, to learn their new names.
    fn touches_secret(&self, operation: &Operation) -> bool {
        let mut secrets = self.secrets.lock();
        let mut places = operation.paths().flat_map(Path::ancestors);
        if places.any(|place| secrets.get(place).is_some()) {
            return true;
        }
        if let Operation::Rename { from, to, .. } = operation
            && let Some(from) = &from.path
            && let Some(to) = &to.path
        {
            secrets.copy_tree(from, to);
        }
        false
    }

    pub(super) fn review_git(&self) {
        if self.guard.lock().has_unchecked() {
            let mut turn = self.capture.turn();
            self.guard.lock().review(&mut turn);
        }
    }

    /// For when the command has ended.
    pub(super) fn finish(&self) -> Outcome {
        self.review_git();
        let notes = std::mem::take(&mut self.guard.lock().notes);
        Outcome {
            change: self.capture.finish(),
            git_notes: notes.into_iter().collect(),
        }
    }

    fn judge(&self, call: &HeldCall<'_>) -> Result<Verdict, NotKept> {
        let mut turn = self.capture.turn();
        let Some(operation) = turn.operation(call)? else {
            return Ok(Verdict::Continue);
        };
        if !operation.is_idle() {
            // Under bubblewrap the masks would refuse it too. Under Landlock only this does.
            if self.touches_secret(&operation) {
                return Ok(Verdict::Fail(Errno::ACCESS));
            }
            match self.guard.lock().judge(&operation, &mut turn) {
                Verdict::Continue => {}
                verdict => return Ok(verdict),
            }
        }
        turn.record(call.caller, &operation)?;
        Ok(Verdict::Continue)
    }
}

impl Watcher for Watch {
    fn hold(&mut self, call: &HeldCall<'_>) -> Verdict {
        self.judge(call).unwrap_or(Verdict::Fail(Errno::PERM))
    }
}
