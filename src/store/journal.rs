//! The undo journal: the steps of each change, and the file contents that reversing it needs.

use std::collections::HashMap;

use blake3::Hash;
use sqlx::{Sqlite, SqlitePool, Transaction};

use super::Result;
use crate::config::{UndoSettings, days, megabytes};
use crate::contract::{CallId, Step, Time, ToolContext};

#[derive(Debug, Default)]
pub(crate) struct ChangeFilter {
    pub call_id: Option<CallId>,
    pub token: Option<String>,
    pub session: Option<String>,
    pub since: Option<Time>,
}

#[derive(Debug, sqlx::FromRow)]
pub(crate) struct JournalledChange {
    pub id: i64,
    pub call_id: String,
    pub undoable: bool,
    pub undone_by: Option<i64>,
}

#[derive(Clone)]
pub(crate) struct Journal {
    pool: SqlitePool,
    settings: UndoSettings,
}

/// A change on its way into the journal. Nothing of it is kept until `commit`.
pub(crate) struct Entry {
    transaction: Transaction<'static, Sqlite>,
    id: i64,
    token: String,
    token_limit: u64,
}

impl Journal {
    pub(super) fn new(pool: SqlitePool, settings: &UndoSettings) -> Self {
        Self {
            pool,
            settings: settings.clone(),
        }
    }

    /// The most bytes of old contents that one change may keep.
    pub(crate) fn max_change(&self) -> u64 {
        megabytes(self.settings.max_change_mb.min(self.settings.max_size_mb))
    }

    /// `contents` are the blobs, with their sizes, that the change keeps alive.
    pub(crate) async fn begin(
        &self,
        call: CallId,
        context: &ToolContext,
        steps: &[Step],
        contents: &HashMap<Hash, u64>,
        undoable: bool,
    ) -> Result<Entry> {
        let steps = serde_json::to_string(steps)?;
        let mut transaction = self.pool.begin_with("BEGIN IMMEDIATE").await?;
        let insert = "INSERT INTO changes (call_id, token, session, time, bytes, undoable, steps) VALUES (?, ?, ?, ?, ?, ?, ?)";
        let inserted = sqlx::query(insert)
            .bind(call.to_string())
            .bind(context.token_name())
            .bind(context.session())
            .bind(Time::now().to_string())
            .bind((contents.values().sum::<u64>() + steps.len() as u64).cast_signed())
            .bind(undoable)
            .bind(steps)
            .execute(&mut *transaction)
            .await?;
        let id = inserted.last_insert_rowid();
        let hashes: Vec<_> = contents.keys().map(Hash::to_string).collect();
        sqlx::query("INSERT INTO blob_uses SELECT ?, unhex(value) FROM json_each(?)")
            .bind(id)
            .bind(serde_json::to_string(&hashes)?)
            .execute(&mut *transaction)
            .await?;
        Ok(Entry {
            transaction,
            id,
            token: context.token.name.clone(),
            token_limit: megabytes(self.settings.max_size_mb),
        })
    }

