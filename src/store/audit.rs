//! Appending to the audit log.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use tokio::sync::oneshot;

use super::writer::{Entry, Message, Writer};
use super::{Record, Result, StoreError};

#[derive(Clone)]
pub(crate) struct AuditLog {
    // Every sender waits for its answer, and the rate guard bounds the senders.
    messages: mpsc::Sender<Message>,
    is_failing: Arc<AtomicBool>,
}

impl AuditLog {
    /// `file` is a migrated database.
    pub(super) fn start(file: &Path) -> Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let is_failing = Arc::<AtomicBool>::default();
        let writer = Writer::open(file, Arc::clone(&is_failing))?;
        let thread = std::thread::Builder::new()
            .name("audit".to_owned())
            .spawn(move || writer.serve(&inbox));
        thread.map_err(|error| {
            StoreError(format!("the audit log's thread did not start: {error}"))
        })?;
        Ok(Self {
            messages,
            is_failing,
        })
    }

    /// Whether the latest commit failed.
    pub(crate) fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed)
    }

    /// Queues the record at once. The future resolves when it is durable.
    pub(crate) fn append(&self, record: &Record<'_>) -> impl Future<Output = Result<()>> + use<> {
        let (done, committed) = oneshot::channel();
        match Entry::of(record) {
            Ok(entry) => drop(self.messages.send(Message::Append(entry, done))),
            Err(error) => drop(done.send(Err(error))),
        }
        async {
            committed
                .await
                .unwrap_or_else(|_| Err(StoreError("the audit log is closed".to_owned())))
        }
    }

    /// Commits what is queued, and closes the file.
    pub(super) async fn close(&self) {
        let (done, closed) = oneshot::channel();
        drop(self.messages.send(Message::Close(done)));
        drop(closed.await);
    }
}
