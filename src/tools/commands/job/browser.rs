//! What joins a shell's terminal to the one in the person's browser.

use std::os::fd::OwnedFd;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::contract::blocking;
use crate::sandbox::commands::resize_terminal;

/// With this many reads unsent, the shell waits for the browser.
const BACKLOG: usize = 16;

/// What the person's terminal is to show.
pub(crate) enum ShellMessage {
    Output(Vec<u8>),
    /// The daemon's own words.
    Notice(String),
}

pub(in crate::tools::commands) struct BrowserTerminal {
    /// Why what the shell changes cannot be undone.
    pub not_undoable: Option<String>,
    /// `None` once the shell has ended, since a machine has only so many terminals.
    terminal: Mutex<Option<OwnedFd>>,
    output: mpsc::Sender<ShellMessage>,
    /// The other end of `output`, until a socket takes it.
    unattached: Mutex<Option<mpsc::Receiver<ShellMessage>>>,
}

impl BrowserTerminal {
    pub(super) fn new(terminal: Option<OwnedFd>, not_undoable: Option<String>) -> Self {
        let (output, receiver) = mpsc::channel(BACKLOG);
        Self {
            not_undoable,
            terminal: Mutex::new(terminal),
            output,
            unattached: Mutex::new(Some(receiver)),
        }
    }

    pub(super) async fn show(&self, bytes: &[u8]) {
        if !bytes.is_empty() {
            // With the socket gone, the shell is about to end.
            drop(self.output.send(ShellMessage::Output(bytes.to_vec())).await);
        }
    }

    /// Never waits for the browser. While the browser is behind, the notice is left for later.
    pub(super) async fn notify(
        &self,
        take_notice: impl FnOnce() -> Option<String> + Send + 'static,
    ) {
        if let Ok(slot) = self.output.try_reserve()
            && let Some(notice) = blocking(take_notice).await
        {
            slot.send(ShellMessage::Notice(notice));
        }
    }

    pub(super) fn release_terminal(&self) {
        self.terminal.lock().take();
    }

    pub(in crate::tools::commands) fn attach(&self) -> Option<mpsc::Receiver<ShellMessage>> {
        self.unattached.lock().take()
    }

    pub(in crate::tools::commands) fn is_attached(&self) -> bool {
        self.unattached.lock().is_none() && !self.output.is_closed()
    }

    pub(in crate::tools::commands) fn resize(&self, rows: u16, columns: u16) {
        if let Some(terminal) = &*self.terminal.lock()
            && let Err(error) = resize_terminal(terminal, rows, columns)
        {
            tracing::debug!(%error, "a shell's terminal could not be resized");
        }
    }
}
