//! Appending to the audit log. One task commits all waiting records together, so they share one disk sync.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use blake3::Hash;
use sqlx::{Connection, SqliteConnection};
use tokio::sync::{mpsc, oneshot};

use super::chain::{GENESIS, link};
use super::{Record, Result, StoreError};
use crate::contract::Time;

const MAX_BATCH: usize = 256;

enum Message {
    /// A record's JSON, and who waits for it to be on disk.
    Append(String, oneshot::Sender<Result<()>>),
    Close(oneshot::Sender<()>),
}

#[derive(Clone)]
pub(crate) struct AuditLog {
    // Every sender waits for its answer, and the rate guard bounds the senders.
    messages: mpsc::UnboundedSender<Message>,
    is_failing: Arc<AtomicBool>,
}

impl AuditLog {
    pub(super) fn start(connection: SqliteConnection) -> Self {
        let (messages, inbox) = mpsc::unbounded_channel();
        let is_failing = Arc::<AtomicBool>::default();
        tokio::spawn(Writer { connection, head: None, is_failing: Arc::clone(&is_failing) }.serve(inbox));
        Self { messages, is_failing }
    }

    /// Whether the latest commit failed.
    pub(crate) fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed)
    }

    /// Queues the record at once. The future resolves when it is durable.
    pub(crate) fn append(&self, record: &Record<'_>) -> impl Future<Output = Result<()>> + use<> {
        let (done, committed) = oneshot::channel();
        match serde_json::to_string(record) {
            Ok(json) => drop(self.messages.send(Message::Append(json, done))),
            Err(error) => drop(done.send(Err(error.into()))),
        }
        async { committed.await.unwrap_or_else(|_| Err(StoreError("the audit log is closed".to_owned()))) }
    }

    /// Commits what is queued, and closes the file.
    pub(super) async fn close(&self) {
        let (done, closed) = oneshot::channel();
        drop(self.messages.send(Message::Close(done)));
        drop(closed.await);
    }
}

#[derive(Clone, Copy)]
struct Head {
    seq: i64,
    hash: Hash,
    recorded: Time,
    written: i64,
}

struct Writer {
    connection: SqliteConnection,
    /// Unknown at the start and after a failed commit, which may have reached the disk all the same.
    head: Option<Head>,
    is_failing: Arc<AtomicBool>,
}

impl Writer {
    async fn serve(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        let mut messages = Vec::new();
        let mut closer = None;
        while closer.is_none() && inbox.recv_many(&mut messages, MAX_BATCH).await > 0 {
            let (mut records, mut waiting) = (Vec::new(), Vec::new());
            for message in messages.drain(..) {
                match message {
                    Message::Append(record, done) => {
                        records.push(record);
                        waiting.push(done);
                    }
                    Message::Close(done) => closer = Some(done),
                }
            }
            let committed = self.commit(records).await.map_err(|error| error.0);
            self.is_failing.store(committed.is_err(), Ordering::Relaxed);
            for done in waiting {
                drop(done.send(committed.clone().map_err(StoreError)));
            }
        }
        if let Err(error) = self.connection.close().await {
            tracing::warn!(%error, "the audit log did not close cleanly");
        }
        drop(closer);
    }

    async fn commit(&mut self, mut records: Vec<String>) -> Result<()> {
        let mut head = match self.head.take() {
            Some(head) => head,
            None => self.read_head().await?,
        };
        let first_seq = head.seq + 1;
        // It never goes back, even when the clock does, so a time can be found by bisection.
        head.recorded = head.recorded.max(Time::now());
        let recorded = head.recorded.to_string();
        let mut hashes = Vec::with_capacity(records.len() * blake3::OUT_LEN);
        for record in &mut records {
            head.seq += 1;
            *record = format!(r#"{{"seq":{},"recorded":"{recorded}",{}"#, head.seq, &record[1..]);
            head.hash = link(&head.hash, record);
            head.written += record.len() as i64;
            hashes.extend_from_slice(head.hash.as_bytes());
        }
        // One statement for any number of records is one transaction and one trip to SQLite's thread.
        sqlx::query("INSERT INTO audit (seq, record, hash, written) SELECT ?1 + key, value, substr(?2, key * 32 + 1, 32), ?4 FROM json_each(?3)")
            .bind(first_seq)
            .bind(hashes)
            .bind(serde_json::to_string(&records)?).bind(head.written)
            .execute(&mut self.connection)
            .await?;
        self.head = Some(head);
        Ok(())
    }

    async fn read_head(&mut self) -> Result<Head> {
        let last: Option<(i64, Vec<u8>, Option<String>, i64)> =
            sqlx::query_as("SELECT seq, hash, recorded, written FROM audit ORDER BY seq DESC LIMIT 1")
                .fetch_optional(&mut self.connection)
                .await?;
        let (seq, hash, recorded, written) = last.unwrap_or_default();
        // A damaged last row is for `verify` to report. It must not stop new records.
        Ok(Head {
            seq,
            written,
            hash: Hash::from_slice(&hash).unwrap_or(GENESIS),
            recorded: recorded.and_then(|time| time.parse().ok()).unwrap_or(Time::EPOCH),
        })
    }
}
