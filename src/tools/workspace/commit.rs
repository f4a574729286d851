//! The one way that a change is made. For each batch of steps: put aside what they destroy, record
//! them in the journal, and only then touch the workspace. All of this blocks.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::keep::Backup;
use super::markers::{disown_marker, disown_markers_above};
use super::{Piece, PlannedStep};
use crate::contract::{Call, FileTime, Result, Step, ToolError, stream};
use crate::sandbox::files::{Conditions, Draft, MAX_DRAFTS, NewFile, Stamp, View, explain};
use crate::store::{Journal, MAX_SMALL_BYTES, NewStep, Recording, StoreError};

/// A batch shares its syncs. Other changes wait for the journal while its rows are written.
const STEPS_IN_BATCH: usize = 256;
const BYTES_IN_BATCH: u64 = 64 << 20;

pub(super) struct Commit<'a> {
    view: &'a View,
    journal: &'a Journal,
    call: &'a Call,
    is_undoable: bool,
    recording: Recording<'a>,
    /// The journal's ids for the steps that were recorded so far.
    recorded: Vec<i64>,
    /// How many of the steps have been made.
    made: usize,
    last_written: Option<Stamp>,
    /// A folder gets its time back only once its contents are in it.
    folder_times: Vec<(PathBuf, FileTime)>,
}

impl<'a> Commit<'a> {
    pub(super) fn new(
        view: &'a View,
        journal: &'a Journal,
        call: &'a Call,
        is_undoable: bool,
    ) -> Self {
        Self {
            view,
            journal,
            call,
            is_undoable,
            recording: journal.record(call, is_undoable),
            recorded: Vec::new(),
            made: 0,
            last_written: None,
            folder_times: Vec::new(),
        }
    }

    /// Gives the stamp of the last file written.
    pub(super) fn make(mut self, steps: &mut [PlannedStep]) -> Result<Option<Stamp>> {
        let mut result = Ok(());
        while result.is_ok() && self.made < steps.len() {
            let rest = &mut steps[self.made..];
            let length = batch_length(rest);
            result = self.make_batch(&mut rest[..length]);
        }
        self.restore_folder_times();
        if let Err(error) = &mut result {
            self.take_back_folders(&steps[..self.made]);
            self.say_what_was_made(error);
        }
        if let Err(error) = self.recording.finish(&self.recorded[self.made..]) {
            // The steps are on record, and the next start compares them with the disk.
            tracing::warn!(%error, call = %self.call.id, "a change could not be settled");
        }
        result?;
        Ok(self.last_written)
    }

    fn make_batch(&mut self, batch: &mut [PlannedStep]) -> Result<()> {
        self.view.root.check_in_place()?;
        let backups = self.back_up(batch)?;
        self.record(batch, &backups)?;

        // Even if a step fails, those before it were made, and need all of what follows.
        let made_before = self.made;
        let applied = self.apply_all(batch);
        let made = &batch[..self.made - made_before];
        let synced = self.sync_folders(made);
        self.disown_markers(made);
        let promoted = self.promote(backups, made.len());
        applied.and(synced).and(promoted)
    }

    fn record(&mut self, batch: &[PlannedStep], backups: &[Backup]) -> Result<()> {
        let new_steps: Vec<_> = batch
            .iter()
            .zip(backups)
            .map(|(planned, backup)| NewStep {
                step: &planned.step,
                kept: backup.kept,
                bytes: backup.bytes,
                inode: planned.inode_to_record(),
                reverses: &planned.reverses,
                staged: None,
            })
            .collect();
        let small: Vec<_> = backups.iter().flat_map(|backup| &backup.small).collect();
        let ids = self.recording.add(&new_steps, &small)?;
        self.recorded.extend(ids);
        Ok(())
    }

    fn disown_markers(&self, made: &[PlannedStep]) {
        let root = &self.view.root;
        for planned in made {
            disown_marker(root, self.journal, planned.step.target());
        }
        let returned = made.iter().filter(|planned| planned.brings_back());
        let paths = returned.map(|planned| planned.step.target());
        disown_markers_above(root, self.journal, paths);
    }

