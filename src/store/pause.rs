//! Whether the operator has paused.

use super::{Result, Store};
use crate::contract::Time;

impl Store {
    pub(crate) async fn is_paused(&self) -> Result<bool> {
        let query = sqlx::query("SELECT 1 FROM pause");
        let row = query.fetch_optional(&self.pool).await?;
        Ok(row.is_some())
    }

    pub(crate) async fn set_paused(&self, paused: bool) -> Result<()> {
        let change = if paused {
            sqlx::query("INSERT INTO pause SELECT ? WHERE NOT EXISTS (SELECT 1 FROM pause)")
                .bind(Time::now().to_string())
        } else {
            sqlx::query("DELETE FROM pause")
        };
        change.execute(&self.pool).await?;
        Ok(())
    }
}
