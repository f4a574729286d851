//! Recording what is known only when a command ends: how it ended, and the files that it changed.
//!
//! The log finds them by the call's record, so they must follow it. A command can end before that
//! record is written, or hours after.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::bounds::{self, for_record, masked_text};
use super::{EventKind, Registry};
use crate::contract::{CallId, CommandEnd, Effect, JobEnd, NetChange, Token, WorkspacePath, text};
use crate::store::{CallRecord, Record, StoreError};

/// The log finds a command by this many of its paths.
const MAX_PATHS: usize = 20_000;
/// For a job's `stdout_end` and `stderr_end`.
const END_BYTES: usize = 500;

/// Shared by a call and its running tool.
#[derive(Default)]
pub(super) struct CommandReports(Mutex<State>);

#[derive(Default)]
struct State {
    is_call_recorded: bool,
    /// Changed paths, which are recorded after the call.
    waiting_paths: Vec<String>,
    changed_nothing: bool,
    end: Option<CommandEnd>,
    job_end: Option<EndedJob>,
}

struct EndedJob {
    token: Arc<Token>,
    end: JobEnd,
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

    fn recorded_end(&self, end: CommandEnd) -> CommandEnd {
        let record = |text: String| bounds::printed(&text, &self.secrets);
        CommandEnd {
            stdout: end.stdout.map(record),
            stderr: end.stderr.map(record),
            ..end
        }
    }

    fn job_record(&self, end: JobEnd) -> Value {
        let command = self.recorded_end(end.command);
        let end_of = |text: &Option<String>| {
            text::suffix(text.as_deref().unwrap_or_default(), END_BYTES).to_owned()
        };
        json!({
            "job_id": end.job_id,
            "exit_code": command.exit_code,
            "timed_out": command.timed_out,
            "killed": command.killed,
            "duration_ms": end.duration_ms,
            "note": for_record(&json!(end.note), bounds::OUTPUT, &self.secrets),
            "stdout_end": end_of(&command.stdout),
            "stderr_end": end_of(&command.stderr),
            "stdout": command.stdout,
            "stderr": command.stderr,
        })
    }

    fn record_job_end(self: &Arc<Self>, call_id: CallId, token: Arc<Token>, end: JobEnd) {
        let event = json!({"call_id": call_id, "job_id": end.job_id, "token": token.name});
        let has_failed = end.command.is_failure();
        let job = self.job_record(end);
        let registry = Arc::clone(self);
        self.record_eventually(move |_| {
            let appended = registry.store.audit.append(&Record::JobEnd {
                call_id,
                token: &token.name,
                job: job.clone(),
                has_failed,
            });
            let registry = Arc::clone(&registry);
            let token = Arc::clone(&token);
            let event = event.clone();
            async move {
                if appended.await.is_err() {
                    return false;
                }
                registry
                    .events
                    .publish(EventKind::JobEnded, &token, || event);
                true
            }
        });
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
        let appended = if paths.is_empty() {
            None
        } else {
            Some(self.store.audit.append(&record))
        };
        async {
            match appended {
                Some(appended) => appended.await,
                None => Ok(()),
            }
        }
    }
}

impl CommandReports {
    pub(super) fn report_end(&self, registry: &Registry, end: CommandEnd) {
        self.0.lock().end = Some(registry.recorded_end(end));
    }

    pub(super) fn report_job_end(
        &self,
        registry: &Arc<Registry>,
        call_id: CallId,
        token: Arc<Token>,
        end: JobEnd,
    ) {
        let mut state = self.0.lock();
        if state.is_call_recorded {
            registry.record_job_end(call_id, token, end);
        } else {
            state.job_end = Some(EndedJob { token, end });
        }
    }

    /// The record is queued at once. The future resolves when it is durable, or waits for the
    /// call's.
    pub(super) fn report_files(
        &self,
        registry: &Registry,
        call_id: CallId,
        token: &str,
        change: &NetChange,
    ) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let mut paths = registry.recorded_paths(change.all_paths());
        let mut state = self.0.lock();
        if !state.is_call_recorded {
            state.waiting_paths = std::mem::take(&mut paths);
            state.changed_nothing = change.is_known_to_be_nothing();
        }
        registry.append_changed(call_id, token, &paths)
    }

    /// Queues the call's record, and the reports that wait for it.
    pub(super) fn record_call(
        &self,
        registry: &Arc<Registry>,
        record: &mut CallRecord,
    ) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let mut state = self.0.lock();
        state.is_call_recorded = true;
        // With the network, a command can change things that are no files.
        if state.changed_nothing && !record.effects.iter().flatten().any(Effect::has_network) {
            record.changed = false;
        }
        record.command = state.end.take().unwrap_or_default();
        let call = registry.store.audit.append(&Record::Call(record));
        let changes = registry.append_changed(record.call_id, &record.token, &state.waiting_paths);
        if let Some(EndedJob { token, end }) = state.job_end.take() {
            registry.record_job_end(record.call_id, token, end);
        }
        async { call.await.and(changes.await) }
    }
}
