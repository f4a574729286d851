//! Finding calls in the audit log.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{Stream, TryStreamExt, stream};
use serde_json::Value;
use sqlx::{QueryBuilder, Sqlite, SqlitePool};

use super::{CallRecord, ChangeFilter, Result};
use crate::contract::{CallId, HostRecord, Time};

/// For reading all that a filter finds, in bounded memory.
const BATCH: u32 = 500;
/// A search reads the records themselves, so one page looks through this many at most.
const SEARCHED_FOR_PAGE: i64 = 20_000;

/// Only a command has a job, so the others cost no look-up.
const JOB_OF_CALL: &str = "iif(instr(record, '\"kind\":\"command\"'), (
    SELECT job.record -> 'job' FROM audit AS job INDEXED BY audit_by_call
    WHERE job.call_id = audit.call_id AND job.kind = 'job_end'), NULL)";

#[derive(Debug, Default)]
pub(crate) struct CallFilter {
    pub token: Option<String>,
    pub tool: Option<String>,
    pub session: Option<String>,
    pub outcome: Option<String>,
    /// A file, or a folder with all below it.
    pub path: Option<String>,
    pub changed: Option<bool>,
    pub failed: Option<bool>,
    /// Only calls that name a host, or whose command may go through the proxy. It rules out `path`.
    pub names_hosts: bool,
    /// Each must be part of a name, an outcome, an argument or a changed path.
    pub words: Vec<String>,
    pub since: Option<Time>,
    /// Only records from this number on.
    pub from: Option<i64>,
    /// Only records before this number.
    pub before: Option<i64>,
}

impl CallFilter {
    /// The calls of the token, conversation and span of time that `changes` chooses.
    pub(crate) fn like(changes: &ChangeFilter) -> Self {
        Self {
            token: changes.token.clone(),
            session: changes.session.clone(),
            since: changes.since,
            ..Self::default()
        }
    }
}

#[derive(Clone)]
pub(crate) struct CallQueries(pub(super) SqlitePool);

impl CallQueries {
    pub(super) fn new(pool: SqlitePool) -> Self {
        Self(pool)
    }

    /// Newest first, with the `before` of the next page if there may be one.
    pub(crate) async fn page(
        &self,
        mut filter: CallFilter,
        limit: u32,
    ) -> Result<(Vec<CallRecord>, Option<i64>)> {
        if !filter.words.is_empty() {
            filter.from = self.start_of_search(&filter).await?;
        }
        let mut page = self.list(&filter, limit + 1).await?;
        let mut next = filter.from;
        if page.len() > limit as usize {
            page.truncate(limit as usize);
            next = page.last().map(|(seq, _)| *seq);
        }
        Ok((page.into_iter().map(|(_, call)| call).collect(), next))
    }

    /// Newest first.
    pub(crate) fn all(&self, filter: CallFilter) -> impl Stream<Item = Result<CallRecord>> {
        let batches = stream::try_unfold(filter, move |mut filter| async move {
            let batch = self.list(&filter, BATCH).await?;
            filter.before = batch.last().map(|(seq, _)| *seq);
            let calls = stream::iter(batch.into_iter().map(|(_, call)| Ok(call)));
            Result::<_>::Ok(filter.before.is_some().then_some((calls, filter)))
        });
        batches.try_flatten()
    }

    /// `None` if one page can search all that is left.
    async fn start_of_search(&self, filter: &CallFilter) -> Result<Option<i64>> {
        let last = sqlx::query_scalar("SELECT coalesce(max(seq), 0) FROM audit");
        let last: i64 = last.fetch_one(&self.0).await?;
        let end = filter.before.unwrap_or(i64::MAX).clamp(0, last + 1);
        let first = self
            .first_recorded_since(filter.since.unwrap_or(Time::EPOCH))
            .await?;
        Ok(Some(end - SEARCHED_FOR_PAGE).filter(|start| *start > first))
    }

    /// Whether any call was made by a user of this token.
    async fn has_users(&self, token: Option<&str>) -> Result<bool> {
        let Some(token) = token else {
            return Ok(false);
        };
        let mut query =
            QueryBuilder::<Sqlite>::new("SELECT 1 FROM audit INDEXED BY audit_by_token WHERE ");
        push_users_of(&mut query, token);
        let found = query
            .push(" LIMIT 1")
            .build()
            .fetch_optional(&self.0)
            .await?;
        Ok(found.is_some())
    }

