//! The model's recent commands, for the dock in Open WebUI.
//! Short ones are among them, which are never jobs.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::eviction::keep_latest;
use super::job::{End, Job};
use super::network::Traffic;
use super::output::{Latest, Tail};
use crate::contract::{CallId, Chat, ToolContext, text};

/// Of each token's ended commands.
const MAX_ENDED: usize = 100;
const ENDED_KEPT_FOR: Duration = Duration::from_secs(3600);
const MAX_COMMAND_BYTES: usize = 2000;

/// Oldest first.
#[derive(Default)]
pub(crate) struct Dock(Mutex<Vec<Arc<DockCommand>>>);

pub(crate) struct DockCommand {
    /// The job's id, should the command become a job.
    pub id: String,
    pub command: String,
    call_id: CallId,
    chat: Chat,
    /// What its proxy has seen, if it has one.
    traffic: Option<Arc<Traffic>>,
    tail: Arc<Tail>,
    end: watch::Receiver<Option<End>>,
}

impl Dock {
    pub(super) fn add(&self, job: &Job, tail: Arc<Tail>) {
        let is_ended_sibling = |other: &Arc<DockCommand>| {
            Arc::ptr_eq(&other.chat.token, &job.chat.token) && other.ending().is_some()
        };
        let mut commands = self.0.lock();
        keep_latest(&mut commands, MAX_ENDED, is_ended_sibling);
        commands.push(Arc::new(DockCommand {
            id: job.id.clone(),
            command: text::shortened(&job.command, MAX_COMMAND_BYTES).into_owned(),
            call_id: job.call_id,
            chat: job.chat.clone(),
            traffic: job.traffic.clone(),
            tail,
            end: job.follow_end(),
        }));
    }

    pub(crate) fn of_chat(&self, caller: &ToolContext) -> Vec<Arc<DockCommand>> {
        let commands = self.0.lock();
        let own = commands.iter().filter(|command| command.chat.is_of(caller));
        own.cloned().collect()
    }

    pub(crate) fn started_by(&self, call_id: CallId) -> Option<Arc<DockCommand>> {
        let commands = self.0.lock();
        commands
            .iter()
            .rfind(|command| command.call_id == call_id)
            .cloned()
    }

    pub(super) fn tidy(&self) {
        self.0.lock().retain(|command| {
            let end = command.end.borrow();
            end.as_ref()
                .is_none_or(|end| end.at.elapsed() < ENDED_KEPT_FOR)
        });
    }
}

impl DockCommand {
    /// `None` while it runs. Then its exit code, which it lacks if it was stopped.
    pub(crate) fn ending(&self) -> Option<Option<i32>> {
        self.end.borrow().as_ref().map(|end| end.exit_code)
    }

    /// It is on `network: "hosts"`, and has not succeeded.
    pub(crate) fn may_lack_host(&self) -> bool {
        self.traffic.is_some() && self.ending() != Some(Some(0))
    }

    /// The approvals of hosts that it was kept from, and that the operator has allowed since.
    /// A command that succeeded without them has none.
    pub(crate) fn hosts_allowed_late(&self) -> Vec<String> {
        match &self.traffic {
            Some(traffic) if self.may_lack_host() => traffic.late_approvals(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn output_since(&self, position: u64) -> Latest {
        self.tail.since(position)
    }
}
