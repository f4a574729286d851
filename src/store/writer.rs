//! The thread that writes the audit log. It commits all waiting records together, so they share one disk sync.
//!
//! Every call waits for it, so it drives SQLite itself, with rusqlite. Through sqlx, each commit would wait twice
//! for a turn on the async threads, which are busiest just when the log is.

use std::path::Path;
use std::sync::{Arc, mpsc};

use blake3::Hash;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};
use tokio::sync::oneshot;

use super::chain::{GENESIS, link};
use super::database::Database;
use super::open_files::OpenFiles;
use super::{CallRecord, Record, Result, StoreError};
use crate::contract::{CallId, Effect, Time};

const MAX_BATCH: usize = 256;
const USUAL_RECORD_BYTES: usize = 2048;

pub(super) type LatestFailure = Arc<Mutex<Option<StoreError>>>;

pub(super) enum Message {
    /// The sender is answered once the entry is on disk.
    Append(Entry, oneshot::Sender<Result<()>>),
    /// Another connection found the file damaged. Commits would still succeed, and be lost.
    Damaged(StoreError),
    Close(oneshot::Sender<()>),
}

/// A record, and what the tables beside the log need of it.
#[derive(Default)]
pub(super) struct Entry {
    json: String,
    paths: Vec<String>,
    /// Set if the call goes into `failed_calls`.
    failure: Option<Failure>,
    /// The paths and the failure point to this call's record, and not to the entry itself.
    belongs_to: Option<CallId>,
    opens: Option<CallId>,
    closes: Option<CallId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Failure {
    /// The call's outcome is an error.
    Call,
    /// The call went well, but its command failed.
    Command,
}

impl Entry {
    pub(super) fn of(record: &Record<'_>) -> Result<Self> {
        let mut json = Vec::with_capacity(USUAL_RECORD_BYTES);
        serde_json::to_writer(&mut json, record)?;
        let mut entry = Self {
            json: String::from_utf8(json).expect("JSON is UTF-8"),
            ..Self::default()
        };
        match record {
            Record::Intent(call) => {
                entry.paths = paths_of(call);
                entry.opens = Some(call.call_id);
            }
            Record::Call(call) => {
                entry.paths = paths_of(call);
                if call.is_error() {
                    entry.failure = Some(Failure::Call);
                } else if call.has_failed() {
                    entry.failure = Some(Failure::Command);
                }
                entry.closes = Some(call.call_id);
            }
            Record::Changes { call_id, paths, .. } => {
                entry.paths = paths.to_vec();
                entry.belongs_to = Some(*call_id);
            }
            Record::JobEnd {
                call_id,
                has_failed,
                ..
            } => {
                entry.failure = has_failed.then_some(Failure::Command);
                entry.belongs_to = Some(*call_id);
            }
            _ => {}
        }
        Ok(entry)
    }
}

fn paths_of(call: &CallRecord) -> Vec<String> {
    let effects = call.effects.iter().flatten();
    let touched = effects.filter_map(|effect| match effect {
        Effect::Read { path, .. } | Effect::Write { path, .. } => Some(path),
        Effect::Command(_) | Effect::Network { .. } | Effect::Action { .. } => None,
    });
    touched.chain(&call.named_paths).cloned().collect()
}

/// The last record of the log.
#[derive(Clone, Copy)]
struct Head {
    seq: i64,
    hash: Hash,
    recorded: Time,
    /// The bytes of all records so far, pruned ones included.
    written: i64,
}

pub(super) struct Writer {
    connection: Connection,
    /// Unknown at the start and after a failed commit, which may have reached the disk all the same.
    head: Option<Head>,
    files: OpenFiles,
    damage: Option<StoreError>,
    failure: LatestFailure,
}

impl Writer {
    pub(super) fn open(folder: &Path, failure: LatestFailure) -> Result<Self> {
        let connection = Database::Main.connect(folder)?;
        Ok(Self {
            connection,
            head: None,
            files: OpenFiles::of(Database::Main, folder),
            damage: None,
            failure,
        })
    }

    pub(super) fn serve(mut self, inbox: &mpsc::Receiver<Message>) {
        let mut entries = Vec::new();
        let mut waiting = Vec::new();
        let mut closer = None;
        while closer.is_none()
            && let Ok(first) = inbox.recv()
        {
            let batch = std::iter::once(first).chain(inbox.try_iter());
            for message in batch.take(MAX_BATCH) {
                match message {
                    Message::Append(entry, done) => {
                        entries.push(entry);
                        waiting.push(done);
                    }
                    Message::Damaged(damage) => self.damage = Some(damage),
                    Message::Close(done) => closer = Some(done),
                }
            }
            let committed = self.check_file().and_then(|()| {
                self.commit(&entries)
                    .map_err(|error| StoreError::of_rusqlite(Database::Main, &error))
            });
            *self.failure.lock() = committed.clone().err();
            for done in waiting.drain(..) {
                drop(done.send(committed.clone()));
            }
            entries.clear();
        }
        if let Err((_, error)) = self.connection.close() {
            tracing::warn!(%error, "the audit log did not close cleanly");
        }
        drop(closer);
    }

