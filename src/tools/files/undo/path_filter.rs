//! Narrowing an undo to some paths, while following each file through the moves that it made.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::contract::{Node, Step};
use crate::store::StoredStep;
use crate::tools::workspace::Net;

/// The filter must be given the changes newest first.
pub(super) struct PathFilter {
    /// The asked paths, by the names that they have now. Empty for all.
    asked: HashMap<PathBuf, PathBuf>,
    unmatched: BTreeSet<PathBuf>,
    /// The names that the asked files had at this point of the history. Before a file came to
    /// such a name, the name was another file's.
    followed: HashSet<PathBuf>,
    /// The steps on asked files that were moved and then removed. Going backwards, no name leads to
    /// those.
    removed_elsewhere: HashSet<i64>,
    standing_moves: StandingMoves,
}

impl PathFilter {
    pub(super) fn new(paths: &[PathBuf]) -> Self {
        let under_own_name = |path: &PathBuf| (path.clone(), path.clone());
        Self {
            asked: paths.iter().map(under_own_name).collect(),
            unmatched: paths.iter().cloned().collect(),
            followed: HashSet::new(),
            removed_elsewhere: HashSet::new(),
            standing_moves: StandingMoves::default(),
        }
    }

    /// Adds what a review lists under the asked paths, by the net change of all the chosen steps.
    pub(super) fn widen(&mut self, net: &Net<i64>) {
        for as_asked in self.unmatched.clone() {
            let mut path = real_name(net, &as_asked);
            if net.removed_elsewhere(&path).next().is_some() {
                self.unmatched.remove(&as_asked);
                // The way back to its path leads through that folder's, so all of that comes back.
                if let Some(folder) = net.folder_removed_elsewhere(&path) {
                    path = folder.to_owned();
                }
                self.removed_elsewhere.extend(net.removed_elsewhere(&path));
            }
            self.asked.entry(path).or_insert(as_asked);
        }
    }

    pub(super) fn unmatched(self) -> Vec<PathBuf> {
        self.unmatched.into_iter().collect()
    }

    /// Keeps the wanted steps of one change, and those of the folders that hold them.
    pub(super) fn narrow(&mut self, steps: &mut Vec<StoredStep>) {
        if self.asked.is_empty() {
            return;
        }
        let mut chosen = HashSet::new();
        let mut holding_folders = HashSet::new();
        for stored in steps.iter_mut().rev() {
            let named_then = stored.step.clone();
            let mut is_moved_later = false;
            for path in stored.step.paths_mut() {
                is_moved_later |= self.standing_moves.rename(path);
            }
            // An undone step is here only because a chosen step of an undo reversed it.
            if self.is_wanted(stored) || stored.undone {
                chosen.insert(stored.id);
                self.follow(stored);
                let folders = stored
                    .step
                    .paths()
                    .flat_map(|path| path.ancestors().skip(1));
                holding_folders.extend(folders.map(Path::to_owned));
            } else if let Step::Move { from, to, node } = named_then
                && node.is_folder()
            {
                self.leave_standing(from, to);
            } else if is_moved_later {
                // The move that stands needs its folder, also when that is empty.
                holding_folders.remove(stored.step.target());
            }
        }
        steps.retain(|stored| {
            let holds_chosen = stored.step.makes_or_removes_folder()
                && holding_folders.contains(stored.step.target());
            chosen.contains(&stored.id) || holds_chosen
        });
    }

    /// Another workspace's moves say nothing about the names in this one.
    pub(super) fn narrow_foreign(&mut self, steps: &mut Vec<StoredStep>) {
        if !self.asked.is_empty() {
            steps.retain(|stored| self.match_asked(&stored.step));
        }
    }

    fn is_wanted(&mut self, stored: &StoredStep) -> bool {
        let emptied = match &stored.step {
            Step::Move { from, .. } => Some(from),
            Step::Replace {
                path,
                after: Node::Absent,
                ..
            } => Some(path),
            _ => None,
        };
        // The followed file came to that name later, in a way that the chosen calls do not show.
        if let Some(path) = emptied
            && is_outside_undos(stored)
        {
            self.followed.remove(path);
        }
        let is_asked = self.match_asked(&stored.step);
        is_asked
            || self.removed_elsewhere.contains(&stored.id)
            || stored.step.paths().any(|path| self.is_followed(path))
    }

