//! Appending to the audit log.

use std::path::Path;
use std::sync::{Arc, mpsc};

use tokio::sync::oneshot;

use super::writer::{Entry, LatestFailure, Message, Writer};
use super::{Record, Result, StoreError};

#[derive(Clone)]
pub(crate) struct AuditLog {
    // Every sender waits for its answer, and the rate guard bounds the senders.
    messages: mpsc::Sender<Message>,
    failure: LatestFailure,
}

impl AuditLog {
    /// `folder` holds a migrated database.
    pub(super) fn start(folder: &Path) -> Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let failure = LatestFailure::default();
        let writer = Writer::open(folder, Arc::clone(&failure))?;
        let thread = std::thread::Builder::new()
            .name("audit".to_owned())
            .spawn(move || writer.serve(&inbox));
        thread.map_err(|error| {
            StoreError::Other(format!("the audit log's thread did not start: {error}"))
        })?;
        Ok(Self { messages, failure })
    }

    /// Why the latest commit failed, if it did.
    pub(crate) fn failure(&self) -> Option<StoreError> {
        self.failure.lock().clone()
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
                .unwrap_or_else(|_| Err(StoreError::Other("the audit log is closed".to_owned())))
        }
    }

    /// Refuses every record from now on.
    pub(super) fn note_damage(&self, damage: StoreError) {
        drop(self.messages.send(Message::Damaged(damage)));
    }

    /// Commits what is queued, and closes the file.
    pub(super) async fn close(&self) {
        let (done, closed) = oneshot::channel();
        drop(self.messages.send(Message::Close(done)));
        drop(closed.await);
    }
}