    fn check_file(&self) -> Result<()> {
        match &self.damage {
            Some(damage) => Err(damage.clone()),
            None => self.files.check_in_place(),
        }
    }

    fn commit(&mut self, entries: &[Entry]) -> rusqlite::Result<()> {
        let known_head = self.head.take();
        // rusqlite's own transactions would parse their statements anew for each commit.
        let log = &self.connection;
        let run = |statement| log.prepare_cached(statement)?.execute(());
        run("BEGIN IMMEDIATE")?;
        let append_and_commit = || -> rusqlite::Result<Head> {
            let mut head = match known_head {
                Some(head) => head,
                None => read_head(log)?,
            };
            // `recorded` never goes back, even when the clock does, so bisection can find a time.
            head.recorded = head.recorded.max(Time::now());
            append(log, &mut head, entries)?;
            run("COMMIT")?;
            Ok(head)
        };
        match append_and_commit() {
            Ok(head) => {
                self.head = Some(head);
                Ok(())
            }
            Err(error) => {
                // After some errors SQLite has rolled back by itself, and then this rollback fails.
                drop(run("ROLLBACK"));
                Err(error)
            }
        }
    }
}

fn append(log: &Connection, head: &mut Head, entries: &[Entry]) -> rusqlite::Result<()> {
    let mut add_record =
        log.prepare_cached("INSERT INTO audit (seq, record, hash, written) VALUES (?, ?, ?, ?)")?;
    let mut add_path = log.prepare_cached("INSERT OR IGNORE INTO audit_paths VALUES (?, ?)")?;
    // A read has no intent, so under a load of reads there is nothing to close.
    let mut has_open_calls = log.prepare_cached("SELECT 1 FROM open_calls")?.exists(())?;
    let recorded = head.recorded.to_string();
    for entry in entries {
        head.seq += 1;
        let record = numbered(&entry.json, head.seq, &recorded);
        head.hash = link(&head.hash, &record);
        head.written += record.len() as i64;
        add_record.execute((head.seq, &record, head.hash.as_bytes(), head.written))?;
        let call_seq = match entry.belongs_to {
            Some(call) => seq_of_call(log, call)?.unwrap_or(head.seq),
            None => head.seq,
        };
        for path in &entry.paths {
            add_path.execute((path, call_seq))?;
        }
        if let Some(failure) = entry.failure {
            let is_error = failure == Failure::Call;
            log.prepare_cached("INSERT OR IGNORE INTO failed_calls VALUES (?, ?)")?
                .execute((call_seq, is_error))?;
        }
        if let Some(id) = entry.opens {
            has_open_calls = true;
            log.prepare_cached("INSERT INTO open_calls VALUES (?, ?)")?
                .execute((id.to_string(), head.seq))?;
        }
        if let Some(id) = entry.closes
            && has_open_calls
        {
            log.prepare_cached("DELETE FROM open_calls WHERE call_id = ?")?
                .execute([id.to_string()])?;
        }
    }
    Ok(())
}

/// The JSON object with `seq` and `recorded` as its first fields.
fn numbered(json: &str, seq: i64, recorded: &str) -> String {
    let after_brace = &json[1..];
    [
        r#"{"seq":"#,
        &seq.to_string(),
        r#","recorded":""#,
        recorded,
        "\",",
        after_brace,
    ]
    .concat()
}

fn seq_of_call(log: &Connection, call: CallId) -> rusqlite::Result<Option<i64>> {
    log.prepare_cached("SELECT max(seq) FROM audit WHERE call_id = ? AND kind = 'call'")?
        .query_one([call.to_string()], |row| row.get(0))
}

fn read_head(log: &Connection) -> rusqlite::Result<Head> {
    let query = "SELECT seq, hash, recorded, written FROM audit ORDER BY seq DESC LIMIT 1";
    let last: Option<(i64, Vec<u8>, Option<String>, i64)> =
        log.query_one(query, (), |row| row.try_into()).optional()?;
    let (seq, hash, recorded, written) = last.unwrap_or_default();
    // A damaged last row is for `verify` to report. It must not stop new records.
    Ok(Head {
        seq,
        written,
        hash: Hash::from_slice(&hash).unwrap_or(GENESIS),
        recorded: recorded
            .and_then(|time| time.parse().ok())
            .unwrap_or(Time::EPOCH),
    })
}
