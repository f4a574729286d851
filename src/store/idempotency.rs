//! The replies of calls that carried an `Idempotency-Key`.

use std::time::Duration;

use blake3::Hash;
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row as _, SqlitePool};

use super::Result;
use crate::contract::{CallId, Time};

const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

/// Beyond this, the oldest replies are dropped. Their keys stay, so their calls still act only once.
const MAX_REPLY_BYTES: i64 = 256 << 20;

/// The call that first used a key.
#[derive(Debug)]
pub(crate) struct FirstUse {
    pub request: Vec<u8>,
    pub call_id: String,
    pub reply: Option<String>,
}

impl FromRow<'_, SqliteRow> for FirstUse {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            request: row.try_get("request")?,
            call_id: row.try_get("call_id")?,
            reply: row.try_get("reply")?,
        })
    }
}

pub(crate) struct IdempotencyKeys {
    pool: SqlitePool,
}

impl IdempotencyKeys {
    pub(super) fn new(pool: SqlitePool) -> Self {
        Self { pool }
    }

    pub(crate) async fn find(&self, key: &Hash) -> Result<Option<FirstUse>> {
        let find = sqlx::query_as(
            "SELECT request, call_id, reply FROM idempotency WHERE key = ? AND time > ?",
        );
        Ok(find
            .bind(key.as_slice())
            .bind(Time::now().minus(KEPT_FOR).to_string())
            .fetch_optional(&self.pool)
            .await?)
    }

    /// Called with no reply before a call acts, and with its reply afterwards.
    pub(crate) async fn save(
        &self,
        key: &Hash,
        request: &Hash,
        call: CallId,
        reply: Option<String>,
    ) -> Result<()> {
        sqlx::query(
            "REPLACE INTO idempotency (key, request, call_id, time, reply) VALUES (?, ?, ?, ?, ?)",
        )
        .bind(key.as_slice())
        .bind(request.as_slice())
        .bind(call.to_string())
        .bind(Time::now().to_string())
        .bind(reply)
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    pub(crate) async fn forget(&self, key: &Hash) -> Result<()> {
        sqlx::query("DELETE FROM idempotency WHERE key = ?")
            .bind(key.as_slice())
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub(super) async fn expire(&self, now: Time) -> Result<()> {
        let expired = sqlx::query("DELETE FROM idempotency WHERE time <= ?");
        expired
            .bind(now.minus(KEPT_FOR).to_string())
            .execute(&self.pool)
            .await?;
        let over_limit = sqlx::query(
            "UPDATE idempotency SET reply = NULL WHERE rowid IN (
                 SELECT id FROM (
                     SELECT rowid AS id,
                            sum(octet_length(reply)) OVER (ORDER BY rowid DESC) AS newer
                     FROM idempotency WHERE reply IS NOT NULL)
                 WHERE newer > ?)",
        );
        over_limit.bind(MAX_REPLY_BYTES).execute(&self.pool).await?;
        Ok(())
    }
}