    /// Hands the journal the backups of the first `made` steps, and gives the first error.
    fn promote(&self, backups: Vec<Backup>, made: usize) -> Result<()> {
        let mut result = Ok(());
        for backup in backups.into_iter().take(made) {
            // Each one is tried, since a backup that is merely dropped is removed.
            let promoted = backup.promote(&self.journal.contents);
            result = result.and(promoted);
        }
        result.map_err(|error| StoreError::from(error).into())
    }

    fn back_up(&self, batch: &mut [PlannedStep]) -> Result<Vec<Backup>> {
        if !self.is_undoable {
            return Ok(batch.iter().map(|_| Backup::NONE).collect());
        }
        self.journal.check_in_place()?;
        let contents = &self.journal.contents;
        contents.make_folders().map_err(StoreError::from)?;
        let mut backups = Vec::new();
        let mut small_room = MAX_SMALL_BYTES;
        for planned in batch {
            let root = &self.view.root;
            let backup = Backup::make(planned, root, contents, small_room, &self.call.cancel);
            let backup = backup.map_err(|error| explain_step(self.view, planned, error))?;
            if backup.small.is_some() {
                small_room -= backup.bytes;
            }
            backups.push(backup);
        }
        if backups.iter().any(Backup::has_file) {
            let copies: Vec<_> = backups.iter().filter_map(Backup::copy).collect();
            contents.sync_staged(&copies).map_err(StoreError::from)?;
        }
        Ok(backups)
    }

    fn apply_all(&mut self, batch: &[PlannedStep]) -> Result<()> {
        let mut waiting = Vec::new();
        for planned in batch {
            // Steps are made in order, and a hard link may need a file that is still a draft.
            let new_file = planned.new_file();
            if new_file.is_none() || planned.link_to.is_some() || waiting.len() == MAX_DRAFTS {
                self.publish(std::mem::take(&mut waiting))?;
            }
            let failed = |error| explain_step(self.view, planned, error);
            stream::check_wanted(&self.call.cancel).map_err(failed)?;
            let Some(new_file) = new_file else {
                self.apply(planned).map_err(failed)?;
                continue;
            };
            let is_linked = self.try_hard_link(planned, &new_file);
            if is_linked {
                self.made += 1;
            } else {
                let draft = self.draft(planned, new_file, waiting.len());
                waiting.push((planned, draft.map_err(failed)?));
            }
        }
        self.publish(waiting)
    }

    fn conditions(&self, planned: &PlannedStep) -> Conditions {
        let modified = match planned.revives {
            Some(inode) if planned.keeps_time => Some(inode.modified),
            _ => None,
        };
        Conditions {
            call: self.call.id,
            seen: planned.seen,
            modified,
        }
    }