    /// Forgets a change that did not happen.
    pub(crate) async fn discard(&self, id: i64) -> Result<()> {
        sqlx::query("DELETE FROM changes WHERE id = ?")
            .bind(id)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub(crate) async fn mark_undone(&self, changes: &[i64], by: i64) -> Result<()> {
        let mark = sqlx::query(
            "UPDATE changes SET undone_by = ? WHERE id IN (SELECT value FROM json_each(?))",
        );
        mark.bind(by)
            .bind(serde_json::to_string(changes)?)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Newest first.
    pub(crate) async fn find(&self, filter: &ChangeFilter) -> Result<Vec<JournalledChange>> {
        let mut query = sqlx::QueryBuilder::<Sqlite>::new(
            "SELECT id, call_id, undoable, undone_by FROM changes WHERE true",
        );
        let conditions = [
            ("call_id =", filter.call_id.map(|id| id.to_string())),
            ("token =", filter.token.clone()),
            ("session =", filter.session.clone()),
            ("time >=", filter.since.map(|time| time.to_string())),
        ];
        for (condition, value) in conditions {
            if let Some(value) = value {
                query
                    .push(format_args!(" AND {condition} "))
                    .push_bind(value);
            }
        }
        Ok(query
            .push(" ORDER BY id DESC")
            .build_query_as()
            .fetch_all(&self.pool)
            .await?)
    }

    /// The call that undid `change`, unless that call was undone in turn or is among `being_undone`.
    pub(crate) async fn undone_by(
        &self,
        change: &JournalledChange,
        being_undone: impl Fn(i64) -> bool,
    ) -> Result<Option<String>> {
        let mut undoers: Vec<JournalledChange> = Vec::new();
        let mut next = change.undone_by;
        while let Some(id) = next.filter(|id| !being_undone(*id)) {
            let find =
                sqlx::query_as("SELECT id, call_id, undoable, undone_by FROM changes WHERE id = ?");
            // An undo that has left the journal can no longer be undone, so it stands.
            let undoer = find
                .bind(id)
                .fetch_optional(&self.pool)
                .await?
                .unwrap_or_else(|| JournalledChange {
                    id,
                    call_id: "an earlier call".to_owned(),
                    undoable: false,
                    undone_by: None,
                });
            next = undoer.undone_by;
            undoers.push(undoer);
        }
        // Each undo in the chain cancels the one before it.
        let stands = undoers.len() % 2 == 1;
        Ok(undoers
            .into_iter()
            .next()
            .filter(|_| stands)
            .map(|undoer| undoer.call_id))
    }

    /// Whether the journal can still reverse this call.
    pub(crate) async fn is_undoable(&self, call: CallId) -> Result<bool> {
        match self
            .find(&ChangeFilter {
                call_id: Some(call),
                ..ChangeFilter::default()
            })
            .await?
            .first()
        {
            Some(change) if change.undoable => {
                Ok(self.undone_by(change, |_| false).await?.is_none())
            }
            _ => Ok(false),
        }
    }

    pub(crate) async fn steps(&self, change: &JournalledChange) -> Result<Vec<Step>> {
        let find = sqlx::query_scalar("SELECT steps FROM changes WHERE id = ?");
        let steps: String = find.bind(change.id).fetch_one(&self.pool).await?;
        Ok(serde_json::from_str(&steps)?)
    }

    pub(crate) async fn content(&self, hash: &Hash) -> Result<Vec<u8>> {
        let find = sqlx::query_scalar("SELECT content FROM blobs WHERE hash = ?");
        Ok(find.bind(hash.as_slice()).fetch_one(&self.pool).await?)
    }

    pub(super) async fn expire(&self, now: Time) -> Result<()> {
        let oldest = now.minus(days(self.settings.retention_days));
        sqlx::query("DELETE FROM changes WHERE time < ?")
            .bind(oldest.to_string())
            .execute(&self.pool)
            .await?;
        sqlx::query("PRAGMA incremental_vacuum")
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub(super) async fn close(&self) {
        self.pool.close().await;
    }
}

impl Entry {
    /// The contents that the change uses and the journal lacks.
    pub(crate) async fn missing(&mut self) -> Result<Vec<Hash>> {
        let find = sqlx::query_scalar(
            "SELECT hash FROM blob_uses WHERE change = ? AND hash NOT IN (SELECT hash FROM blobs)",
        );
        let hashes: Vec<Vec<u8>> = find.bind(self.id).fetch_all(&mut *self.transaction).await?;
        Ok(hashes
            .iter()
            .filter_map(|hash| Hash::from_slice(hash).ok())
            .collect())
    }

    pub(crate) async fn add(&mut self, hash: &Hash, content: Vec<u8>) -> Result<()> {
        let insert = sqlx::query("INSERT INTO blobs (hash, content) VALUES (?, ?)");
        insert
            .bind(hash.as_slice())
            .bind(content)
            .execute(&mut *self.transaction)
            .await?;
        Ok(())
    }

    /// Makes room by dropping the same token's oldest changes, so that no token can push out another's.
    pub(crate) async fn commit(mut self) -> Result<i64> {
        let drop_oldest = "DELETE FROM changes WHERE id = (SELECT min(id) FROM changes WHERE token = ?1) AND id < ?2
                           AND (SELECT bytes FROM usage WHERE token = ?1) > ?3";
        loop {
            let query = sqlx::query(drop_oldest)
                .bind(&self.token)
                .bind(self.id)
                .bind(self.token_limit.cast_signed());
            if query.execute(&mut *self.transaction).await?.rows_affected() == 0 {
                break;
            }
        }
        self.transaction.commit().await?;
        Ok(self.id)
    }
}
