//! The audit log as a hash chain: reading it in order, and checking it.

use blake3::{Hash, Hasher};
use serde::{Deserialize, Serialize};
use sqlx::SqlitePool;
use utoipa::ToSchema;

use super::Result;

/// What the first record is chained to.
pub(super) const GENESIS: Hash = Hash::from_bytes([0; 32]);

/// Short reads keep memory constant, and let the WAL be recycled during a long export.
const PAGE: i64 = 512;

pub(super) fn link(previous: &Hash, record: &str) -> Hash {
    Hasher::new().update(previous.as_bytes()).update(record.as_bytes()).finalize()
}

#[derive(Debug, sqlx::FromRow)]
pub(crate) struct Link {
    pub seq: i64,
    record: String,
    hash: Vec<u8>,
}

impl Link {
    /// The record with `hash` added as its last field, and a line end.
    pub(crate) fn to_json_line(&self) -> String {
        let hash: String = self.hash.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{},\"hash\":\"{hash}\"}}\n", self.record.strip_suffix('}').unwrap_or(&self.record))
    }
}

/// The result of checking the chain.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Verification {
    pub valid: bool,
    /// How many records were found whole.
    pub records: u64,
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
pub(crate) struct Chain(SqlitePool);

impl Chain {
    pub(super) fn new(pool: SqlitePool) -> Self {
        Self(pool)
    }

    /// The next records after number `seq`. Empty at the end.
    pub(crate) async fn after(&self, seq: i64) -> Result<Vec<Link>> {
        let page = sqlx::query_as("SELECT seq, record, hash FROM audit WHERE seq > ? ORDER BY seq LIMIT ?");
        Ok(page.bind(seq).bind(PAGE).fetch_all(&self.0).await?)
    }

    pub(crate) async fn verify(&self) -> Result<Verification> {
        let (mut seq, mut head, mut records) = (0, GENESIS, 0);
        let problem = 'chain: loop {
            let page = self.after(seq).await?;
            if page.is_empty() {
                break None;
            }
            for next in page {
                if next.seq != seq + 1 {
                    break 'chain Some("is missing");
                }
                let expected = link(&head, &next.record);
                if expected != next.hash[..] {
                    break 'chain Some("was altered");
                }
                (seq, head, records) = (next.seq, expected, records + 1);
            }
        };
        Ok(Verification {
            valid: problem.is_none(),
            records,
            head: head.to_string(),
            first_bad: problem.map(|_| seq + 1),
            problem: problem.map(|problem| format!("Record {} {problem}.", seq + 1)),
        })
    }
}
