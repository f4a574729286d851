//! The ComfyUI jobs that each token queued.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::SqlitePool;

use super::Result;
use crate::contract::{Time, Token};

const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone)]
pub(crate) struct ComfyJobs {
    pool: SqlitePool,
}

impl ComfyJobs {
    pub(super) fn new(pool: SqlitePool) -> Self {
        Self { pool }
    }

    pub(crate) async fn save(&self, token: &Token, id: &str, job: &impl Serialize) -> Result<()> {
        let save = sqlx::query(
            "INSERT INTO comfyui_jobs VALUES (?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET job = excluded.job",
        );
        save.bind(token.identity())
            .bind(id)
            .bind(Time::now().to_string())
            .bind(serde_json::to_string(job)?)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub(crate) async fn find<T: DeserializeOwned>(
        &self,
        token: &Token,
        id: &str,
    ) -> Result<Option<T>> {
        let find =
            sqlx::query_scalar("SELECT job FROM comfyui_jobs WHERE token = ? AND prompt_id = ?");
        let job: Option<String> = find
            .bind(token.identity())
            .bind(id)
            .fetch_optional(&self.pool)
            .await?;
        Ok(job.map(|job| serde_json::from_str(&job)).transpose()?)
    }

    /// Adds to a workflow's runs since `start`, and gives how many there were before.
    pub(crate) async fn count_runs(&self, workflow: &str, start: &str, runs: u64) -> Result<u64> {
        let count = sqlx::query_scalar(
            "INSERT INTO comfyui_runs VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET runs = iif(start = ?2, runs, 0) + ?3, start = ?2
             RETURNING runs - ?3",
        );
        let count = count.bind(workflow).bind(start).bind(runs.cast_signed());
        // All rows are fetched, since SQLite commits only at the statement's end.
        let earlier: Vec<u64> = count.fetch_all(&self.pool).await?;
        Ok(earlier.into_iter().sum())
    }

    pub(super) async fn expire(&self, now: Time) -> Result<()> {
        sqlx::query("DELETE FROM comfyui_jobs WHERE time < ?")
            .bind(now.minus(KEPT_FOR).to_string())
            .execute(&self.pool)
            .await?;
        Ok(())
    }
}
