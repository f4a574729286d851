//! Looking up calls in the audit log, by id or by time.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sqlx::SqlitePool;

use super::{CallRecord, Result};
use crate::contract::{CallId, HostRecord, Time};

#[derive(Clone)]
pub(crate) struct CallQueries {
    pub(super) pool: SqlitePool,
}

impl CallQueries {
    pub(super) fn new(pool: SqlitePool) -> Self {
        Self { pool }
    }

    /// The number of the first record made at or after `since`, by bisection.
    pub(super) async fn first_recorded_since(&self, since: Time) -> Result<i64> {
        let bisect = sqlx::query_scalar(
            "WITH RECURSIVE span(low, high) AS (
                 SELECT (SELECT min(seq) FROM audit), (SELECT max(seq) FROM audit) + 1
                 UNION ALL
                 SELECT iif(recorded < ?1, seq + 1, low), iif(recorded < ?1, high, (low + high) / 2)
                 FROM span LEFT JOIN audit ON seq = (low + high) / 2 WHERE low < high)
             SELECT coalesce(max(low), 0) FROM span",
        );
        Ok(bisect.bind(since.to_string()).fetch_one(&self.pool).await?)
    }

    /// A call's latest state, and the end of its job if it left one.
    pub(crate) async fn get(&self, id: CallId) -> Result<Option<(CallRecord, Option<Value>)>> {
        let rows: Vec<(String, String)> =
            sqlx::query_as("SELECT kind, record FROM audit WHERE call_id = ? ORDER BY seq")
                .bind(id.to_string())
                .fetch_all(&self.pool)
                .await?;
        let mut call: Option<CallRecord> = None;
        let mut job = None;
        for (kind, record) in rows {
            match kind.as_str() {
                "job_end" => {
                    let mut job_end: Value = serde_json::from_str(&record)?;
                    job = Some(job_end["job"].take());
                }
                "intent" | "call" => call = Some(serde_json::from_str(&record)?),
                _ => {}
            }
        }
        Ok(call.map(|call| (call.with_command_end(job.as_ref()), job)))
    }

    /// The token's latest call that may have changed something, and whose id has this short form.
    pub(crate) async fn id_of_change(&self, token: &str, short: &str) -> Result<Option<String>> {
        let id = sqlx::query_scalar(
            "SELECT call_id FROM audit INDEXED BY audit_by_change
             WHERE changed AND token = ? AND call_id LIKE '%' || ? ORDER BY seq DESC LIMIT 1",
        );
        Ok(id
            .bind(token)
            .bind(short)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// The latest state of each of these calls that the log has.
    pub(crate) async fn get_many(&self, ids: BTreeSet<&String>) -> Result<Vec<CallRecord>> {
        let records = sqlx::query_scalar(
            "SELECT (SELECT record FROM audit
                     WHERE call_id = ids.value AND kind IN ('intent', 'call')
                     ORDER BY seq DESC LIMIT 1)
             FROM json_each(?) AS ids",
        );
        let records: Vec<Option<String>> = records
            .bind(serde_json::to_string(&ids)?)
            .fetch_all(&self.pool)
            .await?;
        let records = records.iter().flatten();
        records
            .map(|record| Ok(serde_json::from_str(record)?))
            .collect()
    }

    /// The first of the paths that a call's command changed.
    pub(crate) async fn changed_paths(&self, id: CallId, limit: usize) -> Result<Vec<String>> {
        let paths = sqlx::query_scalar(
            "SELECT value FROM audit, json_each(record, '$.paths')
             WHERE call_id = ? AND kind = 'changes' LIMIT ?",
        );
        Ok(paths
            .bind(id.to_string())
            .bind(limit as i64)
            .fetch_all(&self.pool)
            .await?)
    }

    /// The hosts that a call's command tried to reach, by name.
    pub(crate) async fn hosts(&self, id: CallId) -> Result<Vec<HostRecord>> {
        let lists: Vec<String> = sqlx::query_scalar(
            "SELECT record -> 'hosts' FROM audit WHERE call_id = ? AND kind = 'hosts' ORDER BY seq",
        )
        .bind(id.to_string())
        .fetch_all(&self.pool)
        .await?;
        let mut latest = BTreeMap::new();
        for list in lists {
            for record in serde_json::from_str::<Vec<HostRecord>>(&list)? {
                latest.insert(record.host.clone(), record);
            }
        }
        Ok(latest.into_values().collect())
    }

    /// Calls with an intent and no result, oldest first.
    pub(crate) async fn unfinished(&self) -> Result<Vec<CallRecord>> {
        let records: Vec<String> = sqlx::query_scalar(
            "SELECT record FROM audit WHERE seq IN (SELECT seq FROM open_calls) ORDER BY seq",
        )
        .fetch_all(&self.pool)
        .await?;
        records
            .iter()
            .map(|record| Ok(serde_json::from_str(record)?))
            .collect()
    }
}
