//! A call's record, its events and its metrics.

use futures_util::FutureExt;
use serde_json::{Value, json};

use super::Attempt;
use crate::contract::{Effect, Intent, Result, ToolError, text};
use crate::registry::bounds::{self, for_record, masked_text};
use crate::registry::{DecidedBy, EventKind, Reply, named_paths};
use crate::store::{CallRecord, Record};

const MAX_RECORDED_EFFECTS: usize = 100;
const MAX_RECORDED_DIFF: usize = 16 * 1024;
const MAX_DETAIL: usize = 4096;

impl Attempt {
    pub(super) fn decided_by(&mut self, decider: DecidedBy<'_>) {
        self.record.decided_by = decider.render();
    }

    pub(super) fn note_caller(&mut self) {
        let mask = |label: &str| self.registry.secrets.mask(label).into_owned();
        self.record.username = self.context.username().map(mask);
        self.record.session = self.context.session().map(mask);
    }

    pub(super) fn note_arguments(&mut self, arguments: &Value) {
        self.record.arguments = for_record(arguments, bounds::ARGUMENTS, &self.registry.secrets);
    }

    pub(super) fn note_intent(&mut self, intent: &Intent) {
        let secrets = &self.registry.secrets;
        let effects = intent.effects.iter().take(MAX_RECORDED_EFFECTS);
        self.record.effects = Some(
            effects
                .map(|effect| effect.with_texts(|text| masked_text(text, 4096, secrets)))
                .collect(),
        );
        self.record.diff = intent
            .preview
            .diff
            .as_deref()
            .map(|diff| masked_text(diff, MAX_RECORDED_DIFF, secrets));
    }

    /// For the calls whose effects do not hold their paths: those never planned, and those with
    /// `reveal`.
    fn note_named_paths(&mut self) {
        let is_wanted = match self.record.effects.as_deref() {
            None => true,
            Some([Effect::Command(command)]) => !command.reveal.is_empty(),
            Some(_) => false,
        };
        if is_wanted {
            let arguments = &self.record.arguments;
            let paths = named_paths::find(arguments, &self.context, &self.registry.workspace);
            let mask = |path: &String| masked_text(path, 4096, &self.registry.secrets);
            self.record.named_paths = paths.iter().map(mask).collect();
        }
    }

    pub(super) async fn record_intent(&mut self) -> Result<()> {
        if !self.has_intent {
            if self.idempotency.is_some() {
                Box::pin(self.hold_key()).await?;
            }
            self.registry
                .store
                .audit
                .append(&Record::Intent(&self.record))
                .await?;
            self.has_intent = true;
        }
        Ok(())
    }

    pub(super) fn count(&self, outcome: &str) {
        // A made-up name must not become a label, or an agent could grow the metrics without end.
        let tool = if self.registry.tools.holds(&self.record.tool) {
            &self.record.tool
        } else {
            "unknown"
        };
        let duration = self.has_run.then(|| self.started.elapsed());
        self.registry.metrics.count(tool, outcome, duration);
    }

    pub(super) fn publish(&self, kind: EventKind) {
        self.registry.events.publish(kind, &self.context.token, || {
            json!(self.record.clone().without_results())
        });
    }

    pub(super) async fn repeat(&mut self, reply: Reply) -> Reply {
        let replay = Record::Replay {
            call_id: reply.call_id,
            token: self.context.token_name(),
        };
        match self.registry.store.audit.append(&replay).await {
            Ok(()) => reply,
            Err(error) => self.reply(Err(error.into())),
        }
    }

    pub(super) async fn finish(&mut self, result: Result<Value>) -> Reply {
        let mut reply = self.reply(result.map_err(|error| self.masked_error(error)));
        self.note_named_paths();
        self.note_result(&reply);
        let record = &mut self.record;
        let recorded = self
            .command_reports
            .record_call(&self.registry, record)
            .await;
        tracing::debug!(
            call = %record.call_id,
            token = record.token,
            tool = ?record.tool,
            outcome = record.outcome,
            ms = record.duration_ms
        );
        self.count(&self.record.outcome);
        if self.idempotency.is_some() {
            Box::pin(self.settle_key(self.has_run.then_some(&reply))).await;
        }
        match recorded {
            Ok(()) if reply.result.is_ok() => self.publish(EventKind::ToolCallFinished),
            Ok(()) => self.publish(EventKind::ToolCallError),
            Err(cause) => {
                let mut error = ToolError::from(cause);
                if self.has_intent {
                    error.detail += " The call itself was carried out, \
                                     so look at what it did before you repeat it.";
                    self.record_later();
                }
                reply.result = Err(error);
            }
        }
        reply
    }

    fn masked_error(&self, mut error: ToolError) -> ToolError {
        self.registry.secrets.hide_own_in(&mut error.detail);
        error.detail = text::shortened(&error.detail, MAX_DETAIL).into_owned();
        error
    }

    fn note_result(&mut self, reply: &Reply) {
        let secrets = &self.registry.secrets;
        let record = &mut self.record;
        record.duration_ms = reply.duration_ms;
        match &reply.result {
            Ok(output) => {
                record.outcome = CallRecord::OK.to_owned();
                record.output = Some(for_record(output, bounds::OUTPUT, secrets));
            }
            Err(error) => {
                record.outcome = error.code.to_string();
                record.error = Some(masked_text(&error.detail, 1024, secrets));
            }
        }
    }

    /// For a call that was carried out while the log could not be written.
    fn record_later(&self) {
        let record = self.record.clone();
        self.registry.record_eventually(move |registry| {
            let appended = registry.store.audit.append(&Record::Call(&record));
            appended.map(|done| done.is_ok())
        });
    }
}
