//! What a run of steps comes to, path by path: for a command's reply, and for the review.

use std::path::{Path, PathBuf};

use crate::contract::{ChangedPath, Node, PathChange, PathMap, Step};
use crate::sandbox::files::git;

/// Something that the steps have touched, and that stands after them.
#[derive(Clone)]
struct Standing<M> {
    /// Where it stood at the start, and as what. `None` if the steps made it.
    origin: Option<(PathBuf, Node)>,
    now: Node,
    marks: Vec<M>,
    /// What someone else last made of it between two steps, and how many marks came before that.
    edited_by_other: Option<(Node, usize)>,
}

#[derive(Clone)]
struct Removed<M> {
    node: Node,
    marks: Vec<M>,
    /// The file or folder had another path by the time that it was removed.
    was_moved: bool,
}

/// Each step comes with a mark, by which the caller knows it again.
#[derive(Clone)]
pub(crate) struct Net<M> {
    standing: PathMap<Standing<M>>,
    /// By the path that each had at the start.
    removed: PathMap<Removed<M>>,
    has_moved_folders: bool,
}

/// The net change at one path.
pub(crate) struct Row<'a, M> {
    pub change: PathChange,
    pub from: Option<&'a Path>,
    pub before: &'a Node,
    pub after: &'a Node,
    /// The steps that led to `after`, oldest first.
    pub marks: &'a [M],
    /// If `before` is another file, which made way for this one, the steps on that.
    pub displaced: &'a [M],
    /// Someone else changed the file between two of the steps.
    pub is_shared: bool,
}

impl<M> Default for Net<M> {
    fn default() -> Self {
        Self {
            standing: PathMap::default(),
            removed: PathMap::default(),
            has_moved_folders: false,
        }
    }
}

impl<M> Net<M> {
    pub(crate) fn add(&mut self, step: &Step, mark: M) {
        match step {
            Step::Replace {
                path,
                before,
                after,
            } => {
                let mut standing = self.take(path, before, mark);
                if *after == Node::Absent {
                    self.remove(path, standing);
                    return;
                }
                standing.now = after.clone();
                self.standing.insert(path.clone(), standing);
            }
            Step::Move { from, to, node } => {
                let moved = self.take(from, node, mark);
                self.standing.move_tree(from, to);
                self.standing.insert(to.clone(), moved);
                self.has_moved_folders |= node.is_folder();
            }
            Step::Unchanged { .. } => {}
        }
    }

    /// Takes out what stands at `path`, for a step that found `node` there, and adds its mark.
    fn take(&mut self, path: &Path, node: &Node, mark: M) -> Standing<M> {
        let mut standing = self.standing.remove(path).unwrap_or_else(|| Standing {
            origin: (*node != Node::Absent).then(|| (self.place_at_start(path), node.clone())),
            now: node.clone(),
            marks: Vec::new(),
            edited_by_other: None,
        });
        if node.is_file() && !standing.now.matches(node) {
            standing.edited_by_other = Some((node.clone(), standing.marks.len()));
            standing.now = node.clone();
        } else if standing.now.hash().is_none() && node.hash().is_some() {
            // A command's move does not hash its file, so only a later step tells what that held.
            if let Some((_, original)) = &mut standing.origin
                && *original == standing.now
            {
                *original = node.clone();
            }
            standing.now = node.clone();
        }
        standing.marks.push(mark);
        standing
    }

    /// What the steps made and removed again leaves nothing, unless someone else's work went with it.
    fn remove(&mut self, path: &Path, standing: Standing<M>) {
        let mut marks = standing.marks;
        let (place, node) = match (standing.origin, standing.edited_by_other) {
            (Some(origin), _) => origin,
            (None, Some((node, earlier_marks))) => {
                marks.drain(..earlier_marks);
                (self.place_at_start(path), node)
            }
            (None, None) => return,
        };
        let was_moved = place != path;
        self.removed.insert(
            place,
            Removed {
                node,
                marks,
                was_moved,
            },
        );
    }

    /// The steps on what was at or below `top`, and was then moved and removed under another name.
    pub(crate) fn removed_elsewhere(&self, top: &Path) -> impl Iterator<Item = &M> {
        let removed = self.removed.tree(top).map(|(_, removed)| removed);
        removed
            .filter(|removed| removed.was_moved)
            .flat_map(|removed| &removed.marks)
    }

