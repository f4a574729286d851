//! Keeping the journal within its limits.
//!
//! Evicting a change only marks it as lost, which takes one row however large it is. Its contents
//! are swept from the disk afterwards, a few at a time, and its steps stay as a marker.

use std::sync::{Arc, Weak};

use blake3::Hash;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Durability, Journal, Result, small_contents};
use crate::config::days;
use crate::contract::Time;

/// Other changes wait while a batch is removed, so batches are small.
const FILES_IN_BATCH: i64 = 32;
const ROWS_IN_BATCH: i64 = 500;

/// While a hold lives, the contents of changes that are evicted from now on stay on the disk.
#[derive(Debug)]
pub(crate) struct ContentsHold {
    _last_eviction: Arc<i64>,
}

pub(super) fn is_used(journal: &Connection, hash: &Hash) -> rusqlite::Result<bool> {
    journal
        .prepare_cached("SELECT 1 FROM steps WHERE content = ?")?
        .exists([hash.as_bytes()])
}

impl Journal {
    /// For an undo, which must be able to read all that it found in the journal.
    pub(crate) fn hold_contents(&self) -> Result<ContentsHold> {
        self.write(Durability::Deferred, |journal| {
            let query = "SELECT coalesce(max(id), 0) FROM evictions";
            let last_eviction = Arc::new(journal.query_one(query, (), |row| row.get(0))?);
            let mut holds = self.holds.lock();
            holds.retain(|hold| hold.strong_count() > 0);
            holds.push(Arc::downgrade(&last_eviction));
            Ok(ContentsHold {
                _last_eviction: last_eviction,
            })
        })
    }

    /// Evicts the oldest changes of the token that made `change`, so that no token can push out
    /// another's. A call never pushes out its own.
    pub(super) fn make_room(
        &self,
        journal: &Connection,
        change: i64,
        spares_recent: bool,
    ) -> Result<()> {
        let protected_since = spares_recent.then(|| self.protected_since().to_string());
        let limit = self.max_size().cast_signed();
        let mut evict_oldest = journal.prepare_cached(
            "UPDATE changes SET loss = 'evicted', bytes = 0 WHERE id = (
                 SELECT old.id FROM changes AS new
                 CROSS JOIN usage ON usage.token = new.token AND usage.bytes > ?2
                 CROSS JOIN changes AS old ON old.token = new.token AND old.loss IS NULL
                 WHERE new.id = ?1 AND old.id < ?1
                   AND old.call_id != new.call_id AND old.unsettled_from IS NULL
                 ORDER BY old.id LIMIT 1)
             AND (?3 IS NULL OR unixepoch(time, 'subsec') + clock_lag < unixepoch(?3, 'subsec'))",
        )?;
        let mut has_evicted = false;
        while evict_oldest.execute(params![change, limit, protected_since])? > 0 {
            has_evicted = true;
        }
        if has_evicted {
            self.sweep_batch(journal)?;
        }
        Ok(())
    }

    /// Removes the contents of evicted changes from the disk.
    pub(in crate::store) fn sweep(&self) -> Result<()> {
        loop {
            let has_swept =
                self.write(Durability::Deferred, |journal| self.sweep_batch(journal))?;
            if !has_swept {
                return Ok(());
            }
        }
    }

    /// Later evictions are held back for an undo that is under way.
    fn last_sweepable_eviction(&self) -> i64 {
        let holds = self.holds.lock();
        let held = holds.iter().filter_map(Weak::upgrade);
        held.map(|last| *last).min().unwrap_or(i64::MAX)
    }

    /// Says whether there was anything to do.
    fn sweep_batch(&self, journal: &Connection) -> Result<bool> {
        let through = self.last_sweepable_eviction();
        let next: Option<(i64, i64, i64)> = journal
            .prepare_cached(
                "SELECT id, change, swept_through FROM evictions WHERE id <= ? ORDER BY id LIMIT 1",
            )?
            .query_one([through], |row| row.try_into())
            .optional()?;
        let Some((eviction, change, swept_through)) = next else {
            return Ok(false);
        };
        let steps: Vec<(i64, [u8; 32])> = journal
            .prepare_cached(
                "SELECT id, content FROM steps WHERE change = ? AND id > ? AND content IS NOT NULL
                 ORDER BY id LIMIT ?",
            )?
            .query_map([change, swept_through, FILES_IN_BATCH], |row| {
                row.try_into()
            })?
            .collect::<rusqlite::Result<_>>()?;
        for (step, hash) in &steps {
            journal
                .prepare_cached("UPDATE steps SET content = NULL WHERE id = ?")?
                .execute([step])?;
            self.release(journal, &Hash::from_bytes(*hash))?;
        }
        match steps.last() {
            Some((last, _)) if steps.len() as i64 == FILES_IN_BATCH => {
                let advance = "UPDATE evictions SET swept_through = ? WHERE id = ?";
                journal.execute(advance, [*last, eviction])?;
            }
            _ => self.end_eviction(journal, eviction, change)?,
        }
        Ok(true)
    }

    fn end_eviction(&self, journal: &Connection, eviction: i64, change: i64) -> Result<()> {
        journal.execute("DELETE FROM evictions WHERE id = ?", [eviction])?;
        let command: Option<String> = journal
            .prepare_cached("SELECT call_id FROM changes WHERE id = ? AND by_command")?
            .query_one([change], |row| row.get(0))
            .optional()?;
        match command.and_then(|call| call.parse().ok()) {
            Some(call) => self.release_pack(journal, call),
            None => Ok(()),
        }
    }

    /// Removes a file that no step uses any more. A change records its steps before it promotes
    /// their files, and this runs in a transaction, so it cannot remove one that is wanted again.
    pub(super) fn release(&self, journal: &Connection, hash: &Hash) -> Result<()> {
        if !is_used(journal, hash)? {
            small_contents::remove(journal, hash)?;
            self.contents.remove(hash)?;
        }
        Ok(())
    }

    /// Evicts what has outlived `undo.retention_days`. Markers go when their calls have left the
    /// audit log, whose oldest record is from `log_start`.
    pub(in crate::store) fn expire(&self, now: Time, log_start: Time) -> Result<()> {
        let oldest = now.minus(days(self.settings.retention_days));
        self.in_batches(
            "UPDATE changes SET loss = 'expired', bytes = 0 WHERE id IN (
                 SELECT id FROM changes WHERE loss IS NULL AND time < ?1
                 AND unixepoch(time) + clock_lag < unixepoch(?1) LIMIT ?2)",
            oldest,
        )?;
        self.sweep()?;
        self.in_batches(
            "DELETE FROM steps WHERE id IN (
                 SELECT steps.id FROM changes JOIN steps ON change = changes.id
                 WHERE loss IS NOT NULL AND time < ?1 AND content IS NULL
                 LIMIT ?2)",
            log_start,
        )?;
        self.in_batches(
            "DELETE FROM changes WHERE id IN (
                 SELECT id FROM changes WHERE loss IS NOT NULL AND time < ?1
                 AND id NOT IN (SELECT change FROM evictions)
                 AND NOT EXISTS (SELECT 1 FROM steps WHERE change = changes.id) LIMIT ?2)",
            log_start,
        )?;
        self.shrink()
    }

    /// Runs a statement on rows from before `time`, until it finds no more.
    fn in_batches(&self, statement: &str, time: Time) -> Result<()> {
        let time = time.to_string();
        loop {
            let count = self.write(Durability::Deferred, |journal| {
                Ok(journal.execute(statement, params![time, ROWS_IN_BATCH])?)
            })?;
            if count == 0 {
                return Ok(());
            }
        }
    }
}
