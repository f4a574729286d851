//! What a running tool tells the registry, and asks of it.

mod hosts;

use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::sync::mpsc;

pub(super) use self::hosts::AskedHosts;
use super::bounds::masked_text;
use super::command_reports::CommandReports;
use super::{EventKind, Patience, Registry};
use crate::contract::{
    AskingCommand, CallId, CommandEnd, HostRecord, HostVerdict, JobEnd, NetChange, Observer,
    Progress, Result, ToolContext,
};
use crate::policy::Grant;
use crate::store::Record;

pub(super) struct Reporter {
    pub registry: Arc<Registry>,
    pub context: Arc<ToolContext>,
    pub call_id: CallId,
    pub tool: String,
    pub caller: Option<mpsc::Sender<Progress>>,
    pub grant: Option<Arc<Grant>>,
    pub command_reports: Arc<CommandReports>,
    /// When the call arrived.
    pub started: Instant,
    pub patience: Patience,
    pub asked_hosts: AskedHosts,
}

impl Observer for Reporter {
    fn progress(&self, mut progress: Progress) {
        let registry = &self.registry;
        let event = || {
            json!({
                "call_id": self.call_id,
                "token": self.context.token_name(),
                "session": self.context.session(),
                "tool": self.tool,
                "message": masked_text(&progress.message, 16 * 1024, &registry.secrets),
                "stream": progress.stream,
            })
        };
        registry
            .events
            .publish(EventKind::ToolCallProgress, &self.context.token, event);
        if let Some(caller) = &self.caller {
            registry.secrets.hide_own_in(&mut progress.message);
            drop(caller.try_send(progress));
        }
    }

    fn may_contact(&self, host: &str) -> bool {
        self.grant
            .as_ref()
            .is_none_or(|grant| grant.lets_contact(host))
    }

    fn judge_host(&self, host: &str, command: &AskingCommand) -> HostVerdict {
        self.verdict_on(host, command)
    }

    fn record_hosts(&self, mut hosts: Vec<HostRecord>) -> BoxFuture<'static, Result<()>> {
        for record in &mut hosts {
            record.host = self.registry.secrets.mask(&record.host).into_owned();
        }
        let appended = self.registry.store.audit.append(&Record::Hosts {
            call_id: self.call_id,
            token: self.context.token_name(),
            hosts: &hosts,
        });
        async { Ok(appended.await?) }.boxed()
    }

    fn may_write(&self, path: &str, can_be_undone: bool) -> bool {
        self.grant
            .as_ref()
            .is_none_or(|grant| grant.lets_write(path, can_be_undone))
    }

    fn hide_secrets_in(&self, text: &mut String) {
        self.registry.secrets.hide_own_in(text);
    }

    fn files_changed(&self, change: &NetChange) -> BoxFuture<'static, ()> {
        let token = self.context.token_name();
        let recorded =
            self.command_reports
                .report_files(&self.registry, self.call_id, token, change);
        // The log's failure shows in the next call, and the journal has the changes.
        recorded.map(drop).boxed()
    }

    fn command_ended(&self, end: CommandEnd) {
        self.command_reports.report_end(&self.registry, end);
    }

    fn job_ended(&self, end: JobEnd) {
        let token = Arc::clone(&self.context.token);
        self.command_reports
            .report_job_end(&self.registry, self.call_id, token, end);
    }
}
