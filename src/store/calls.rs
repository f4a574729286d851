//! Finding calls in the audit log.

use std::collections::BTreeMap;

use serde_json::Value;
use sqlx::{QueryBuilder, Sqlite, SqlitePool};

use super::{CallRecord, Result};
use crate::contract::{CallId, HostRecord, Time};

#[derive(Debug, Default)]
pub(crate) struct CallFilter {
    pub token: Option<String>,
    pub tool: Option<String>,
    pub session: Option<String>,
    pub outcome: Option<String>,
    /// A file, or a folder with all below it.
    pub path: Option<String>,
    pub changed: Option<bool>,
    pub since: Option<Time>,
    /// Only records before this number.
    pub before: Option<i64>,
}

#[derive(Clone)]
pub(crate) struct CallQueries(SqlitePool);

impl CallQueries {
    pub(super) fn new(pool: SqlitePool) -> Self {
        Self(pool)
    }

    /// The latest state of each call, newest first, with its record's number.
    pub(crate) async fn list(
        &self,
        filter: &CallFilter,
        limit: u32,
    ) -> Result<Vec<(i64, CallRecord)>> {
        let mut query = QueryBuilder::<Sqlite>::new("SELECT audit.seq, record FROM ");
        let order = self.push_source(&mut query, filter).await?;
        query.push(" AND (kind = 'call' OR audit.seq IN (SELECT seq FROM open_calls))");
        let texts = [
            ("token", &filter.token),
            ("tool", &filter.tool),
            ("session", &filter.session),
            ("outcome", &filter.outcome),
        ];
        for (column, value) in texts {
            if let Some(value) = value {
                query
                    .push(format_args!(" AND {column} = "))
                    .push_bind(value.clone());
            }
        }
        if let Some(changed) = filter.changed {
            query.push(" AND changed = ").push_bind(changed);
        }
        if let Some(since) = filter.since {
            let first = self.first_recorded_since(since).await?;
            query.push(" AND time >= ").push_bind(since.to_string());
            query
                .push(format_args!(" AND {order} >= "))
                .push_bind(first);
        }
        if let Some(before) = filter.before {
            query
                .push(format_args!(" AND {order} < "))
                .push_bind(before);
        }
        query
            .push(format_args!(" ORDER BY {order} DESC LIMIT "))
            .push_bind(limit);
        let rows: Vec<(i64, String)> = query.build_query_as().fetch_all(&self.0).await?;
        rows.into_iter()
            .map(|(seq, record)| Ok((seq, serde_json::from_str(&record)?)))
            .collect()
    }

    /// Names the index to read, since SQLite has no statistics to tell which filter is the narrowest.
    /// Gives the column that holds that index's order.
    async fn push_source(
        &self,
        query: &mut QueryBuilder<Sqlite>,
        filter: &CallFilter,
    ) -> Result<&'static str> {
        if let Some(path) = &filter.path {
            // "0" follows "/", so this range holds exactly what lies below the path.
            let (from, to) = (format!("{path}/"), format!("{path}0"));
            let below =
                sqlx::query("SELECT 1 FROM audit_paths WHERE path > ? AND path < ? LIMIT 1");
            if below
                .bind(&from)
                .bind(&to)
                .fetch_optional(&self.0)
                .await?
                .is_none()
            {
                query
                    .push("audit_paths CROSS JOIN audit USING (seq) WHERE path = ")
                    .push_bind(path.clone());
                return Ok("audit_paths.seq");
            }
            query.push(
                "audit NOT INDEXED WHERE audit.seq IN (SELECT seq FROM audit_paths WHERE path = ",
            );
            query
                .push_bind(path.clone())
                .push(" OR path > ")
                .push_bind(from)
                .push(" AND path < ")
                .push_bind(to)
                .push(")");
            return Ok("audit.seq");
        }
        let outcome = filter.outcome.as_deref();
        query.push(if outcome == Some(CallRecord::RUNNING) {
            "audit NOT INDEXED WHERE audit.seq IN (SELECT seq FROM open_calls)"
        } else if filter.session.is_some() {
            "audit INDEXED BY audit_by_session WHERE session IS NOT NULL"
        } else if outcome.is_some_and(|outcome| outcome != CallRecord::OK) {
            "audit INDEXED BY audit_by_outcome WHERE true"
        } else if filter.tool.is_some() {
            "audit INDEXED BY audit_by_tool WHERE true"
        } else if filter.changed == Some(true) {
            "audit INDEXED BY audit_by_change WHERE changed"
        } else if filter.token.is_some() {
            "audit INDEXED BY audit_by_token WHERE true"
        } else if outcome.is_some() {
            "audit INDEXED BY audit_by_outcome WHERE true"
        } else {
            "audit WHERE true"
        });
        Ok("audit.seq")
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
        Ok(bisect.bind(since.to_string()).fetch_one(&self.0).await?)
    }

    /// A call's latest state, and the end of its job if it left one.
    pub(crate) async fn get(&self, id: CallId) -> Result<Option<(CallRecord, Option<Value>)>> {
        let rows: Vec<(String, String)> =
            sqlx::query_as("SELECT kind, record FROM audit WHERE call_id = ? ORDER BY seq")
                .bind(id.to_string())
                .fetch_all(&self.0)
                .await?;
        let (mut call, mut job) = (None, None);
        for (kind, record) in rows {
            match kind.as_str() {
                "job_end" => job = Some(serde_json::from_str::<Value>(&record)?["job"].take()),
                "intent" | "call" => call = Some(serde_json::from_str(&record)?),
                _ => {}
            }
        }
        Ok(call.map(|call| (call, job)))
    }

    /// The hosts that a call's command tried to reach, by name.
    pub(crate) async fn hosts(&self, id: CallId) -> Result<Vec<HostRecord>> {
        let lists: Vec<String> = sqlx::query_scalar(
            "SELECT record -> 'hosts' FROM audit WHERE call_id = ? AND kind = 'hosts' ORDER BY seq",
        )
        .bind(id.to_string())
        .fetch_all(&self.0)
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
        .fetch_all(&self.0)
        .await?;
        records
            .iter()
            .map(|record| Ok(serde_json::from_str(record)?))
            .collect()
    }
}
