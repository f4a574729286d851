//! The model's recent commands, for the dock in Open WebUI. Short ones are among them, which are never jobs.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::eviction::keep_latest;
use super::job::{End, Job};
use super::output::{Latest, Tail};
use crate::contract::{Chat, ToolContext, text};

/// Of each token's ended commands.
const MAX_ENDED: usize = 100;
const ENDED_KEPT_FOR: Duration = Duration::from_secs(3600);
const MAX_COMMAND_BYTES: usize = 2000;

/// Oldest first.
#[derive(Default)]
pub(crate) struct Dock(Mutex<Vec<Arc<DockCommand>>>);

pub(crate) struct DockCommand {
    /// Its job's, if it becomes one.
    pub id: String,
    pub command: String,
    chat: Chat,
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
            chat: job.chat.clone(),
            tail,
            end: job.follow_end(),
        }));
    }

    pub(crate) fn of_chat(&self, caller: &ToolContext) -> Vec<Arc<DockCommand>> {
        let commands = self.0.lock();
        let own = commands.iter().filter(|command| command.chat.is_of(caller));
        own.cloned().collect()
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

    pub(crate) fn output_since(&self, position: u64) -> Latest {
        self.tail.since(position)
    }
}
