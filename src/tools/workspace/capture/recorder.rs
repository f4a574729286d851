//! The state of one command's record, and writing it to the journal.
//!
//! The recorder's other methods are in `before` (a call is held), `keeping` (old contents are put
//! aside), `after` (the call has been made), `settling` (a file is closed and hashed) and
//! `coverage` (what is kept at all).

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::action::{Action, Pending};
use super::entry::State;
use super::ledger::{Busy, Event, Ledger};
use super::log::{Line, Log, NewLine};
use super::names::HardLinks;
use super::pack::Pack;
use super::refusal::Refusals;
use super::skipped::SkippedFolders;
use super::steps::MadeStep;
use crate::contract::{Gaps, NetChange, Node, text};
use crate::sandbox::files::{FolderWatch, Root, Stamp};
use crate::store::{Author, Journal, StoreError};
use crate::tools::workspace::Net;

/// Beyond these, entries become rows while the command runs, and its log starts afresh.
const MAX_ENTRIES: usize = 20_000;
const MAX_LOG_BYTES: usize = 32 << 20;

/// Stands for an open file in a running command's net change. It differs from any other file.
const STILL_WRITTEN: Node = Node::File {
    hash: None,
    size: u64::MAX,
    attributes: None,
};

const NOT_WANTED: &str = "Nothing was kept, since undo was off for this command.";
const NOT_KEPT: &str = "Some of what it changed was not kept: a file was too large for the \
    journal (undo.max_change_mb) or could not be read or saved, or it was a pipe or a socket. See \
    not_kept.";
const NOT_WRITTEN: &str =
    "The journal could not be written. Ask the operator to run toolbooth doctor.";
const EVICTED: &str = "Its earlier changes have left the journal (undo.max_size_mb).";

pub(super) struct Recorder {
    pub root: Arc<Root>,
    pub journal: Arc<Journal>,
    pub author: Author,
    /// The caller's part of the workspace.
    pub base: PathBuf,
    pub ledger: Ledger,
    pub pending: Vec<Pending>,
    /// `None` for a command that keeps nothing, and only tells what it changed.
    pub log: Option<Log>,
    pub pack: Pack,
    pub watch: FolderWatch,
    /// Paths to which the command itself has renamed something, until the watch has told of it.
    pub own_renames: HashSet<PathBuf>,
    pub skipped: SkippedFolders,
    /// The folders that this command has made skipped ones, by a marker.
    pub newly_marked: HashSet<PathBuf>,
    pub hard_links: HardLinks,
    /// The held call is refused unless all that it would destroy can be kept.
    pub is_strict: bool,
    /// Something that the held call would destroy could not be kept.
    pub must_refuse: bool,
    pub refusals: Refusals,
    /// What a strict recorder would have refused, since [`super::Capture::take_losses`] last gave
    /// it.
    pub losses: Refusals,
    pub gaps: Gaps,
    stored_gaps: Gaps,
    /// How many steps are rows.
    pub written: usize,
    /// What the steps that are rows come to.
    tally: Tally,
    has_failed: bool,
}

impl Recorder {
    pub(super) fn new(
        root: &Arc<Root>,
        journal: &Arc<Journal>,
        author: Author,
        base: &Path,
        log: Option<Log>,
    ) -> Self {
        Self {
            root: Arc::clone(root),
            journal: Arc::clone(journal),
            pack: Pack::new(journal, author.call_id, &author.token),
            author,
            base: base.to_owned(),
            ledger: Ledger::default(),
            pending: Vec::new(),
            log,
            watch: FolderWatch::default(),
            own_renames: HashSet::new(),
            skipped: SkippedFolders::default(),
            newly_marked: HashSet::new(),
            hard_links: HardLinks::default(),
            is_strict: false,
            must_refuse: false,
            refusals: Refusals::default(),
            losses: Refusals::default(),
            gaps: Gaps::default(),
            stored_gaps: Gaps::default(),
            written: 0,
            tally: Tally::default(),
            has_failed: false,
        }
    }

