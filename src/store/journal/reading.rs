//! Finding changes and their steps.

use blake3::Hash;
use rusqlite::{Connection, OptionalExtension, Row, ToSql};

use super::{Author, Journal, Result};
use crate::contract::{CallId, Gaps, Inode, Kept, Node, PackSlot, Step, Time, Token};

/// Each field that is set narrows the choice.
#[derive(Clone, Debug, Default)]
pub(crate) struct ChangeFilter {
    pub call_id: Option<CallId>,
    pub token: Option<String>,
    pub session: Option<String>,
    pub since: Option<Time>,
    /// Only changes up to this id.
    pub through: Option<i64>,
    /// Only the changes that have a step with this id or a higher one.
    pub since_step: Option<i64>,
    /// Only the changes of this workspace. `Some(None)` are those that have none.
    pub workspace: Option<Option<i64>>,
    /// Only changes that are being made, or that a crash cut short.
    pub unsettled: bool,
}

impl ChangeFilter {
    /// Whether the filter would choose a change that `author` makes now.
    pub(crate) fn admits(&self, author: &Author) -> bool {
        let admits_call = self.call_id.is_none_or(|id| id == author.call_id);
        let token = self.token.as_ref();
        let admits_token = token.is_none_or(|token| Token::name_covers(token, &author.token));
        let admits_session = self.session.is_none() || self.session == author.session;
        admits_call && admits_token && admits_session
    }
}

/// Why a change's contents are not in the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    TooLarge,
    Evicted,
    Expired,
}

#[derive(Debug)]
pub(crate) struct StoredChange {
    pub id: i64,
    pub workspace: Option<i64>,
    pub call_id: String,
    pub token: String,
    pub session: Option<String>,
    pub loss: Option<Loss>,
    pub by_command: bool,
    /// Of a command's changes, one carries the gaps of the whole call.
    pub gaps: Gaps,
    /// The first step that may not have happened.
    pub unsettled_from: Option<i64>,
    /// In the order in which they were made.
    pub steps: Vec<StoredStep>,
}

#[derive(Debug)]
pub(crate) struct StoredStep {
    pub id: i64,
    pub step: Step,
    pub kept: Kept,
    /// What the step deleted, a folder that it moved, or a file that it parted from its other names.
    pub inode: Option<Inode>,
    pub undone: bool,
    /// The steps that this step took back, if it is part of an undo.
    pub reverses: Vec<i64>,
    /// What is staged in the file that the step left, if that is git's index.
    pub staged: Option<Box<Hash>>,
}

impl StoredStep {
    pub(crate) fn is_on_git_index(&self) -> bool {
        let Step::Replace {
            path,
            before,
            after,
        } = &self.step
        else {
            return false;
        };
        let is_plain = |node: &Node| node.is_file() || *node == Node::Absent;
        let is_index = self.staged.is_some() || path.ends_with(".git/index");
        is_index && is_plain(before) && is_plain(after) && self.kept != Kept::Prefix
    }
}

impl StoredChange {
    pub(crate) fn is_unsettled(&self, step: &StoredStep) -> bool {
        self.unsettled_from.is_some_and(|first| step.id >= first)
    }

    /// Whether nothing of the change is left to undo, but for folders that others were still using,
    /// and what never comes back.
    pub(crate) fn is_undone(&self) -> bool {
        let is_spent = |stored: &StoredStep| {
            stored.undone || stored.step.makes_folder() || stored.step.deletes_special()
        };
        self.steps.iter().any(|stored| stored.undone) && self.steps.iter().all(is_spent)
    }
}

impl Journal {
    /// Newest first, and all as they were at one moment. Only one change is in memory at a time.
    pub(crate) fn for_each_change(
        &self,
        filter: &ChangeFilter,
        mut visit: impl FnMut(StoredChange),
    ) -> Result<()> {
        let call_id = filter.call_id.map(|id| id.to_string());
        let since = filter.since.map(|time| time.to_string());
        let conditions: [(&str, Option<&dyn ToSql>); 7] = [
            ("call_id = ?", parameter(&call_id)),
            // The token, or one of its users.
            (
                "instr(token || '/', ? || '/') = 1",
                parameter(&filter.token),
            ),
            ("session = ?", parameter(&filter.session)),
            ("time >= ?", parameter(&since)),
            ("id <= ?", parameter(&filter.through)),
            (
                "id IN (SELECT change FROM steps WHERE id >= ?)",
                parameter(&filter.since_step),
            ),
            ("workspace IS ?", parameter(&filter.workspace)),
        ];
        let mut query = "SELECT id, workspace, call_id, token, session, loss, unsettled_from,
                                by_command, gaps
                         FROM changes WHERE true"
            .to_owned();
        let mut values = Vec::new();
        for (condition, value) in conditions {
            if let Some(value) = value {
                query += &format!(" AND {condition}");
                values.push(value);
            }
        }
        if filter.unsettled {
            query += " AND unsettled_from IS NOT NULL";
        }
        query += " ORDER BY id DESC";

        let journal = self.reader()?;
        let mut statement = journal.prepare(&query)?;
        let mut rows = statement.query(&values[..])?;
        while let Some(row) = rows.next()? {
            visit(read_change(&journal, row)?);
        }
        Ok(())
    }

