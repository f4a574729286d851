//! What stands behind a command's write gate: the guards, and the record of its changes.

use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::git_guard::GitGuard;
use crate::contract::NetChange;
use crate::sandbox::commands::{HeldCall, Masks, Verdict, Watcher};
use crate::tools::workspace::Capture;

/// Cheap to clone. All of this blocks.
#[derive(Clone)]
pub(super) struct Watch {
    pub capture: Arc<Capture>,
    masks: Arc<Masks>,
    guard: Arc<Mutex<GitGuard>>,
}

impl Watch {
    pub(super) fn new(capture: Arc<Capture>, masks: &Arc<Masks>, guard: GitGuard) -> Self {
        Self {
            capture,
            masks: Arc::clone(masks),
            guard: Arc::new(Mutex::new(guard)),
        }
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
}

impl Watcher for Watch {
    fn hold(&mut self, call: &HeldCall<'_>) -> Verdict {
        let mut turn = self.capture.turn();
        let Some(operation) = turn.operation(call) else {
            return Verdict::Continue;
        };
        if !operation.is_idle() {
            // Under bubblewrap the masks would refuse it too. Under Landlock only this does.
            if operation.paths().any(|path| self.masks.is_secret(path)) {
                return Verdict::Fail(Errno::ACCESS);
            }
            match self.guard.lock().judge(&operation, &mut turn) {
                Verdict::Continue => {}
                verdict => return verdict,
            }
        }
        turn.record(call.caller, &operation);
        Verdict::Continue
    }
}
