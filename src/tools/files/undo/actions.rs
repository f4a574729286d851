//! What a run of steps comes to, path by path, in the words of an undo's report.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::subtree::take_below;
use crate::contract::undo::{Action, UndoStep};
use crate::contract::{Node, Step};
use crate::sandbox::files::View;

pub(super) struct TouchedPath<'a> {
    pub path: &'a Path,
    /// A whole folder is moved to this path, or away from it.
    pub is_moved_folder: bool,
}

/// The paths that steps touch, in order. A folder that is made or removed along with what it holds
/// is not named by itself.
pub(super) fn touched<'a>(steps: impl Iterator<Item = &'a Step>) -> Vec<TouchedPath<'a>> {
    let mut all: BTreeMap<&Path, bool> = BTreeMap::new();
    for step in steps.filter(|step| !matches!(step, Step::Unchanged { .. })) {
        for path in step.paths() {
            *all.entry(path).or_default() |= step.moves_folder();
        }
    }
    let mut all = all.into_iter().peekable();
    let mut named = Vec::new();
    while let Some((path, is_moved_folder)) = all.next() {
        let holds_next = all.peek().is_some_and(|(next, _)| next.starts_with(path));
        if is_moved_folder || !holds_next {
            named.push(TouchedPath {
                path,
                is_moved_folder,
            });
        }
    }
    named
}

/// Something that stands at a path after the steps so far.
struct Standing {
    /// Where it stood at the start. `None` if the steps made it.
    origin: Option<PathBuf>,
    is_moved: bool,
    is_rewritten: bool,
    is_folder: bool,
}

#[derive(Default)]
struct NetChange {
    standing: BTreeMap<PathBuf, Standing>,
    /// What was removed, by the path that it had at the start, and whether it was a folder.
    removed: BTreeMap<PathBuf, bool>,
}

/// What the steps come to at each path, in the order of the paths.
pub(super) fn describe<'a>(view: &View, steps: impl Iterator<Item = &'a Step>) -> Vec<UndoStep> {
    let mut net = NetChange::default();
    for step in steps {
        net.add(step);
    }
    net.note_arrivals(|path| matches!(view.root.kind(path), Ok(Some(_))));

    let mut rows = BTreeMap::new();
    // Folders that are only made or removed. A row for something in one says enough.
    let mut plain_folders = BTreeSet::new();
    for (path, is_folder) in &net.removed {
        rows.insert(path, (Action::Removed, None));
        if *is_folder {
            plain_folders.insert(path);
        }
    }
    for (path, standing) in &net.standing {
        let row = match &standing.origin {
            Some(origin) if standing.is_moved && origin != path => {
                (Action::MovedBack, Some(origin))
            }
            Some(_) if !standing.is_rewritten => continue,
            _ => (Action::Restored, None),
        };
        let replaces_file = net.removed.get(path) == Some(&false);
        if standing.is_folder && standing.origin.is_none() && !replaces_file {
            plain_folders.insert(path);
        } else {
            plain_folders.remove(path);
        }
        rows.insert(path, row);
    }

    let mut rows = rows.into_iter().peekable();
    let mut actions = Vec::with_capacity(rows.len());
    while let Some((path, (action, from))) = rows.next() {
        let holds_next = rows.peek().is_some_and(|(next, _)| next.starts_with(path));
        if !(holds_next && plain_folders.contains(path)) {
            let from = from.map(|origin| view.show(origin));
            actions.push(UndoStep {
                path: view.show(path),
                action,
                from,
            });
        }
    }
    actions
}

impl NetChange {
    fn add(&mut self, step: &Step) {
        match step {
            Step::Replace {
                path,
                before: Node::Absent,
                after,
            } => {
                let made = Standing {
                    origin: None,
                    is_moved: false,
                    is_rewritten: true,
                    is_folder: after.is_folder(),
                };
                self.standing.insert(path.clone(), made);
            }
            Step::Replace {
                path,
                before,
                after: Node::Absent,
            } => {
                if let Some(origin) = self.take(path, before).origin {
                    self.removed.insert(origin, before.is_folder());
                }
            }
            Step::Replace { path, before, .. } => {
                let rewritten = Standing {
                    is_rewritten: true,
                    ..self.take(path, before)
                };
                self.standing.insert(path.clone(), rewritten);
            }
            Step::Move { from, to, node } => {
                let moved = Standing {
                    is_moved: true,
                    ..self.take(from, node)
                };
                self.standing.insert(to.clone(), moved);
                for (path, standing) in take_below(&mut self.standing, from) {
                    let moved = Step::moved_path(&path, from, to).unwrap_or(path);
                    self.standing.insert(moved, standing);
                }
            }
            Step::Unchanged { .. } => {}
        }
    }

    /// A folder that is moved back can bring something to a path that was emptied. That path must
    /// not be called removed.
    fn note_arrivals(&mut self, exists: impl Fn(&Path) -> bool) {
        let moved = self
            .standing
            .iter()
            .filter(|(_, standing)| standing.is_moved);
        let destinations: BTreeMap<&Path, &Path> = moved
            .filter_map(|(path, standing)| Some((standing.origin.as_deref()?, path.as_path())))
            .collect();
        let destination_of = |origin: &Path| {
            let mut folders = origin.ancestors();
            folders.find_map(|folder| Step::moved_path(origin, folder, destinations.get(folder)?))
        };
        let mut arrivals = Vec::new();
        for path in self.removed.keys() {
            if self.standing.contains_key(path) {
                continue;
            }
            let origin = self.origin_of_untouched(path);
            let has_arrived = destination_of(&origin).as_ref() == Some(path)
                && !self.removed.contains_key(&origin)
                && exists(&origin);
            if has_arrived {
                arrivals.push((path.clone(), origin));
            }
        }
        for (path, origin) in arrivals {
            let arrived = Standing {
                origin: Some(origin),
                is_moved: true,
                is_rewritten: false,
                is_folder: false,
            };
            self.standing.insert(path, arrived);
        }
    }

    fn take(&mut self, path: &Path, node: &Node) -> Standing {
        self.standing.remove(path).unwrap_or_else(|| Standing {
            origin: Some(self.origin_of_untouched(path)),
            is_moved: false,
            is_rewritten: false,
            is_folder: node.is_folder(),
        })
    }

    /// What no step has touched may still have come along in a folder that was moved.
    fn origin_of_untouched(&self, path: &Path) -> PathBuf {
        let moved_along = path.ancestors().find_map(|folder| {
            Step::moved_path(path, folder, self.standing.get(folder)?.origin.as_ref()?)
        });
        moved_along.unwrap_or_else(|| path.to_owned())
    }
}