    pub(super) fn keeps_contents(&self) -> bool {
        self.log.is_some()
    }

    pub(super) fn apply(&mut self, event: Event) {
        self.add_line(&Line::Event(&event));
        self.ledger.apply(event);
    }

    /// Records the state in which the command has left the path.
    pub(super) fn leave(&mut self, path: &Path, state: State) {
        self.apply(Event::Left(path.to_owned(), state));
    }

    pub(super) fn add_line(&mut self, line: &NewLine<'_>) {
        if let Some(log) = &mut self.log {
            log.add(line);
        }
    }

    pub(super) fn write_log(&mut self) {
        if let Some(log) = &mut self.log {
            log.write();
        }
    }

    pub(super) fn note_skipped(&mut self, folder: &Path) {
        let name = folder.to_string_lossy();
        if !self.gaps.skipped.contains(&*name) {
            self.add_gaps(Gaps {
                skipped: [name.into_owned()].into(),
                unseen: None,
            });
        }
    }

    pub(super) fn note_unseen(&mut self, reason: &str) {
        if self.gaps.unseen.is_none() {
            self.add_gaps(Gaps {
                unseen: Some(reason.to_owned()),
                ..Gaps::default()
            });
            self.write_log();
        }
    }

    fn add_gaps(&mut self, gaps: Gaps) {
        self.add_line(&Line::Gaps(&gaps));
        self.gaps.add(gaps);
    }

    /// The paths that calls under way may be removing, replacing or moving, or giving a new mode.
    pub(super) fn paths_being_changed(&self) -> impl Iterator<Item = &Path> {
        let actions = self.pending.iter().map(|pending| &pending.action);
        actions
            .filter(|action| action.shows_on_disk())
            .flat_map(Action::paths)
    }

    /// Watches the folder that holds the path. Says whether that works.
    pub(super) fn watch_folder_of(&mut self, path: &Path) -> bool {
        match path.parent() {
            Some(folder) => self.watch.add(&self.root, folder),
            None => false,
        }
    }

    /// The stamp of what is at the path now.
    pub(super) fn stamp_at(&self, path: &Path) -> Option<Stamp> {
        self.root.inspect(path).ok()?.stamp
    }

    /// Whether something that is not a row yet lies at, above or below the path.
    pub(super) fn has_touched(&self, path: &Path) -> bool {
        let Ledger { entries, steps, .. } = &self.ledger;
        let mut others = self.paths_being_changed();
        !steps.is_empty()
            || path.ancestors().any(|place| entries.get(place).is_some())
            || entries.below(path).next().is_some()
            || others.any(|other| other.starts_with(path) || path.starts_with(other))
    }

    pub(super) fn is_full(&self) -> bool {
        self.ledger.entries.len() + self.ledger.steps.len() > MAX_ENTRIES || self.is_log_full()
    }

    fn is_log_full(&self) -> bool {
        self.log
            .as_ref()
            .is_some_and(|log| log.len() > MAX_LOG_BYTES)
    }

    /// Makes rows of all that is settled. Says whether the journal took them.
    pub(super) fn flush(&mut self) -> bool {
        if self.ledger.entries.len() > 0 {
            let busy = self
                .paths_being_changed()
                .map(|path| Busy(path.to_owned()))
                .collect();
            self.apply(Event::Cut(busy));
        }
        self.write_log();
        for original in std::mem::take(&mut self.ledger.unneeded) {
            self.pack.release(&original);
        }
        let mut count = 0;
        let stored = self.store(&mut count);
        self.skip_steps(count);
        self.has_failed = stored.is_err();
        if let Err(error) = stored {
            let call = self.author.call_id;
            tracing::warn!(%error, %call, "a command's changes could not be journalled");
            return false;
        }
        let entries = self.ledger.entries.iter();
        self.pack
            .shrink_reservation(entries.map(|(_, entry)| &entry.before));
        if self.is_log_full() {
            self.restart_log();
        }
        true
    }