    /// The latest state of each call, newest first, with its record's number.
    async fn list(&self, filter: &CallFilter, limit: u32) -> Result<Vec<(i64, CallRecord)>> {
        let mut query = QueryBuilder::<Sqlite>::new("SELECT audit.seq, record, ");
        query.push(JOB_OF_CALL).push(" FROM ");
        let has_users = self.has_users(filter.token.as_deref()).await?;
        let order = self.push_source(&mut query, filter, has_users).await?;
        query.push(" AND (kind = 'call' OR audit.seq IN (SELECT seq FROM open_calls))");
        if let Some(token) = &filter.token {
            query.push(" AND (token = ").push_bind(token.clone());
            if has_users {
                query.push(" OR ");
                push_users_of(&mut query, token);
            }
            query.push(")");
        }
        let texts = [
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
        if let Some(failed) = filter.failed {
            query
                .push(" AND EXISTS (SELECT 1 FROM failed_calls AS failed WHERE failed.seq = audit.seq) = ")
                .push_bind(failed);
        }
        for word in &filter.words {
            push_search(&mut query, word);
        }
        if let Some(from) = filter.from {
            query.push(format_args!(" AND {order} >= ")).push_bind(from);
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
        let rows: Vec<(i64, String, Option<String>)> =
            query.build_query_as().fetch_all(&self.0).await?;
        let mut calls = Vec::with_capacity(rows.len());
        for (seq, record, job) in rows {
            let call: CallRecord = serde_json::from_str(&record)?;
            let job = job.as_deref().map(serde_json::from_str).transpose()?;
            calls.push((seq, call.with_command_end(job.as_ref())));
        }
        Ok(calls)
    }

    /// Names the index to read, since SQLite has no statistics to tell which filter is the narrowest.
    /// Gives the column that holds that index's order.
    async fn push_source(
        &self,
        query: &mut QueryBuilder<Sqlite>,
        filter: &CallFilter,
        has_users: bool,
    ) -> Result<&'static str> {
        if filter.names_hosts {
            query.push(
                r#"audit INDEXED BY audit_beyond_reads
                   WHERE (record ->> '$.effects[0].kind' != 'read' OR record ->> '$.effects[1].kind' IS NOT NULL)
                   AND (instr(record, '"kind":"network"') OR instr(record, '"network":"hosts"'))"#,
            );
            return Ok("audit.seq");
        }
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
        if filter.failed == Some(true) && filter.session.is_none() && outcome.is_none() {
            query.push("failed_calls CROSS JOIN audit USING (seq) WHERE true");
            return Ok("failed_calls.seq");
        }
        query.push(if outcome == Some(CallRecord::RUNNING) {
            "audit NOT INDEXED WHERE audit.seq IN (SELECT seq FROM open_calls)"
        } else if filter.session.is_some() {
            "audit INDEXED BY audit_by_session WHERE session IS NOT NULL"
        } else if outcome.is_some_and(|outcome| outcome != CallRecord::OK) {
            "audit INDEXED BY audit_by_error WHERE outcome != 'ok'"
        } else if filter.tool.is_some() {
            "audit INDEXED BY audit_by_tool WHERE true"
        } else if filter.changed == Some(true) {
            "audit INDEXED BY audit_by_change WHERE changed"
        } else if filter.token.is_some() && !has_users {
            // The index has each user's calls in order, but not all of them together.
            "audit INDEXED BY audit_by_token WHERE true"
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
        let mut call: Option<CallRecord> = None;
        let mut job = None;
        for (kind, record) in rows {
            match kind.as_str() {
                "job_end" => job = Some(serde_json::from_str::<Value>(&record)?["job"].take()),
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
        Ok(id.bind(token).bind(short).fetch_optional(&self.0).await?)
    }

    /// The latest state of each of these calls that the log has.
    pub(crate) async fn get_many(&self, ids: BTreeSet<&String>) -> Result<Vec<CallRecord>> {
        let records = sqlx::query_scalar(
            "SELECT (SELECT record FROM audit WHERE call_id = ids.value AND kind IN ('intent', 'call')
                     ORDER BY seq DESC LIMIT 1)
             FROM json_each(?) AS ids",
        );
        let records: Vec<Option<String>> = records
            .bind(serde_json::to_string(&ids)?)
            .fetch_all(&self.0)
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
            .fetch_all(&self.0)
            .await?)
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

/// ASCII letters match in either case.
fn push_search(query: &mut QueryBuilder<Sqlite>, word: &str) {
    let word = word.to_ascii_lowercase();
    query
        .push(" AND (instr(lower(concat_ws(' ', tool, token, session, record ->> 'username', outcome)), ")
        .push_bind(word.clone())
        .push(
            ") OR EXISTS (SELECT 1 FROM json_tree(record, '$.arguments')
               WHERE type = 'text' AND key IS NOT 'hash' AND instr(lower(atom), ",
        )
        .push_bind(word.clone())
        .push(
            ")) OR audit.seq IN (SELECT seq FROM failed_calls) AND EXISTS (
               SELECT 1 FROM (
                   SELECT coalesce(later.record -> 'job', later.record) AS ending
                   FROM audit AS later INDEXED BY audit_by_call WHERE later.call_id = audit.call_id)
               WHERE instr(concat_ws(' ', 'exit ' || (ending ->> 'exit_code'),
                   iif(ending ->> 'timed_out', 'timed out', NULL), iif(ending ->> 'killed', 'killed', NULL)), ",
        )
        .push_bind(word.clone())
        .push(
            ")) OR changed AND EXISTS (
               SELECT 1 FROM audit AS later INDEXED BY audit_by_call, json_each(later.record, '$.paths')
               WHERE later.call_id = audit.call_id AND later.kind = 'changes' AND instr(lower(atom), ",
        )
        .push_bind(word)
        .push(")))");
}

/// The names that start with `TOKEN/`. In ASCII, `0` comes right after `/`.
fn push_users_of(query: &mut QueryBuilder<Sqlite>, token: &str) {
    query.push("token > ").push_bind(format!("{token}/"));
    query.push(" AND token < ").push_bind(format!("{token}0"));
}
