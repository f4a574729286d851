//! What a command's steps come to, path by path.

use std::path::{Path, PathBuf};

use crate::contract::{ChangedPath, Node, PathChange, PathMap, Step};
use crate::sandbox::files::git;

/// Something that the steps have touched, and that stands after them.
#[derive(Clone)]
struct Standing {
    /// Where it stood at the start, and as what. `None` if the steps made it.
    origin: Option<(PathBuf, Node)>,
    now: Node,
}

#[derive(Clone, Default)]
pub(super) struct Net {
    standing: PathMap<Standing>,
    /// By the path that each had at the start.
    removed: PathMap<Node>,
    has_moved_folders: bool,
}

struct Row {
    change: PathChange,
    from: Option<PathBuf>,
    is_folder: bool,
}

fn differ(before: &Node, now: &Node) -> bool {
    !before.matches(now) || before.mode() != now.mode()
}

impl Net {
    pub(super) fn add(&mut self, step: &Step) {
        match step {
            Step::Replace {
                path,
                before,
                after,
            } => {
                let origin = self.take(path, before).origin;
                if *after != Node::Absent {
                    let now = after.clone();
                    self.standing.insert(path.clone(), Standing { origin, now });
                } else if let Some((origin, node)) = origin {
                    self.removed.insert(origin, node);
                }
            }
            Step::Move { from, to, node } => {
                let moved = self.take(from, node);
                self.standing.move_tree(from, to);
                self.standing.insert(to.clone(), moved);
                self.has_moved_folders |= node.is_folder();
            }
            Step::Unchanged { .. } => {}
        }
    }

    fn take(&mut self, path: &Path, node: &Node) -> Standing {
        self.standing.remove(path).unwrap_or_else(|| Standing {
            origin: (*node != Node::Absent).then(|| (self.place_at_start(path), node.clone())),
            now: node.clone(),
        })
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

    fn rows(&self) -> PathMap<Row> {
        let row = |change, node: &Node| Row {
            change,
            from: None,
            is_folder: node.is_folder(),
        };
        let mut rows = PathMap::default();
        for (path, node) in self.removed.iter() {
            rows.insert(path.to_owned(), row(PathChange::Deleted, node));
        }
        let mut standing_rows = Vec::new();
        for (path, Standing { origin, now }) in self.standing.iter() {
            let place = self.place_at_start(path);
            let before = match origin {
                Some((origin, _)) if *origin != place => {
                    let from = Some(origin.clone());
                    standing_rows.push((
                        path,
                        Row {
                            from,
                            ..row(PathChange::Moved, now)
                        },
                    ));
                    continue;
                }
                Some((_, before)) => Some(before),
                None => rows.remove(&place).and(self.removed.get(&place)),
            };
            match before {
                None => standing_rows.push((path, row(PathChange::Created, now))),
                Some(before) if differ(before, now) => {
                    standing_rows.push((path, row(PathChange::Modified, now)));
                }
                Some(_) => {}
            }
        }
        for (path, row) in standing_rows {
            rows.insert(path.to_owned(), row);
        }
        rows
    }

    pub(super) fn paths(&self) -> Vec<ChangedPath> {
        let rows = self.rows();
        let mut listed = PathMap::default();
        for (path, row) in rows.iter() {
            let above = path.ancestors().skip(1);
            if let Some(dot_git) = above.filter(|folder| git::is_dot_git(folder)).last() {
                if listed.get(dot_git).is_none() {
                    listed.insert(dot_git.to_owned(), (PathChange::Modified, None));
                }
                continue;
            }
            let goes_with_contents = row.is_folder
                && matches!(row.change, PathChange::Created | PathChange::Deleted)
                && !git::is_dot_git(path)
                && rows.below(path).next().is_some();
            if !goes_with_contents {
                listed.insert(path.to_owned(), (row.change, row.from.clone()));
            }
        }
        let describe =
            |(path, (change, from)): (&Path, &(PathChange, Option<PathBuf>))| ChangedPath {
                path: path.to_owned(),
                change: *change,
                from: from.clone(),
            };
        listed.iter().map(describe).collect()
    }
}
