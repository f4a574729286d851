//! What a command has done to each path, and the steps that this comes to. It does no I/O.
//!
//! A path has one entry, however often it is written, so a temporary file leaves no step. All
//! changes come as [`Event`]s. Playing a command's log of them after a crash gives the same steps.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::entry::{Entry, Original, State, Writers};
use super::steps::{self, MadeStep, Settled};
use crate::contract::{Inode, Kept, Node, PathMap, Step, raw_path};
use crate::sandbox::files::Stamp;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Event {
    /// The command is about to touch a path that has no entry.
    Found(#[serde(with = "raw_path")] PathBuf, Original, Option<Stamp>),
    Kept(#[serde(with = "raw_path")] PathBuf, Kept),
    Left(#[serde(with = "raw_path")] PathBuf, State),
    /// Nothing is at the path any more, or below it.
    Removed(#[serde(with = "raw_path")] PathBuf),
    Moved {
        #[serde(with = "raw_path")]
        from: PathBuf,
        #[serde(with = "raw_path")]
        to: PathBuf,
        /// What stood at `from`.
        node: Node,
        inode: Inode,
    },
    /// The folder is skipped from now on, with all that the command has made in it.
    Forgot(#[serde(with = "raw_path")] PathBuf),
    /// Someone else has changed the path, so what the command did there so far becomes steps.
    Interrupted(#[serde(with = "raw_path")] PathBuf),
    /// Every settled entry becomes steps, but for those at and below these paths.
    Cut(Vec<Busy>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Busy(#[serde(with = "raw_path")] pub PathBuf);

#[derive(Clone, Default)]
pub(super) struct Ledger {
    pub entries: PathMap<Entry>,
    /// The paths of all entries that are not settled, and perhaps some more.
    unsettled: PathMap<()>,
    /// In the order in which an undo can play them backwards.
    pub steps: Vec<MadeStep>,
    /// What was kept of files that ended as they began.
    pub unneeded: Vec<Original>,
}

impl Ledger {
    pub(super) fn apply(&mut self, event: Event) {
        match event {
            Event::Found(path, before, stamp) => {
                self.entries.insert(path, Entry::new(before, stamp))
            }
            Event::Kept(path, kept) => {
                if let Some(entry) = self.entries.get_mut(&path) {
                    entry.before.kept = kept;
                }
            }
            Event::Left(path, state) => self.leave(path, state),
            Event::Removed(path) => drop(self.empty_tree(&path)),
            Event::Moved {
                from,
                to,
                node,
                inode,
            } => self.rename(&from, &to, node, inode),
            Event::Forgot(folder) => self.forget_new(&folder),
            Event::Interrupted(path) => self.cut(self.around(&path)),
            Event::Cut(busy) => self.cut_all_but(&busy),
        }
    }

    /// The state in which the command has left the path so far.
    pub(super) fn state_of(&self, path: &Path) -> Option<&State> {
        Some(&self.entries.get(path)?.now)
    }

    /// `None` unless the command may have the file open.
    pub(super) fn writers_mut(&mut self, path: &Path) -> Option<&mut Writers> {
        match &mut self.entries.get_mut(path)?.now {
            State::Open(writers) => Some(writers),
            _ => None,
        }
    }

    /// Whether the command has made what is at `path`, since its last steps.
    pub(super) fn is_new(&self, path: &Path) -> bool {
        self.entries.get(path).is_some_and(Entry::is_new)
    }

    /// The entries that are not settled.
    /// The cost follows their number, and not that of all entries.
    pub(super) fn unsettled(&self) -> impl Iterator<Item = (&Path, &State)> {
        let found = self
            .unsettled
            .iter()
            .filter_map(|(path, ())| Some((path, self.state_of(path)?)));
        found.filter(|(_, now)| !now.is_settled())
    }

    /// A path with no entry has come with a new folder, so nothing was there before.
    fn leave(&mut self, path: PathBuf, now: State) {
        if now.is_settled() {
            self.unsettled.remove(&path);
        } else if self.unsettled.get(&path).is_none() {
            self.unsettled.insert(path.clone(), ());
        }
        match self.entries.get_mut(&path) {
            Some(entry) => entry.now = now,
            None => {
                let before = Original::ABSENT;
                self.entries.insert(path, Entry { before, now });
            }
        }
    }

    /// Drops the entries of what the command has made in the folder.
    fn forget_new(&mut self, folder: &Path) {
        for (path, entry) in self.entries.take_tree(folder) {
            if !entry.is_new() {
                self.entries.insert(path, entry);
            }
        }
    }

    /// Notes that nothing is at or below `top` any more. Gives what was there.
    fn empty_tree(&mut self, top: &Path) -> Vec<(PathBuf, State)> {
        let mut taken = Vec::new();
        for (path, Entry { before, now }) in self.entries.take_tree(top) {
            if before.node != Node::Absent {
                self.entries.insert(
                    path.clone(),
                    Entry {
                        before,
                        now: State::ABSENT,
                    },
                );
            }
            if !now.is_settled() {
                self.unsettled.remove(&path);
            }
            if !now.is_absent() {
                taken.push((path, now));
            }
        }
        taken
    }

    fn rename(&mut self, from: &Path, to: &Path, node: Node, inode: Inode) {
        self.empty_tree(to);
        let is_own = self
            .entries
            .get(from)
            .is_some_and(|entry| !entry.was_same_kind_as(&node));
        let holds_older = self
            .entries
            .below(from)
            .any(|(_, entry)| !entry.is_new() && !entry.now.is_absent());
        if is_own && !holds_older {
            // No move is needed for what the command made itself. It is as if it was made at `to`.
            for (path, now) in self.empty_tree(from) {
                self.leave(Step::moved_path(&path, from, to).unwrap_or(path), now);
            }
            return;
        }
        // The move comes before the entries that go along, so it needs its folders and a free name.
        let mut first = self.around(to);
        let above = from.ancestors().skip(if is_own { 0 } else { 1 });
        first.extend(above.map(Path::to_owned));
        self.cut(first);
        let node = self
            .entries
            .get(from)
            .map_or(node, |entry| entry.before.node.clone());
        self.steps.push(MadeStep::moving(from, to, node, inode));
        self.entries.move_tree(from, to);
        self.unsettled.move_tree(from, to);
    }

    /// The path, the folders above it, and all below it.
    fn around(&self, path: &Path) -> Vec<PathBuf> {
        let below = self.entries.below(path).map(|(below, _)| below);
        path.ancestors().chain(below).map(Path::to_owned).collect()
    }

    fn cut_all_but(&mut self, busy: &[Busy]) {
        let is_busy = |path: &Path| busy.iter().any(|Busy(top)| path.starts_with(top));
        let all = self.entries.iter().map(|(path, _)| path);
        let idle = all.filter(|path| !is_busy(path)).map(Path::to_owned);
        self.cut(idle.collect());
    }

    /// Turns the settled entries at these paths into steps.
    fn cut(&mut self, mut paths: Vec<PathBuf>) {
        paths.sort_unstable_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        let mut settled = Vec::with_capacity(paths.len());
        for path in paths {
            match self.entries.remove(&path) {
                Some(Entry {
                    before,
                    now: State::Known(after),
                }) => settled.push(Settled {
                    path,
                    before,
                    after,
                }),
                Some(unsettled) => self.entries.insert(path, unsettled),
                None => {}
            }
        }
        steps::emit(settled, &mut self.steps, &mut self.unneeded);
    }
}
