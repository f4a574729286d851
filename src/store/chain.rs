//! The audit log as a hash chain: reading it in order, and checking it.

use std::sync::Arc;

use blake3::{Hash, Hasher};
use futures_util::{Stream, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row as _, SqlitePool};
use tokio::sync::RwLock;
use utoipa::ToSchema;

use super::Result;

/// What the first record is chained to.
pub(super) const GENESIS: Hash = Hash::from_bytes([0; 32]);

/// Short reads keep memory constant, and let the WAL be recycled during a long export.
const PAGE: i64 = 512;

pub(super) fn link(previous: &Hash, record: &str) -> Hash {
    Hasher::new()
        .update(previous.as_bytes())
        .update(record.as_bytes())
        .finalize()
}

#[derive(Debug)]
pub(crate) struct Link {
    seq: i64,
    record: String,
    hash: Vec<u8>,
}

impl FromRow<'_, SqliteRow> for Link {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            seq: row.try_get("seq")?,
            record: row.try_get("record")?,
            hash: row.try_get("hash")?,
        })
    }
}

impl Link {
    /// The record with `hash` added as its last field, and a line end.
    pub(crate) fn to_json_line(&self) -> String {
        let hash: String = self.hash.iter().map(|byte| format!("{byte:02x}")).collect();
        format!(
            "{},\"hash\":\"{hash}\"}}\n",
            self.record.strip_suffix('}').unwrap_or(&self.record)
        )
    }
}

/// The result of checking the chain.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Verification {
    pub valid: bool,
    /// How many records were found whole.
    pub records: u64,
    /// How many older records retention has dropped.
    pub pruned: u64,
    /// The hash of the last whole record. Keep it elsewhere to notice a later rewrite of the log.
    pub head: String,
    /// The number of the first record that was altered or is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_bad: Option<i64>,
    /// What is wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Chain {
    pub(super) pool: SqlitePool,
    /// Pruning waits for readers, who would take it for missing records.
    pub(super) start: Arc<RwLock<()>>,
}

impl Chain {
    pub(super) fn new(pool: SqlitePool) -> Self {
        Self {
            pool,
            start: Arc::default(),
        }
    }

    /// The records that there are now, oldest first.
    pub(crate) async fn pages(&self) -> Result<impl Stream<Item = Result<Vec<Link>>> + use<>> {
        let reading = Arc::clone(&self.start).read_owned().await;
        let last: Option<i64> = sqlx::query_scalar("SELECT max(seq) FROM audit")
            .fetch_one(&self.pool)
            .await?;
        Ok(stream::try_unfold(
            (self.pool.clone(), reading, i64::MIN),
            move |(pool, reading, after)| async move {
                let page = sqlx::query_as(
                    "SELECT seq, record, hash FROM audit WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?",
                );
                let page: Vec<Link> = page
                    .bind(after)
                    .bind(last)
                    .bind(PAGE)
                    .fetch_all(&pool)
                    .await?;
                Ok(page
                    .last()
                    .map(|link| link.seq)
                    .map(|after| (page, (pool, reading, after))))
            },
        ))
    }

    /// What the oldest record is chained to. The record that vouches for this is itself in the chain.
    async fn anchor(&self) -> Result<(i64, Hash)> {
        let pruning = sqlx::query_as(
            "SELECT record ->> 'through', record ->> 'last_hash' FROM audit INDEXED BY audit_prunings
             WHERE kind = 'pruned' AND record ->> 'through' < (SELECT min(seq) FROM audit)
             ORDER BY record ->> 'through' DESC LIMIT 1",
        );
        let pruning: Option<(i64, String)> = pruning.fetch_optional(&self.pool).await?;
        Ok(pruning.map_or((0, GENESIS), |(seq, hash)| {
            (seq, hash.parse().unwrap_or(GENESIS))
        }))
    }

    /// `earlier` is a head that was kept elsewhere, which the chain must pass through.
    pub(crate) async fn verify(&self, mut earlier: Option<Hash>) -> Result<Verification> {
        let mut pages = std::pin::pin!(self.pages().await?);
        let ((pruned, mut head), mut records) = (self.anchor().await?, 0);
        earlier.take_if(|earlier| *earlier == head);
        let fault = 'chain: loop {
            let Some(page) = pages.try_next().await? else {
                break None;
            };
            for next in page {
                if next.seq != pruned + records + 1 {
                    break 'chain Some("is missing");
                }
                let expected = link(&head, &next.record);
                if expected != next.hash[..] {
                    break 'chain Some("was altered");
                }
                (head, records) = (expected, records + 1);
                earlier.take_if(|earlier| *earlier == head);
            }
        };
        let first_bad = fault.map(|_| pruned + records + 1);
        let problem = fault.map(|fault| format!("Record {} {fault}.", pruned + records + 1)).or(earlier.map(|_| {
            let or_pruned = if pruned > 0 { ", unless that head is older than the records that are kept" } else { "" };
            format!("The head given is not in the log, so the log was cut short or rewritten{or_pruned}.")
        }));
        Ok(Verification {
            valid: problem.is_none(),
            records: records.unsigned_abs(),
            pruned: pruned.unsigned_abs(),
            head: head.to_string(),
            first_bad,
            problem,
        })
    }
}
