//! The workspace as it would be after some steps. Only what they touch is in memory.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use blake3::Hash;
use tokio_util::sync::CancellationToken;

use crate::contract::Node;
use crate::sandbox::files::git::index;
use crate::sandbox::files::{Found, Root};

enum State {
    /// Untouched so far, and still at this place on the disk.
    OnDisk(PathBuf),
    /// With what is staged in it, if it is git's index.
    Made(Node, Option<Box<Hash>>),
}

/// One name in the picture.
struct Entry {
    state: State,
    /// A folder's mode, once that was changed.
    mode: Option<u32>,
    children: BTreeMap<OsString, Entry>,
}

impl Entry {
    fn new(state: State) -> Self {
        Self {
            state,
            mode: None,
            children: BTreeMap::new(),
        }
    }

    fn absent() -> Self {
        Self::new(State::Made(Node::Absent, None))
    }
}

/// How to take one edit of the picture back.
enum Edit {
    Replaced(PathBuf, Entry),
    Swapped(PathBuf, PathBuf),
    ModeSet(PathBuf, Option<u32>),
}

pub(super) struct Picture<'a> {
    root: &'a Root,
    cancel: &'a CancellationToken,
    top: Entry,
    /// The files that were hashed, by their place on the disk.
    hashed: HashMap<PathBuf, Found>,
    /// The edits since the last [`Picture::commit`].
    edits: Vec<Edit>,
}

impl<'a> Picture<'a> {
    pub(super) fn new(root: &'a Root, cancel: &'a CancellationToken) -> Self {
        Self {
            root,
            cancel,
            top: Entry::new(State::OnDisk(PathBuf::new())),
            hashed: HashMap::new(),
            edits: Vec::new(),
        }
    }

    /// Starts again from the disk, without reading any file a second time.
    pub(super) fn reset(&mut self) {
        self.top = Entry::new(State::OnDisk(PathBuf::new()));
    }

    pub(super) fn expect_edits(&mut self, count: usize) {
        self.edits.reserve(count);
    }

    pub(super) fn commit(&mut self) {
        self.edits = Vec::new();
    }

    pub(super) fn roll_back(&mut self) {
        for edit in std::mem::take(&mut self.edits).into_iter().rev() {
            match edit {
                Edit::Replaced(path, entry) => *self.entry(&path) = entry,
                Edit::Swapped(one, other) => self.swap(&one, &other),
                Edit::ModeSet(path, mode) => self.entry(&path).mode = mode,
            }
        }
    }

    /// Adds the entries on the way to `path` that are not in memory yet.
    fn entry(&mut self, path: &Path) -> &mut Entry {
        let mut entry = &mut self.top;
        for name in path {
            let untouched_child = || match &entry.state {
                State::OnDisk(folder) => Entry::new(State::OnDisk(folder.join(name))),
                State::Made(..) => Entry::absent(),
            };
            entry = entry
                .children
                .entry(name.to_owned())
                .or_insert_with(untouched_child);
        }
        entry
    }

    pub(super) fn set(&mut self, path: &Path, node: Node) {
        self.set_index(path, node, None);
    }

    pub(super) fn set_index(&mut self, path: &Path, node: Node, staged: Option<Hash>) {
        let made = Entry::new(State::Made(node, staged.map(Box::new)));
        let old = std::mem::replace(self.entry(path), made);
        self.edits.push(Edit::Replaced(path.to_owned(), old));
    }

    pub(super) fn set_mode(&mut self, folder: &Path, mode: u32) {
        let old = self.entry(folder).mode.replace(mode);
        self.edits.push(Edit::ModeSet(folder.to_owned(), old));
    }

    pub(super) fn changed_mode(&mut self, folder: &Path) -> Option<u32> {
        self.entry(folder).mode
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) {
        self.set(to, Node::Absent);
        self.swap(from, to);
        self.edits
            .push(Edit::Swapped(from.to_owned(), to.to_owned()));
    }

    fn swap(&mut self, one: &Path, other: &Path) {
        let first = std::mem::replace(self.entry(one), Entry::absent());
        let second = std::mem::replace(self.entry(other), first);
        *self.entry(one) = second;
    }

    pub(super) fn is_untouched(&mut self, path: &Path) -> bool {
        matches!(&self.entry(path).state, State::OnDisk(place) if place == path)
    }

    pub(super) fn place_on_disk(&mut self, path: &Path) -> Option<PathBuf> {
        match &self.entry(path).state {
            State::OnDisk(place) => Some(place.clone()),
            State::Made(..) => None,
        }
    }

    /// What stands at `path`. A file is hashed only if it could be one of `candidates`.
    pub(super) fn look(&mut self, path: &Path, candidates: &[&Node]) -> io::Result<Found> {
        let entry = self.entry(path);
        let mode = entry.mode;
        let mut found = match &entry.state {
            State::Made(node, _) => Found {
                node: node.clone(),
                stamp: None,
            },
            State::OnDisk(place) => {
                let place = place.clone();
                self.look_at_disk(place, candidates)?
            }
        };
        if let Some(mode) = mode {
            found.node = found.node.with_mode(mode);
        }
        Ok(found)
    }

    fn look_at_disk(&mut self, place: PathBuf, candidates: &[&Node]) -> io::Result<Found> {
        if let Some(found) = self.hashed.get(&place) {
            return Ok(found.clone());
        }
        let is_candidate = |size| {
            candidates
                .iter()
                .any(|node| node.hash().is_some() && node.size() == size)
        };
        let found = self
            .root
            .inspect_contents(&place, is_candidate, self.cancel)?;
        if found.node.hash().is_some() {
            self.hashed.insert(place, found.clone());
        }
        Ok(found)
    }

    /// What is staged in the git index at `path`.
    pub(super) fn staged(&mut self, path: &Path) -> Option<Hash> {
        let root = self.root;
        match &self.entry(path).state {
            State::Made(_, staged) => staged.as_deref().copied(),
            State::OnDisk(place) => {
                let open = root.open_file(place).ok()?;
                if open.stamp.size() > index::MAX_BYTES {
                    return None;
                }
                index::staged(&open.read_all().ok()?)
            }
        }
    }

    /// The names in a folder, in order.
    pub(super) fn names_in(&mut self, folder: &Path) -> io::Result<Vec<OsString>> {
        let mut names: Vec<_> = self.entry(folder).children.keys().cloned().collect();
        if let Some(place) = self.place_on_disk(folder) {
            names.extend(self.root.names_in(&place)?);
        }
        names.sort();
        names.dedup();
        let mut present = Vec::new();
        for name in names {
            if self.look(&folder.join(&name), &[])?.node != Node::Absent {
                present.push(name);
            }
        }
        Ok(present)
    }
}