    fn draft<'s>(
        &self,
        planned: &PlannedStep,
        new_file: NewFile<'s>,
        slot: usize,
    ) -> io::Result<Draft<'s>> {
        let fill = |file: &mut File| self.fill(planned, file);
        self.view
            .root
            .draft(new_file, self.conditions(planned), slot, fill)
    }

    /// All are synced before any is renamed, since a rename would give the next sync new work.
    fn publish(&mut self, drafts: Vec<(&PlannedStep, Draft<'_>)>) -> Result<()> {
        if drafts.len() > 1 {
            for (_, draft) in &drafts {
                draft.start_writeback();
            }
        }
        for (planned, draft) in &drafts {
            draft
                .sync()
                .map_err(|error| explain_step(self.view, planned, error))?;
        }
        for (planned, draft) in drafts {
            let stamp = draft
                .publish()
                .map_err(|error| explain_step(self.view, planned, error))?;
            self.last_written = Some(stamp);
            self.made += 1;
        }
        Ok(())
    }

    fn apply(&mut self, planned: &PlannedStep) -> io::Result<()> {
        if planned.step.moves_folder() {
            self.restore_folder_times();
        }
        let conditions = self.conditions(planned);
        self.view.root.apply(&planned.step, conditions)?;
        self.made += 1;
        if let Some(time) = conditions.modified
            && planned.step.makes_folder()
        {
            self.folder_times
                .push((planned.step.target().to_owned(), time));
        }
        Ok(())
    }

    /// Says whether the step was made as a link. Otherwise it is left to be made as a copy.
    fn try_hard_link(&self, planned: &PlannedStep, new_file: &NewFile<'_>) -> bool {
        let Some(source) = &planned.link_to else {
            return false;
        };
        let Step::Replace { after, .. } = &planned.step else {
            return false;
        };
        let root = &self.view.root;
        if !root.holds(source, after) {
            return false;
        }
        let linked = root.add_hard_link(source, new_file, self.conditions(planned));
        linked.is_ok()
    }

    fn fill(&self, planned: &PlannedStep, file: &mut File) -> io::Result<()> {
        let cancel = &self.call.cancel;
        if let Some(mut upload) = planned.upload.as_ref() {
            upload.rewind()?;
            return stream::copy(upload, file, planned.new_size(), cancel);
        }
        for piece in &planned.contents {
            match piece {
                Piece::Bytes(bytes) => file.write_all(bytes)?,
                Piece::Existing(length) => {
                    let existing = self.view.root.open_file(planned.step.target())?;
                    stream::copy(&existing.file, file, *length, cancel)?;
                }
                Piece::Kept(_, length) | Piece::Packed(_, length) => {
                    stream::copy(&piece.open(&self.journal.contents)?, file, *length, cancel)?;
                }
            }
        }
        if let [Piece::Bytes(_)] = planned.contents[..] {
            return Ok(());
        }
        // What came from other files may have changed since the plan read it.
        file.rewind()?;
        let written = stream::hash(file, cancel)?;
        match &planned.step {
            Step::Replace { after, .. } if after.hash() == Some(written) => Ok(()),
            _ => Err(Errno::STALE.into()),
        }
    }

    fn sync_folders(&self, made: &[PlannedStep]) -> Result<()> {
        let paths = made.iter().flat_map(|planned| planned.step.paths());
        let folders: BTreeSet<_> = paths.filter_map(Path::parent).collect();
        for folder in folders {
            let synced = self.view.root.sync_folder(folder);
            synced.map_err(|errno| explain(&self.view.show(folder), errno))?;
        }
        Ok(())
    }

    fn restore_folder_times(&mut self) {
        for (folder, time) in self.folder_times.drain(..) {
            self.view.root.set_modified(&folder, time);
        }
    }

    /// If all that a failed change did is to make folders, removes them again.
    fn take_back_folders(&mut self, made: &[PlannedStep]) {
        if !made.iter().all(|planned| planned.step.makes_folder()) {
            return;
        }
        let conditions = Conditions {
            call: self.call.id,
            seen: None,
            modified: None,
        };
        for planned in made.iter().rev() {
            // A folder that another call has begun to use stays.
            let removal = planned.step.clone().reversed();
            drop(self.view.root.apply(&removal, conditions));
        }
        self.made = 0;
    }

    fn say_what_was_made(&self, error: &mut ToolError) {
        if self.made == 0 {
            return;
        }
        error.detail += " Part of the change was made";
        let id = self.call.id;
        if !self.is_undoable {
            error.detail += ", and cannot be undone.";
        } else if self.call.context.token.is_operator() {
            error.detail += &format!("; \"toolbooth undo {id}\" reverses it.");
        } else {
            error.detail += &format!("; undo_change with call_id {id} reverses it.");
        }
    }
}

fn explain_step(view: &View, planned: &PlannedStep, error: io::Error) -> ToolError {
    explain(&view.show(planned.step.target()), error)
}

/// How many of these steps go into the next batch. No path is in a batch twice, and a move is
/// alone, so that after a crash the disk shows of each step whether it was made.
fn batch_length(steps: &[PlannedStep]) -> usize {
    let is_move = |planned: &PlannedStep| matches!(planned.step, Step::Move { .. });
    if is_move(&steps[0]) {
        return 1;
    }
    let mut paths = HashSet::new();
    let mut bytes = 0;
    for planned in steps.iter().take(STEPS_IN_BATCH) {
        if bytes >= BYTES_IN_BATCH || is_move(planned) {
            break;
        }
        let is_new_path = paths.insert(planned.step.target());
        if !is_new_path {
            break;
        }
        bytes += planned.old_size() + planned.new_size();
    }
    paths.len()
}