    /// Says whether the step touches an asked path, and takes any such path off `unmatched`.
    fn match_asked(&mut self, step: &Step) -> bool {
        let places = step.paths().flat_map(Path::ancestors);
        let mut is_asked = false;
        for as_asked in places.filter_map(|place| self.asked.get(place)) {
            is_asked = true;
            self.unmatched.remove(as_asked);
        }
        is_asked
    }

    fn is_followed(&self, path: &Path) -> bool {
        path.ancestors().any(|place| self.followed.contains(place))
    }

    fn follow(&mut self, stored: &StoredStep) {
        match &stored.step {
            Step::Move { from, to, .. } => {
                self.followed.remove(to);
                self.followed.insert(from.clone());
            }
            Step::Replace {
                path,
                before: Node::Absent,
                ..
            } if is_outside_undos(stored) => {
                self.followed.remove(path);
            }
            _ => {}
        }
    }

    /// A path that no later step has touched may have been asked for by its name before the move.
    fn leave_standing(&mut self, from: PathBuf, to: PathBuf) {
        let unmatched = self.unmatched.iter();
        let moved_along: Vec<_> = unmatched
            .filter(|path| path.starts_with(&from))
            .cloned()
            .collect();
        self.standing_moves.add_older(from, to);
        for as_asked in moved_along {
            let mut present_name = as_asked.clone();
            self.standing_moves.rename(&mut present_name);
            self.asked.entry(present_name).or_insert(as_asked);
        }
    }
}

/// A name that is not UTF-8 can be asked for only as it is shown.
fn real_name(net: &Net<i64>, as_asked: &Path) -> PathBuf {
    let shown = as_asked.to_string_lossy();
    if shown.contains(char::REPLACEMENT_CHARACTER) {
        for (name, _) in net.rows() {
            if name.to_string_lossy() == shown {
                return name;
            }
        }
    }
    as_asked.to_owned()
}

/// Moves of folders that stay in force. Older steps must use the new names.
#[derive(Default)]
struct StandingMoves {
    /// By where each came from: its age, and where it went. The newest has the age 0.
    by_source: HashMap<PathBuf, Vec<(usize, PathBuf)>>,
    count: usize,
}

struct StandingMove<'a> {
    age: usize,
    from: &'a Path,
    to: &'a Path,
}

impl StandingMoves {
    fn add_older(&mut self, from: PathBuf, to: PathBuf) {
        self.by_source
            .entry(from)
            .or_default()
            .push((self.count, to));
        self.count += 1;
    }

    /// The oldest move of a folder at or above `path` that is newer than `age`.
    fn next(&self, path: &Path, age: usize) -> Option<StandingMove<'_>> {
        let candidates = path.ancestors().filter_map(|folder| {
            let (from, moves) = self.by_source.get_key_value(folder)?;
            let newer = &moves[..moves.partition_point(|(other, _)| *other < age)];
            let (age, to) = newer.last()?;
            Some(StandingMove {
                age: *age,
                from,
                to,
            })
        });
        candidates.max_by_key(|candidate| candidate.age)
    }

    /// Gives `path` its present name. Says whether it is itself a folder that one of the moves
    /// took.
    fn rename(&self, path: &mut PathBuf) -> bool {
        let mut is_moved_itself = false;
        let mut age = self.count;
        while let Some(next) = self.next(path, age) {
            is_moved_itself |= path == next.from;
            if let Some(moved) = Step::moved_path(path, next.from, next.to) {
                *path = moved;
            }
            age = next.age;
        }
        is_moved_itself
    }
}

/// Whether the step is neither undone nor part of an undo. A file that an undo brings back
/// is the one that was there before, and not a new one.
fn is_outside_undos(stored: &StoredStep) -> bool {
    !stored.undone && stored.reverses.is_empty()
}
