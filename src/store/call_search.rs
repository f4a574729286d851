//! Finding the calls in the audit log that match a filter.

use futures_util::{Stream, TryStreamExt, stream};
use sqlx::{QueryBuilder, Sqlite};

use super::{CallQueries, CallRecord, ChangeFilter, Result};
use crate::contract::Time;

/// For reading all that a filter finds, in bounded memory.
const BATCH: u32 = 500;
/// A search reads the records themselves, so one page looks through this many at most.
const SEARCHED_FOR_PAGE: i64 = 20_000;

/// Only a command has a job, so the others cost no look-up.
const JOB_OF_CALL: &str = "iif(instr(record, '\"kind\":\"command\"'), (
    SELECT job.record -> 'job' FROM audit AS job INDEXED BY audit_by_call
    WHERE job.call_id = audit.call_id AND job.kind = 'job_end'), NULL)";

const CALLS_WITH_HOSTS: &str = r#"audit INDEXED BY audit_beyond_reads
    WHERE (record ->> '$.effects[0].kind' != 'read' OR record ->> '$.effects[1].kind' IS NOT NULL)
    AND (instr(record, '"kind":"network"') OR instr(record, '"network":"hosts"'))"#;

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
    /// Only calls that name a host, or whose command may go through the proxy. `path` is then ignored.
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

struct FoundCall {
    /// The number of the call's latest record.
    seq: i64,
    call: CallRecord,
}

impl CallQueries {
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
            next = page.last().map(|found| found.seq);
        }
        let calls = page.into_iter().map(|found| found.call).collect();
        Ok((calls, next))
    }

    /// Newest first.
    pub(crate) fn all(&self, filter: CallFilter) -> impl Stream<Item = Result<CallRecord>> {
        let batches = stream::try_unfold(filter, move |mut filter| async move {
            let batch = self.list(&filter, BATCH).await?;
            let Some(oldest) = batch.last() else {
                return Result::<_>::Ok(None);
            };
            filter.before = Some(oldest.seq);
            let calls = stream::iter(batch.into_iter().map(|found| Ok(found.call)));
            Ok(Some((calls, filter)))
        });
        batches.try_flatten()
    }

    /// `None` if one page can search all that is left.
    async fn start_of_search(&self, filter: &CallFilter) -> Result<Option<i64>> {
        let last = sqlx::query_scalar("SELECT coalesce(max(seq), 0) FROM audit");
        let last: i64 = last.fetch_one(&self.pool).await?;
        let end = filter.before.unwrap_or(i64::MAX).clamp(0, last + 1);
        let first = self
            .first_recorded_since(filter.since.unwrap_or(Time::EPOCH))
            .await?;
        let start = end - SEARCHED_FOR_PAGE;
        Ok((start > first).then_some(start))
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
            .fetch_optional(&self.pool)
            .await?;
        Ok(found.is_some())
    }

    /// The latest state of each call, newest first.
    async fn list(&self, filter: &CallFilter, limit: u32) -> Result<Vec<FoundCall>> {
        let mut query = QueryBuilder::<Sqlite>::new("SELECT audit.seq, record, ");
        query.push(JOB_OF_CALL).push(" FROM ");
        let has_users = self.has_users(filter.token.as_deref()).await?;
        let order = self.push_source(&mut query, filter, has_users).await?;
        push_conditions(&mut query, filter, has_users);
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
            query.build_query_as().fetch_all(&self.pool).await?;
        let mut calls = Vec::with_capacity(rows.len());
        for (seq, record, job) in rows {
            let call: CallRecord = serde_json::from_str(&record)?;
            let job = job.as_deref().map(serde_json::from_str).transpose()?;
            let call = call.with_command_end(job.as_ref());
            calls.push(FoundCall { seq, call });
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
            query.push(CALLS_WITH_HOSTS);
            return Ok("audit.seq");
        }
        if let Some(path) = &filter.path {
            return self.push_source_for_path(query, path).await;
        }
        if filter.failed == Some(true) && filter.session.is_none() && filter.outcome.is_none() {
            query.push("failed_calls CROSS JOIN audit USING (seq) WHERE true");
            return Ok("failed_calls.seq");
        }
        query.push(narrowest_source(filter, has_users));
        Ok("audit.seq")
    }

    /// Gives the column that holds the source's order.
    async fn push_source_for_path(
        &self,
        query: &mut QueryBuilder<Sqlite>,
        path: &str,
    ) -> Result<&'static str> {
        // "0" follows "/", so this range holds exactly what lies below the path.
        let from = format!("{path}/");
        let to = format!("{path}0");
        let below = sqlx::query("SELECT 1 FROM audit_paths WHERE path > ? AND path < ? LIMIT 1")
            .bind(&from)
            .bind(&to)
            .fetch_optional(&self.pool)
            .await?;
        if below.is_none() {
            query
                .push("audit_paths CROSS JOIN audit USING (seq) WHERE path = ")
                .push_bind(path.to_owned());
            return Ok("audit_paths.seq");
        }
        query
            .push("audit NOT INDEXED WHERE audit.seq IN (SELECT seq FROM audit_paths WHERE path = ")
            .push_bind(path.to_owned())
            .push(" OR path > ")
            .push_bind(from)
            .push(" AND path < ")
            .push_bind(to)
            .push(")");
        Ok("audit.seq")
    }
}

