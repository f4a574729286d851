//! Recording the files that a command changed, which are known only when it ends.
//!
//! The log finds them by the call's record, so they must follow it. A command can end before that
//! record is written, or hours after.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::Registry;
use super::bounds::masked_text;
use crate::contract::{CallId, Effect, NetChange, WorkspacePath};
use crate::store::{CallRecord, Record, StoreError};

/// The log finds a command by this many of its paths.
const MAX_PATHS: usize = 20_000;

/// Shared by a call and its running tool.
#[derive(Default)]
pub(super) struct ChangedFiles(Mutex<State>);

#[derive(Default)]
struct State {
    is_call_recorded: bool,
    waiting: Vec<String>,
    changed_nothing: bool,
}

impl Registry {
    fn recorded_paths<'a>(&self, paths: impl Iterator<Item = &'a PathBuf>) -> Vec<String> {
        let record = |path: &PathBuf| {
            masked_text(
                &WorkspacePath::show(path, Path::new("")),
                4096,
                &self.secrets,
            )
        };
        paths.take(MAX_PATHS).map(record).collect()
    }

    /// For a call that has its record.
    pub(crate) fn record_changed(
        &self,
        call_id: CallId,
        token: &str,
        paths: &[PathBuf],
    ) -> impl Future<Output = Result<(), StoreError>> + use<> {
        self.append_changed(call_id, token, &self.recorded_paths(paths.iter()))
    }

    fn append_changed(
        &self,
        call_id: CallId,
        token: &str,
        paths: &[String],
    ) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let record = Record::Changes {
            call_id,
            token,
            paths,
        };
        let appended = (!paths.is_empty()).then(|| self.store.audit.append(&record));
        async {
            match appended {
                Some(appended) => appended.await,
                None => Ok(()),
            }
        }
    }
}

impl ChangedFiles {
    /// The record is queued at once. The future resolves when it is durable, or waits for the call's.
    pub(super) fn report(
        &self,
        registry: &Registry,
        call_id: CallId,
        token: &str,
        change: &NetChange,
    ) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let mut paths = registry.recorded_paths(change.all_paths());
        let mut state = self.0.lock();
        if !state.is_call_recorded {
            state.waiting = std::mem::take(&mut paths);
            state.changed_nothing = change.is_known_to_be_nothing();
        }
        registry.append_changed(call_id, token, &paths)
    }

    /// Queues the call's record, and the changes that wait for it.
    pub(super) fn record_call(
        &self,
        registry: &Registry,
        record: &mut CallRecord,
    ) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let mut state = self.0.lock();
        state.is_call_recorded = true;
        // With the network, a command can change things that are no files.
        if state.changed_nothing && !record.effects.iter().flatten().any(Effect::has_network) {
            record.changed = false;
        }
        let call = registry.store.audit.append(&Record::Call(record));
        let changes = registry.append_changed(record.call_id, &record.token, &state.waiting);
        async { call.await.and(changes.await) }
    }
}
