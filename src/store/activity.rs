//! Counting calls over time. It reads only indexes, so a span of any length is quick.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CallQueries, Result};
use crate::contract::Time;

/// The calls that ended from `start` until the next interval's.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Interval {
    pub start: Time,
    pub calls: u64,
    /// Those of them that `failed=true` finds.
    pub failed: u64,
}

impl CallQueries {
    /// One interval from each of these times, which are in order. The last one has no end.
    pub(crate) async fn count_from(&self, starts: &[Time]) -> Result<Vec<Interval>> {
        let mut intervals = Vec::new();
        let end = sqlx::query_scalar("SELECT coalesce(max(seq) + 1, 0) FROM audit");
        let mut end: i64 = end.fetch_one(&self.pool).await?;
        for &start in starts.iter().rev() {
            let first = self.first_recorded_since(start).await?.min(end);
            let count = sqlx::query_as(
                "SELECT ?2 - ?1 - (SELECT count(*) FROM audit INDEXED BY audit_beyond_calls
                                   WHERE kind != 'call' AND seq >= ?1 AND seq < ?2),
                        (SELECT count(*) FROM failed_calls WHERE seq >= ?1 AND seq < ?2)",
            );
            let (calls, failed) = count.bind(first).bind(end).fetch_one(&self.pool).await?;
            intervals.push(Interval {
                start,
                calls,
                failed,
            });
            end = first;
        }
        intervals.reverse();
        Ok(intervals)
    }
}
