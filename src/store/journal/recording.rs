//! Adding a change to the journal, a batch of steps at a time, each before it is made.

use std::collections::BTreeSet;

use blake3::Hash;
use rusqlite::{Connection, params};

use super::reading::reversed_by;
use super::{Author, Durability, Journal, Result, SmallContent, small_contents};
use crate::contract::{Call, Inode, Kept, Step, Time};

/// A step that is about to be made, or that a command has made.
pub(crate) struct NewStep<'a> {
    pub step: &'a Step,
    pub kept: Kept,
    /// The size of the contents that were kept for the step.
    pub bytes: u64,
    pub inode: Option<Inode>,
    /// The journalled steps that this step takes back.
    pub reverses: &'a [i64],
    /// What is staged in the file that the step left, if that is git's index.
    pub staged: Option<Hash>,
}

/// A change that is being made. It stays unsettled until [`Recording::finish`].
pub(crate) struct Recording<'a> {
    journal: &'a Journal,
    call: &'a Call,
    is_undoable: bool,
    /// `None` until the first batch, so that a change with no steps leaves no row.
    id: Option<i64>,
}

impl Journal {
    pub(crate) fn record<'a>(&'a self, call: &'a Call, is_undoable: bool) -> Recording<'a> {
        Recording {
            journal: self,
            call,
            is_undoable,
            id: None,
        }
    }

    /// Ends a change that a crash cut short. Auto mode may have let it through, so it evicts nothing recent.
    pub(crate) fn settle(&self, change: i64, unmade: &[i64]) -> Result<()> {
        self.end_change(change, unmade, true)
    }

    /// All of the change's steps have happened, apart from `unmade`.
    fn end_change(&self, change: i64, unmade: &[i64], spares_recent: bool) -> Result<()> {
        // Losing this commit to a power cut only has the next start look at the disk again.
        self.write(Durability::Deferred, |journal| {
            for step in unmade {
                self.remove_step(journal, change, *step)?;
            }
            journal
                .prepare_cached("UPDATE changes SET unsettled_from = NULL WHERE id = ?")?
                .execute([change])?;
            self.make_room(journal, change, spares_recent)?;
            journal
                .prepare_cached(
                    "DELETE FROM changes
                     WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM steps WHERE change = ?1)",
                )?
                .execute([change])?;
            Ok(())
        })
    }

    pub(super) fn insert_change(
        &self,
        journal: &Connection,
        author: &Author,
        is_undoable: bool,
    ) -> Result<i64> {
        let mut insert = journal.prepare_cached(
            "INSERT INTO changes (workspace, call_id, token, session, time, clock_lag, loss)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
        )?;
        Ok(insert.insert(params![
            self.workspace(),
            author.call_id.to_string(),
            author.token,
            author.session,
            Time::now().to_string(),
            self.clock.system_lag().as_secs().cast_signed(),
            (!is_undoable).then_some("too_large"),
        ])?)
    }

    fn remove_step(&self, journal: &Connection, change: i64, step: i64) -> Result<()> {
        let (bytes, content): (i64, Option<[u8; 32]>) = journal
            .prepare_cached("DELETE FROM steps WHERE id = ? RETURNING bytes, content")?
            .query_one([step], |row| row.try_into())?;
        journal
            .prepare_cached("UPDATE changes SET bytes = bytes - ? WHERE id = ? AND loss IS NULL")?
            .execute([bytes, change])?;
        let reversed = journal
            .prepare_cached("DELETE FROM reversals WHERE undoer = ? RETURNING step")?
            .query_map([step], |row| row.get(0))?
            .collect::<rusqlite::Result<_>>()?;
        refresh_undone(journal, reversed)?;
        match content {
            Some(hash) => self.release(journal, &hash.into()),
            None => Ok(()),
        }
    }
}

impl Recording<'_> {
    /// Gives the steps' ids, once they are durable. All earlier batches must have been made.
    pub(crate) fn add(
        &mut self,
        steps: &[NewStep<'_>],
        contents: &[&SmallContent],
    ) -> Result<Vec<i64>> {
        let (change, ids) = self.journal.write(Durability::Synced, |journal| {
            let change = match self.id {
                Some(id) => id,
                None => {
                    self.journal
                        .insert_change(journal, &Author::of(self.call), self.is_undoable)?
                }
            };
            let ids = insert_steps(journal, change, steps)?;
            for content in contents {
                small_contents::insert(journal, content)?;
            }
            let reversed = steps.iter().flat_map(|step| step.reverses);
            refresh_undone(journal, reversed.copied().collect())?;
            journal
                .prepare_cached("UPDATE changes SET unsettled_from = ? WHERE id = ?")?
                .execute(params![ids.first(), change])?;
            Ok((change, ids))
        })?;
        self.id = Some(change);
        Ok(ids)
    }

    /// `unmade` are the ids of the recorded steps that did not happen.
    pub(crate) fn finish(self, unmade: &[i64]) -> Result<()> {
        match self.id {
            Some(change) => self
                .journal
                .end_change(change, unmade, self.call.is_by_auto_mode),
            None => Ok(()),
        }
    }
}

/// Gives the steps' ids.
pub(super) fn insert_steps(
    journal: &Connection,
    change: i64,
    steps: &[NewStep<'_>],
) -> Result<Vec<i64>> {
    let mut add_step = journal.prepare_cached(
        "INSERT INTO steps (change, step, kept, content, pack_offset, inode, staged, bytes)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    let mut add_reversal = journal.prepare_cached("INSERT INTO reversals VALUES (?, ?)")?;
    let mut ids = Vec::new();
    let mut total_bytes = 0;
    for step in steps {
        let json = serde_json::to_string(step.step)?;
        let bytes = (step.bytes + json.len() as u64).cast_signed();
        let (kept, pack_offset) = match step.kept {
            Kept::Nothing => (None, None),
            Kept::Whole(_) => (Some("whole"), None),
            Kept::Packed(slot) => (Some("whole"), Some(slot.offset.cast_signed())),
            Kept::Prefix => (Some("prefix"), None),
            Kept::Tail(_) => (Some("tail"), None),
        };
        let id = add_step.insert(params![
            change,
            json,
            kept,
            step.kept.content().map(<[u8; 32]>::from),
            pack_offset,
            step.inode.as_ref().map(serde_json::to_string).transpose()?,
            step.staged.map(<[u8; 32]>::from),
            bytes,
        ])?;
        for reversed in step.reverses {
            add_reversal.execute([*reversed, id])?;
        }
        ids.push(id);
        total_bytes += bytes;
    }
    journal
        .prepare_cached("UPDATE changes SET bytes = iif(loss IS NULL, bytes + ?, 0) WHERE id = ?")?
        .execute([total_bytes, change])?;
    Ok(ids)
}

/// Works out anew whether these steps are undone. When an undo's step changes, so may all that
/// it reversed. Those are older, so the newest step is always decided first.
fn refresh_undone(journal: &Connection, mut pending: BTreeSet<i64>) -> Result<()> {
    while let Some(step) = pending.pop_last() {
        let flipped_rows = journal
            .prepare_cached(
                "UPDATE steps SET undone = NOT undone WHERE id = ?1 AND undone != EXISTS (
                     SELECT 1 FROM reversals LEFT JOIN steps AS undoing ON undoing.id = undoer
                     WHERE reversals.step = ?1 AND undoing.undone IS NOT 1)",
            )?
            .execute([step])?;
        if flipped_rows > 0 {
            pending.extend(reversed_by(journal, step)?);
        }
    }
    Ok(())
}
