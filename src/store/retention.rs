//! Dropping the oldest records of the audit log, in a way that leaves the chain verifiable.

use std::time::Duration;

use super::{Record, Result, Store};
use crate::config::{days, megabytes};
use crate::contract::Time;

/// Calls wait while a batch is deleted, so batches are small.
const MAX_BATCH: i64 = 2000;
/// New readers of the chain queue behind a pruning that waits, so it gives way to one that takes longer than this.
const WAIT_FOR_READERS: Duration = Duration::from_secs(5);

/// The last few records always stay, so that pruning cannot chase its own records.
const MIN_RECORDS_KEPT: i64 = 10;
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

/// The oldest records, which are to be dropped together.
struct Batch {
    /// The number of the last one.
    through: i64,
    /// The setting that they are over.
    reason: &'static str,
}

impl Store {
    pub(crate) async fn prune(&self) -> Result<()> {
        if self.next_to_prune().await?.is_none() {
            return Ok(());
        }
        let readers_gone = tokio::time::timeout(WAIT_FOR_READERS, self.chain.pruning.write());
        let Ok(_alone) = readers_gone.await else {
            return Ok(());
        };
        while let Some(Batch { through, reason }) = self.next_to_prune().await? {
            let hash = sqlx::query_scalar(
                "SELECT lower(hex(hash)) FROM audit WHERE seq <= ? ORDER BY seq DESC LIMIT 1",
            );
            let last_hash = hash.bind(through).fetch_one(&self.pool).await?;
            self.audit
                .append(&Record::Pruned {
                    through,
                    last_hash,
                    reason,
                })
                .await?;
            sqlx::query("DELETE FROM audit WHERE seq <= ?")
                .bind(through)
                .execute(&self.pool)
                .await?;
            sqlx::query("PRAGMA incremental_vacuum")
                .execute(&self.pool)
                .await?;
        }
        Ok(())
    }

    /// A time before which no call is in the log any more.
    pub(super) async fn log_start(&self) -> Result<Time> {
        let first = sqlx::query_scalar(
            "SELECT recorded FROM audit WHERE seq = (SELECT min(seq) FROM audit) AND seq > 1",
        );
        let recorded: Option<Option<String>> = first.fetch_optional(&self.pool).await?;
        let recorded = recorded.flatten().and_then(|time| time.parse().ok());
        // A call's change is journalled before its result is recorded, by a day at the very most.
        let start = recorded.unwrap_or(Time::EPOCH).min(self.clock.now());
        Ok(start.minus(DAY))
    }

    async fn next_to_prune(&self) -> Result<Option<Batch>> {
        let state = sqlx::query_as(
            "SELECT seq, recorded, (SELECT max(seq) FROM audit),
                    (SELECT written FROM audit ORDER BY seq DESC LIMIT 1) - written,
                    (SELECT (page_count - freelist_count) * page_size
                     FROM pragma_page_count, pragma_freelist_count, pragma_page_size)
             FROM audit ORDER BY seq LIMIT 1",
        );
        let state: Option<(i64, Option<String>, i64, i64, u64)> =
            state.fetch_optional(&self.pool).await?;
        let Some((first, recorded, last, text_bytes, file_bytes)) = state else {
            return Ok(None);
        };
        // Notes and kept replies share the file, and must not push the log out. A record takes up
        // to four times its text.
        let bytes = file_bytes.min(4 * text_bytes.unsigned_abs());
        if bytes > megabytes(self.retention.max_size_mb) && last - first >= MIN_RECORDS_KEPT {
            let tenth = (last - first) / 10;
            return Ok(Some(Batch {
                through: first + tenth.min(MAX_BATCH),
                reason: "audit.max_size_mb",
            }));
        }
        // Records go an hour's worth at a time, and not one by one with a record for each.
        let oldest = self.clock.now().minus(days(self.retention.retention_days));
        let is_due = recorded.is_some_and(|recorded| recorded < oldest.minus(HOUR).to_string());
        if !is_due {
            return Ok(None);
        }
        let first_kept = self.calls.first_recorded_since(oldest).await?;
        if first_kept <= first {
            return Ok(None);
        }
        Ok(Some(Batch {
            through: (first_kept - 1).min(first + MAX_BATCH),
            reason: "audit.retention_days",
        }))
    }
}