    /// The ledger's first steps are rows already.
    pub(super) fn skip_steps(&mut self, count: usize) {
        let count = count.min(self.ledger.steps.len());
        for made in self.ledger.steps.drain(..count) {
            self.tally.add(&made);
        }
        self.written += count;
    }

    /// `count` says how many of the ledger's steps are done with, also after a failure.
    fn store(&mut self, count: &mut usize) -> Result<(), StoreError> {
        if !self.keeps_contents() {
            *count = self.ledger.steps.len();
            return Ok(());
        }
        let rows: Vec<_> = self.ledger.steps.iter().map(MadeStep::as_row).collect();
        self.journal.add_command_steps(&self.author, &rows, count)?;
        if self.gaps != self.stored_gaps {
            self.journal.set_gaps(&self.author, &self.gaps)?;
            self.stored_gaps.clone_from(&self.gaps);
        }
        Ok(())
    }

    /// The new log has only what is not in rows yet.
    fn restart_log(&mut self) {
        let mut log = Log::new(&self.journal, self.author.clone(), self.written);
        log.add(&Line::Gaps(&self.gaps));
        for (path, entry) in self.ledger.entries.iter() {
            let found = Event::Found(path.to_owned(), entry.before.clone(), None);
            log.add(&Line::Event(&found));
            let left = Event::Left(path.to_owned(), entry.now.clone());
            log.add(&Line::Event(&left));
        }
        for pending in self
            .pending
            .iter()
            .filter(|pending| pending.action.shows_on_disk())
        {
            log.add(&Line::Begun(pending.caller.thread, &pending.action));
        }
        log.write();
        self.log = Some(log);
    }

    /// All that the command has changed so far, rows or not.
    pub(super) fn net_change(&self) -> NetChange {
        let mut ahead = self.ledger.clone();
        for path in self.unsettled_changes() {
            ahead.apply(Event::Left(path, State::known(STILL_WRITTEN, None)));
        }
        ahead.apply(Event::Cut(Vec::new()));
        let mut tally = Cow::Borrowed(&self.tally);
        for made in &ahead.steps {
            tally.to_mut().add(made);
        }
        let not_undoable = self.why_not_undoable(&tally);
        let mut not_kept: Vec<_> = self.gaps.skipped.iter().map(PathBuf::from).collect();
        if self.keeps_contents() {
            not_kept.extend_from_slice(&tally.lost);
        }
        NetChange {
            paths: tally.net.paths(),
            not_kept,
            not_undoable,
            is_complete: self.gaps.unseen.is_none(),
            refused: self.refusals.report(),
        }
    }

    fn why_not_undoable(&self, tally: &Tally) -> Option<String> {
        let is_evicted =
            || self.written > 0 && self.journal.has_lost(self.author.call_id).unwrap_or(true);
        let reason = if !self.keeps_contents() {
            NOT_WANTED
        } else if let Some(unseen) = &self.gaps.unseen {
            unseen
        } else if self.has_failed {
            NOT_WRITTEN
        } else if !tally.lost.is_empty() {
            NOT_KEPT
        } else if let Some(path) = &tally.first_in_doubt {
            let name = text::quoted(&path.file_name().unwrap_or_default().to_string_lossy());
            &format!(
                "Someone else may have written to {name} too, so an undo is a conflict until that \
                 file is moved away."
            )
        } else if is_evicted() {
            EVICTED
        } else {
            return None;
        };
        Some(reason.to_owned())
    }
}

#[derive(Clone, Default)]
struct Tally {
    net: Net<()>,
    /// The paths of the steps that cannot be undone.
    lost: Vec<PathBuf>,
    first_in_doubt: Option<PathBuf>,
}

impl Tally {
    fn add(&mut self, made: &MadeStep) {
        if !made.only_refreshes_index {
            self.net.add(&made.step, ());
        }
        let path = || made.step.target().to_owned();
        if !made.can_be_undone() {
            self.lost.push(path());
        } else if made.is_in_doubt() {
            self.first_in_doubt.get_or_insert_with(path);
        }
    }
}
