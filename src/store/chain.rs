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

/// What the oldest record is chained to.
struct Anchor {
    /// The number of the last record that was pruned, or 0.
    pruned: i64,
    hash: Hash,
}

#[derive(Clone)]
pub(crate) struct Chain {
    pool: SqlitePool,
    /// Readers hold off pruning with this lock, or they would take pruned records for missing.
    pub(super) pruning: Arc<RwLock<()>>,
}

impl Chain {
    pub(super) fn new(pool: SqlitePool) -> Self {
        Self {
            pool,
            pruning: Arc::default(),
        }
    }

    /// The records that there are now, oldest first.
    pub(crate) async fn pages(&self) -> Result<impl Stream<Item = Result<Vec<Link>>> + use<>> {
        let reading = Arc::clone(&self.pruning).read_owned().await;
        let last: Option<i64> = sqlx::query_scalar("SELECT max(seq) FROM audit")
            .fetch_one(&self.pool)
            .await?;
        Ok(stream::try_unfold(
            (self.pool.clone(), reading, i64::MIN),
            move |(pool, reading, after)| async move {
                let page = sqlx::query_as(
                    "SELECT seq, record, hash FROM audit
                     WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?",
                );
                let page: Vec<Link> = page
                    .bind(after)
                    .bind(last)
                    .bind(PAGE)
                    .fetch_all(&pool)
                    .await?;
                let Some(after) = page.last().map(|link| link.seq) else {
                    return Ok(None);
                };
                Ok(Some((page, (pool, reading, after))))
            },
        ))
    }

    /// The record that vouches for the anchor is itself in the chain.
    async fn anchor(&self) -> Result<Anchor> {
        let pruning = sqlx::query_as(
            "SELECT record ->> 'through', record ->> 'last_hash'
             FROM audit INDEXED BY audit_prunings
             WHERE kind = 'pruned' AND record ->> 'through' < (SELECT min(seq) FROM audit)
             ORDER BY record ->> 'through' DESC LIMIT 1",
        );
        let pruning: Option<(i64, String)> = pruning.fetch_optional(&self.pool).await?;
        Ok(match pruning {
            Some((pruned, hash)) => Anchor {
                pruned,
                hash: hash.parse().unwrap_or(GENESIS),
            },
            None => Anchor {
                pruned: 0,
                hash: GENESIS,
            },
        })
    }

    /// `earlier` is a head that was kept elsewhere, which the chain must pass through.
    pub(crate) async fn verify(&self, earlier: Option<Hash>) -> Result<Verification> {
        let mut pages = std::pin::pin!(self.pages().await?);
        let anchor = self.anchor().await?;
        let pruned = anchor.pruned;
        let mut head = anchor.hash;
        let mut records = 0;
        let mut has_passed_earlier = earlier.is_none_or(|earlier| earlier == head);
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
                head = expected;
                records += 1;
                has_passed_earlier |= earlier == Some(head);
            }
        };
        let next_seq = pruned + records + 1;
        let first_bad = fault.is_some().then_some(next_seq);
        let problem = match fault {
            Some(fault) => Some(format!("Record {next_seq} {fault}.")),
            None if has_passed_earlier => None,
            None => Some(describe_missing_head(pruned)),
        };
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

fn describe_missing_head(pruned: i64) -> String {
    let or_pruned = if pruned > 0 {
        ", unless that head is older than the records that are kept"
    } else {
        ""
    };
    format!("The head given is not in the log, so the log was cut short or rewritten{or_pruned}.")
}
