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

    fn touches_secret(&self, operation: &Operation) -> bool {
        let mut secrets = self.secrets.lock();
        if operation
            .paths()
            .flat_map(Path::ancestors)
            .any(|place| secrets.get(place).is_some())
        {
            return true;
        }
        if let Operation::Rename { from, to, .. } = operation
            && let Some((from, to)) = from.path.as_deref().zip(to.path.as_deref())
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

    /// For when the command has ended. Gives its change, and what the git guard has to say.
    pub(super) fn finish(&self) -> (NetChange, Vec<String>) {
        self.review_git();
        let notes = std::mem::take(&mut self.guard.lock().notes);
        (self.capture.finish(), notes.into_iter().collect())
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