    /// The outermost folder above `path` that was moved, and then removed.
    pub(crate) fn folder_removed_elsewhere<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let was_moved_and_removed = |folder: &&Path| {
            self.removed
                .get(folder)
                .is_some_and(|removed| removed.was_moved)
        };
        path.ancestors()
            .skip(1)
            .filter(was_moved_and_removed)
            .last()
    }

    /// Where `path` was before the folders above it were moved.
    fn place_at_start(&self, path: &Path) -> PathBuf {
        if !self.has_moved_folders {
            return path.to_owned();
        }
        let moved_along = path.ancestors().skip(1).find_map(|folder| {
            let (origin, _) = self.standing.get(folder)?.origin.as_ref()?;
            Step::moved_path(path, folder, origin)
        });
        moved_along.unwrap_or_else(|| path.to_owned())
    }

    /// `None` if `standing` is as it was. `place` is where its path was at the start, and `removed`
    /// made way for it.
    fn row_of<'a>(
        standing: &'a Standing<M>,
        place: &Path,
        removed: Option<&'a Removed<M>>,
    ) -> Option<Row<'a, M>> {
        let mut row = Row {
            change: PathChange::Created,
            from: None,
            before: &Node::Absent,
            after: &standing.now,
            marks: &standing.marks,
            displaced: &[],
            is_shared: standing.edited_by_other.is_some(),
        };
        if let Some((origin, node)) = &standing.origin {
            row.before = node;
            row.from = Some(origin.as_path()).filter(|origin| *origin != place);
        }
        if let Some(removed) = removed {
            row.before = &removed.node;
            row.displaced = &removed.marks;
        }
        if row.from.is_some() {
            row.change = PathChange::Moved;
        } else if *row.before != Node::Absent {
            row.change = PathChange::Modified;
        }
        // Two files that were never hashed cannot be told to be equal.
        let is_unknown = removed.is_some() && row.before.is_file() && row.before.hash().is_none();
        if row.change != PathChange::Modified || is_unknown || !row.before.is_same_as(row.after) {
            return Some(row);
        }
        // The file is as it was, but getting there may have cost someone else's edit.
        let (edited, earlier_marks) = standing.edited_by_other.as_ref()?;
        if edited.is_same_as(row.after) {
            return None;
        }
        Some(Row {
            before: edited,
            marks: &standing.marks[*earlier_marks..],
            displaced: &[],
            ..row
        })
    }

    /// A folder that was made or removed along with its contents is left out, unless it is a `.git`.
    pub(crate) fn rows(&self) -> Vec<(PathBuf, Row<'_, M>)> {
        let mut rows = PathMap::default();
        for (path, removed) in self.removed.iter() {
            let row = Row {
                change: PathChange::Deleted,
                from: None,
                before: &removed.node,
                after: &Node::Absent,
                marks: &removed.marks[..],
                displaced: &[],
                is_shared: false,
            };
            rows.insert(path.to_owned(), row);
        }
        let paths = self.standing.iter().map(|(path, _)| path);
        let places: Vec<_> = paths.map(|path| self.place_at_start(path)).collect();
        for place in &places {
            rows.remove(place);
        }
        for ((path, standing), place) in self.standing.iter().zip(places) {
            // `standing` may have come with its folder to where something else was removed.
            let removed_here = rows.get(path).and(self.removed.get(path));
            let removed = self.removed.get(&place).or(removed_here);
            if let Some(row) = Self::row_of(standing, &place, removed) {
                rows.insert(path.to_owned(), row);
            }
        }
        without_implied_folders(rows)
    }

    /// The paths of [`Self::rows`], with each `.git` as one path.
    pub(crate) fn paths(&self) -> Vec<ChangedPath> {
        let mut listed = PathMap::default();
        for (path, row) in self.rows() {
            let above = path.ancestors().skip(1);
            let changed = match above.filter(|folder| git::is_dot_git(folder)).last() {
                Some(dot_git) if listed.get(dot_git).is_some() => continue,
                Some(dot_git) => ChangedPath {
                    path: dot_git.to_owned(),
                    change: PathChange::Modified,
                    from: None,
                },
                None => ChangedPath {
                    path,
                    change: row.change,
                    from: row.from.map(Path::to_owned),
                },
            };
            listed.insert(changed.path.clone(), changed);
        }
        listed.into_entries().map(|(_, changed)| changed).collect()
    }
}

/// Leaves out each folder that was made or removed along with its contents, but for a `.git`.
fn without_implied_folders<M>(rows: PathMap<Row<'_, M>>) -> Vec<(PathBuf, Row<'_, M>)> {
    let goes_with_contents = |path: &Path, row: &Row<'_, M>| {
        let is_folder = match row.change {
            PathChange::Created => row.after.is_folder(),
            PathChange::Deleted => row.before.is_folder(),
            PathChange::Modified | PathChange::Moved => false,
        };
        is_folder && !git::is_dot_git(path) && rows.below(path).next().is_some()
    };
    let is_listed: Vec<_> = rows
        .iter()
        .map(|(path, row)| !goes_with_contents(path, row))
        .collect();
    let all = rows.into_entries().zip(is_listed);
    all.filter_map(|(row, is_listed)| is_listed.then_some(row))
        .collect()
}