/// The `audit` table, through the index that leaves the fewest records to read.
fn narrowest_source(filter: &CallFilter, has_users: bool) -> &'static str {
    let outcome = filter.outcome.as_deref();
    if outcome == Some(CallRecord::RUNNING) {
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
    }
}

/// The conditions on what a call is. The bounds on its place in the log are left to the caller.
fn push_conditions(query: &mut QueryBuilder<Sqlite>, filter: &CallFilter, has_users: bool) {
    query.push(" AND (kind = 'call' OR audit.seq IN (SELECT seq FROM open_calls))");
    if let Some(token) = &filter.token {
        query.push(" AND (token = ").push_bind(token.clone());
        if has_users {
            query.push(" OR ");
            push_users_of(query, token);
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
            .push(
                " AND EXISTS (
                        SELECT 1 FROM failed_calls AS failed WHERE failed.seq = audit.seq) = ",
            )
            .push_bind(failed);
    }
    for word in &filter.words {
        push_search(query, word);
    }
}

/// ASCII letters match in either case.
fn push_search(query: &mut QueryBuilder<Sqlite>, word: &str) {
    let word = word.to_ascii_lowercase();

    // In the call's names or its outcome.
    query.push(
        " AND (instr(lower(
            concat_ws(' ', tool, token, session, record ->> 'username', outcome)), ",
    );
    query.push_bind(word.clone()).push(")");

    // In an argument.
    query.push(
        " OR EXISTS (
            SELECT 1 FROM json_tree(record, '$.arguments')
            WHERE type = 'text' AND key IS NOT 'hash' AND instr(lower(atom), ",
    );
    query.push_bind(word.clone()).push("))");

    // In how a failed command ended.
    query.push(
        " OR audit.seq IN (SELECT seq FROM failed_calls) AND EXISTS (
            SELECT 1 FROM (
                SELECT coalesce(later.record -> 'job', later.record) AS ending
                FROM audit AS later INDEXED BY audit_by_call WHERE later.call_id = audit.call_id)
            WHERE instr(concat_ws(' ', 'exit ' || (ending ->> 'exit_code'),
                iif(ending ->> 'timed_out', 'timed out', NULL),
                iif(ending ->> 'killed', 'killed', NULL)), ",
    );
    query.push_bind(word.clone()).push("))");

    // In a path that a command changed.
    query.push(
        " OR changed AND EXISTS (
            SELECT 1
            FROM audit AS later INDEXED BY audit_by_call, json_each(later.record, '$.paths')
            WHERE later.call_id = audit.call_id AND later.kind = 'changes'
                AND instr(lower(atom), ",
    );
    query.push_bind(word).push(")))");
}

/// The names that start with `TOKEN/`. In ASCII, `0` comes right after `/`.
fn push_users_of(query: &mut QueryBuilder<Sqlite>, token: &str) {
    query.push("token > ").push_bind(format!("{token}/"));
    query.push(" AND token < ").push_bind(format!("{token}0"));
}
