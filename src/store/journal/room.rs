//! Room in the journal for calls that only auto mode let through.
//!
//! Such a call evicts nothing younger than `undo.protect_hours`, so it sets its room aside before it
//! destroys anything. Otherwise calls that run at once would all count on the same free bytes.

use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, params};

use super::{Journal, Result};
use crate::contract::Time;

/// Bytes of a token's limit that are set aside until this is dropped.
pub(crate) struct Reservation {
    journal: Arc<Journal>,
    token: String,
    bytes: u64,
}

impl Reservation {
    pub(crate) fn empty(journal: &Arc<Journal>, token: &str) -> Self {
        Self {
            journal: Arc::clone(journal),
            token: token.to_owned(),
            bytes: 0,
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Says whether there was room for `more`.
    pub(crate) fn grow(&mut self, more: u64) -> Result<bool> {
        let journal = &self.journal;
        // No change is added while the connection is held, and no other reservation grows.
        let has_room = journal.with_writer(|connection| {
            let reserved = journal.reserved.lock().get(&self.token).copied();
            let wanted = reserved.unwrap_or(0) + more;
            let has_room = journal.has_room(connection, &self.token, wanted)?;
            if has_room {
                let mut reserved = journal.reserved.lock();
                *reserved.entry(self.token.clone()).or_default() += more;
            }
            Ok(has_room)
        })?;
        if has_room {
            self.bytes += more;
        }
        Ok(has_room)
    }

    pub(crate) fn shrink_to(&mut self, bytes: u64) {
        let freed = self.bytes.saturating_sub(bytes);
        self.bytes -= freed;
        let mut reserved = self.journal.reserved.lock();
        if let Some(total) = reserved.get_mut(&self.token) {
            *total -= freed;
            if *total == 0 {
                reserved.remove(&self.token);
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl Journal {
    /// Changes from this time on are protected.
    pub(super) fn protected_since(&self) -> Time {
        let hours = u64::from(self.settings.protect_hours);
        self.clock.now().minus(Duration::from_secs(hours * 3600))
    }

    /// Whether `wanted` bytes fit, once unprotected changes have been evicted. It reads only those
    /// that would have to go.
    fn has_room(&self, journal: &Connection, token: &str, wanted: u64) -> Result<bool> {
        let used: Option<i64> = journal
            .prepare_cached("SELECT bytes FROM usage WHERE token = ?")?
            .query_one([token], |row| row.get(0))
            .optional()?;
        let total = used.unwrap_or(0).unsigned_abs() + wanted;
        let mut excess = total.saturating_sub(self.max_size());
        if excess == 0 {
            return Ok(true);
        }
        let mut oldest_first = journal.prepare_cached(
            "SELECT bytes, unixepoch(time, 'subsec') + clock_lag < unixepoch(?2, 'subsec')
             FROM changes WHERE token = ?1 AND loss IS NULL AND unsettled_from IS NULL ORDER BY id",
        )?;
        let mut rows = oldest_first.query(params![token, self.protected_since().to_string()])?;
        while let Some(row) = rows.next()? {
            let (bytes, is_old): (i64, bool) = row.try_into()?;
            if !is_old {
                break;
            }
            excess = excess.saturating_sub(bytes.unsigned_abs());
            if excess == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
