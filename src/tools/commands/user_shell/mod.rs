//! The person's own shell in Open WebUI. It is a job that the model's job tools do not know of.

mod open;
mod read_user_terminal;
mod send_user_terminal_input;

use std::num::NonZeroU16;
use std::sync::Arc;

use tokio::sync::mpsc;

pub(super) use self::open::OpenShell;
pub(super) use self::read_user_terminal::ReadUserTerminal;
pub(super) use self::send_user_terminal_input::SendUserTerminalInput;
use super::Runner;
use super::job::{Job, ShellMessage};
use super::output::Output;
use crate::contract::{ErrorCode, Result, ToolContext};

/// Each cell of the model's copy of the screen takes memory.
const MAX_CELLS_ON_SIDE: NonZeroU16 = NonZeroU16::new(500).expect("it is not zero");

#[derive(Clone)]
pub(crate) struct UserShell(Arc<Job>);

/// The page's hold on a shell. Dropping it ends the shell.
pub(crate) struct Attachment {
    job: Arc<Job>,
    output: mpsc::Receiver<ShellMessage>,
}

impl Runner {
    /// `None` if the shell has ended, or is another token's, user's or chat's.
    pub(crate) fn user_shell(&self, caller: &ToolContext, id: &str) -> Option<UserShell> {
        let found = self.shells_of(caller).find(|job| job.id == id);
        found.map(UserShell)
    }

    /// The newest shell that is open in the caller's chat.
    fn open_shell(&self, caller: &ToolContext) -> Result<Arc<Job>> {
        let is_open = |job: &Arc<Job>| job.is_attached_to_browser();
        self.shells_of(caller).rfind(is_open).ok_or_else(|| {
            ErrorCode::NotFound.with(
                "The user has no shell open in this chat. Use run_command, or ask them to open \
                 one.",
            )
        })
    }

    fn shells_of(&self, caller: &ToolContext) -> impl DoubleEndedIterator<Item = Arc<Job>> {
        let jobs = self.jobs.all().into_iter();
        jobs.filter(|job| job.is_user_shell() && job.is_running() && job.chat.is_of(caller))
    }
}

impl UserShell {
    /// `None` if another socket has the shell.
    pub(crate) fn attach(&self) -> Option<Attachment> {
        Some(Attachment {
            job: Arc::clone(&self.0),
            output: self.0.browser.as_ref()?.attach()?,
        })
    }

    /// It waits while the shell reads no input, but not beyond its end.
    pub(crate) async fn type_keys(&self, keys: &[u8]) {
        self.0.send(keys, false).await;
    }

    pub(crate) async fn resize(&self, rows: NonZeroU16, columns: NonZeroU16) {
        let rows = rows.min(MAX_CELLS_ON_SIDE);
        let columns = columns.min(MAX_CELLS_ON_SIDE);
        let resize_copy = move |output: &mut Output| {
            if let Some(terminal) = &mut output.terminal {
                terminal.resize(rows, columns);
            }
        };
        self.0.with_output(resize_copy).await;
        if let Some(browser) = &self.0.browser {
            browser.resize(rows.get(), columns.get());
        }
    }

    pub(crate) fn close(&self) {
        self.0.stop.cancel();
    }
}

impl Attachment {
    /// `None` once the shell has ended, and all of its output was given.
    pub(crate) async fn next_message(&mut self) -> Option<ShellMessage> {
        tokio::select! {
            biased;
            message = self.output.recv() => message,
            () = self.job.ended() => self.output.try_recv().ok(),
        }
    }

    /// What the person should know before typing, such as that no change can be undone.
    pub(crate) fn warning(&self) -> Option<&str> {
        self.job.browser.as_ref()?.not_undoable.as_deref()
    }

    /// Why the daemon ended the shell.
    pub(crate) fn reason_for_end(&self) -> Option<String> {
        let end = self.job.end()?;
        if end.exit_code.is_some() {
            return None;
        }
        end.note
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.job.stop.cancel();
    }
}
