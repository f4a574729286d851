//! The grants that last across restarts.

use sqlx::SqlitePool;

use super::{Result, StoreError};
use crate::config::GrantRule;
use crate::contract::Time;

/// The grants of one workspace. One data directory can serve several in turn.
pub(crate) struct LastingGrants {
    pub(super) pool: SqlitePool,
    /// The fingerprint of the workspace folder.
    pub(super) workspace: String,
}

pub(crate) struct StoredGrant {
    pub id: String,
    pub rule: GrantRule,
    pub created: Time,
    /// The identity of the token that the rule names.
    pub owner: Option<String>,
}

impl LastingGrants {
    /// Oldest first.
    pub(crate) async fn all(&self) -> Result<Vec<StoredGrant>> {
        let query = sqlx::query_as(
            "SELECT id, rule, created, owner FROM grants WHERE workspace = ? ORDER BY rowid",
        )
        .bind(&self.workspace);
        let rows: Vec<(String, String, String, Option<String>)> =
            query.fetch_all(&self.pool).await?;
        let mut grants = Vec::new();
        for (id, rule, created, owner) in rows {
            let damaged = |_| StoreError::Other(format!("the time of {id} is damaged"));
            let created = created.parse().map_err(damaged)?;
            grants.push(StoredGrant {
                id,
                rule: serde_json::from_str(&rule)?,
                created,
                owner,
            });
        }
        Ok(grants)
    }

    pub(crate) async fn count_elsewhere(&self) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT count(*) FROM grants WHERE workspace != ?");
        Ok(query.bind(&self.workspace).fetch_one(&self.pool).await?)
    }

    pub(crate) async fn add(&self, grant: &StoredGrant, expires: Option<Time>) -> Result<()> {
        sqlx::query("INSERT INTO grants VALUES (?, ?, ?, ?, ?, ?)")
            .bind(&grant.id)
            .bind(serde_json::to_string(&grant.rule)?)
            .bind(grant.created.to_string())
            .bind(expires.map(|time| time.to_string()))
            .bind(&grant.owner)
            .bind(&self.workspace)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub(crate) async fn set_rule(&self, id: &str, rule: &GrantRule) -> Result<()> {
        sqlx::query("UPDATE grants SET rule = ? WHERE id = ?")
            .bind(serde_json::to_string(rule)?)
            .bind(id)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Says whether there was such a grant.
    pub(crate) async fn remove(&self, id: &str) -> Result<bool> {
        let removal = sqlx::query("DELETE FROM grants WHERE id = ?").bind(id);
        Ok(removal.execute(&self.pool).await?.rows_affected() > 0)
    }

    pub(super) async fn expire(&self, now: Time) -> Result<()> {
        let removal = sqlx::query("DELETE FROM grants WHERE expires < ?").bind(now.to_string());
        removal.execute(&self.pool).await?;
        Ok(())
    }
}