    /// Whether the journal can still reverse this call, here.
    pub(crate) fn is_undoable(&self, call: CallId) -> Result<bool> {
        let filter = ChangeFilter {
            call_id: Some(call),
            ..ChangeFilter::default()
        };
        let mut has_work = false;
        let mut is_whole = true;
        self.for_each_change(&filter, |change| {
            is_whole &= change.gaps.unseen.is_none();
            if !change.is_undone() && !change.steps.is_empty() {
                has_work = true;
                let has_contents = |stored: &StoredStep| stored.kept.suffices_for(&stored.step);
                is_whole &= change.loss.is_none()
                    && change.workspace == self.workspace()
                    && change.steps.iter().all(has_contents);
            }
        })?;
        Ok(has_work && is_whole)
    }

    /// The latest call that undid a step of `call`, and still stands.
    pub(crate) fn undoer_of(&self, call: CallId) -> Result<Option<String>> {
        let query = "SELECT undo.call_id FROM changes
                     JOIN steps ON steps.change = changes.id
                     JOIN reversals ON reversals.step = steps.id
                     JOIN steps AS undoing ON undoing.id = undoer AND NOT undoing.undone
                     JOIN changes AS undo ON undo.id = undoing.change
                     WHERE changes.call_id = ? ORDER BY undoer DESC LIMIT 1";
        let undoer = self
            .reader()?
            .query_one(query, [call.to_string()], |row| row.get(0));
        Ok(undoer.optional()?)
    }

    /// A call from before this time may have changed files and left no trace here.
    pub(crate) fn markers_since(&self) -> Result<Time> {
        let query = "SELECT time FROM markers_since";
        let time: String = self.reader()?.query_one(query, (), |row| row.get(0))?;
        Ok(time.parse().unwrap_or_else(|_| Time::now()))
    }
}

fn parameter<T: ToSql>(field: &Option<T>) -> Option<&dyn ToSql> {
    field.as_ref().map(|value| value as &dyn ToSql)
}

fn read_change(journal: &Connection, row: &Row<'_>) -> Result<StoredChange> {
    let id = row.get("id")?;
    let loss = match row.get::<_, Option<String>>("loss")?.as_deref() {
        None => None,
        Some("too_large") => Some(Loss::TooLarge),
        Some("expired") => Some(Loss::Expired),
        Some(_) => Some(Loss::Evicted),
    };
    let mut find_steps = journal.prepare_cached(
        "SELECT id, step, kept, content, pack_offset, inode, undone, staged
         FROM steps WHERE change = ? ORDER BY id",
    )?;
    // A list that doubles as it grows would leave twice its size with the allocator.
    let count: u32 = journal
        .prepare_cached("SELECT count(*) FROM steps WHERE change = ?")?
        .query_one([id], |row| row.get(0))?;
    let mut steps = Vec::with_capacity(count as usize);
    let call_id: String = row.get("call_id")?;
    let call = call_id.parse().ok();
    let gaps: Option<String> = row.get("gaps")?;
    for step in find_steps.query_and_then([id], |row| read_step(journal, row, call))? {
        steps.push(step?);
    }
    Ok(StoredChange {
        id,
        workspace: row.get("workspace")?,
        call_id,
        by_command: row.get("by_command")?,
        gaps: match gaps {
            Some(json) => serde_json::from_str(&json)?,
            None => Gaps::default(),
        },
        token: row.get("token")?,
        session: row.get("session")?,
        loss,
        unsettled_from: row.get("unsettled_from")?,
        steps,
    })
}

fn read_step(journal: &Connection, row: &Row<'_>, call: Option<CallId>) -> Result<StoredStep> {
    let id = row.get("id")?;
    let content = row.get::<_, Option<[u8; 32]>>("content")?.map(Hash::from);
    let offset = row
        .get::<_, Option<i64>>("pack_offset")?
        .map(i64::cast_unsigned);
    let slot = call
        .zip(offset)
        .map(|(call, offset)| PackSlot { call, offset });
    let staged = row.get::<_, Option<[u8; 32]>>("staged")?.map(Hash::from);
    let kept = match (row.get::<_, Option<String>>("kept")?.as_deref(), content) {
        (Some("whole"), Some(hash)) => Kept::Whole(hash),
        (Some("tail"), Some(hash)) => Kept::Tail(hash),
        (Some("prefix"), _) => Kept::Prefix,
        _ => slot.map_or(Kept::Nothing, Kept::Packed),
    };
    let inode: Option<String> = row.get("inode")?;
    Ok(StoredStep {
        id,
        step: serde_json::from_str(&row.get::<_, String>("step")?)?,
        kept,
        inode: inode.as_deref().map(serde_json::from_str).transpose()?,
        undone: row.get("undone")?,
        reverses: reversed_by(journal, id)?,
        staged: staged.map(Box::new),
    })
}

pub(super) fn reversed_by(journal: &Connection, undoer: i64) -> rusqlite::Result<Vec<i64>> {
    journal
        .prepare_cached("SELECT step FROM reversals WHERE undoer = ?")?
        .query_map([undoer], |row| row.get(0))?
        .collect()
}
