//! A change that is planned and not yet made.

use std::path::Path;
use std::sync::Arc;

use super::PlannedStep;
use super::commit::Commit;
use crate::contract::{Call, ErrorCode, Footprint, Result, WorkspacePath, blocking, text};
use crate::sandbox::files::{PathLock, Stamp, View};
use crate::store::{ContentsHold, Journal};

/// What a step's own row takes in the journal, roughly.
const ROW_BYTES: u64 = 400;

/// A change to the workspace that is planned and not yet made. It holds the lock on its files.
#[derive(Debug)]
pub struct Change {
    view: View,
    steps: Vec<PlannedStep>,
    footprint: Footprint,
    _lock: PathLock,
    _hold: Option<ContentsHold>,
}

impl Change {
    pub(crate) fn new(
        view: View,
        lock: PathLock,
        steps: Vec<PlannedStep>,
        max_journalled: u64,
    ) -> Self {
        let bytes_to_keep: u64 = steps.iter().map(PlannedStep::bytes_to_keep).sum();
        let footprint = Footprint {
            bytes: bytes_to_keep + ROW_BYTES * steps.len() as u64,
            fits: bytes_to_keep <= max_journalled,
        };
        Self {
            view,
            steps,
            footprint,
            _lock: lock,
            _hold: None,
        }
    }

    /// For a change that reads from the journal, whose contents must stay until it is made.
    pub(crate) fn holding(self, hold: ContentsHold) -> Self {
        Self {
            _hold: Some(hold),
            ..self
        }
    }

    pub(crate) fn is_undoable(&self) -> bool {
        self.footprint.fits
    }

    pub(crate) fn footprint(&self) -> Footprint {
        self.footprint
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// An embedded tool can plan a change while it runs, after its grant was chosen.
    pub(super) fn check_granted(&self, call: &Call) -> Result<()> {
        for planned in &self.steps {
            if planned.step.makes_folder() {
                continue;
            }
            let path = WorkspacePath::show(planned.step.target(), Path::new(""));
            if !call.observer.may_write(&path, self.is_undoable()) {
                return Err(ErrorCode::AccessDenied.with(format!(
                    "The grant for this call does not cover the change to {}. Ask the operator.",
                    text::quoted(&self.view.show(planned.step.target()))
                )));
            }
        }
        Ok(())
    }

    /// Gives the stamp of the last file written.
    pub(crate) async fn commit(self, journal: &Arc<Journal>, call: &Call) -> Result<Option<Stamp>> {
        if self.is_empty() {
            return Ok(None);
        }
        let journal = Arc::clone(journal);
        let call = call.clone();
        blocking(move || {
            // The thread owns the whole change, so the lock lasts even if this future is dropped.
            let mut change = self;
            let commit = Commit::new(&change.view, &journal, &call, change.is_undoable());
            commit.make(&mut change.steps)
        })
        .await
    }
}
