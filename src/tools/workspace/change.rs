//! A planned change, and the one way that it is made: journal first, then the disk.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use blake3::Hash;
use rustix::io::Errno;

use crate::contract::{Call, ErrorCode, Node, Result, Step, blocking};
use crate::sandbox::files::{Found, PathLock, Stamp, View, explain};
use crate::store::Journal;

pub(super) const NOT_UNDOABLE: &str = "This cannot be undone: the old contents are larger than the journal keeps (undo.max_change_mb).";

#[derive(Debug)]
pub(crate) struct PlannedStep {
    pub step: Step,
    /// The file that the step replaces, as the plan saw it, and where it was then.
    pub seen: Option<(Stamp, PathBuf)>,
    /// What the step writes. Without it, a file's contents come from the journal.
    pub content: Option<Vec<u8>>,
}

impl PlannedStep {
    pub(crate) fn replace(path: &Path, found: Found, after: Node) -> Self {
        let seen = found.stamp.map(|stamp| (stamp, path.to_owned()));
        Self {
            step: Step::Replace {
                path: path.to_owned(),
                before: found.node,
                after,
            },
            seen,
            content: None,
        }
    }

    pub(crate) fn moving(from: &Path, to: &Path, node: Node) -> Self {
        Self {
            step: Step::Move {
                from: from.to_owned(),
                to: to.to_owned(),
                node,
            },
            seen: None,
            content: None,
        }
    }

    pub(crate) fn make_folder(path: &Path) -> Self {
        Self::replace(
            path,
            Found {
                node: Node::Absent,
                stamp: None,
            },
            Node::Folder(None),
        )
    }

    /// Makes the folders above `path` that are missing.
    pub(crate) fn make_parents(view: &View, path: &Path) -> Result<Vec<Self>> {
        let mut steps = Vec::new();
        for folder in path.ancestors().skip(1) {
            if view
                .root
                .kind(folder)
                .map_err(|errno| explain(&view.show(path), errno))?
                .is_some()
            {
                break;
            }
            steps.insert(0, Self::make_folder(folder));
        }
        Ok(steps)
    }

    fn old_contents(&self) -> Option<(Hash, u64)> {
        match &self.step {
            Step::Replace { before, .. } => before.contents(),
            Step::Move { .. } => None,
        }
    }

    fn contents_from_journal(&self) -> Option<(Hash, u64)> {
        match (&self.step, &self.content) {
            (Step::Replace { after, .. }, None) => after.contents(),
            _ => None,
        }
    }

    /// How many bytes the journal must keep to undo the step.
    pub(crate) fn old_size(&self) -> u64 {
        match self.step {
            Step::Replace {
                before: Node::File { size, .. },
                ..
            } => size,
            _ => 0,
        }
    }
}

/// A change to the workspace that is planned and not yet made. It holds the lock on its files.
#[derive(Debug)]
pub struct Change {
    view: View,
    steps: Vec<PlannedStep>,
    undoable: bool,
    /// The journalled changes that this one reverses.
    undoes: Vec<i64>,
    _lock: PathLock,
}

impl Change {
    pub(crate) fn new(
        view: View,
        lock: PathLock,
        steps: Vec<PlannedStep>,
        max_journalled: u64,
    ) -> Self {
        let undoable = steps.iter().map(PlannedStep::old_size).sum::<u64>() <= max_journalled;
        Self {
            view,
            steps,
            undoable,
            undoes: Vec::new(),
            _lock: lock,
        }
    }

    pub(crate) fn undoing(self, undoes: Vec<i64>) -> Self {
        Self { undoes, ..self }
    }

    pub(crate) fn is_undoable(&self) -> bool {
        self.undoable
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// What a person must be told before approving.
    pub(crate) fn warning(&self) -> Option<&'static str> {
        (!self.undoable).then_some(NOT_UNDOABLE)
    }

    /// Gives the stamp of the last file written.
    pub(crate) async fn commit(mut self, journal: &Journal, call: &Call) -> Result<Option<Stamp>> {
        if self.is_empty() && self.undoes.is_empty() {
            return Ok(None);
        }
        let id = self.write_ahead(journal, call).await?;
        let (mut done, mut written) = (Vec::new(), None);
        for planned in std::mem::take(&mut self.steps) {
            let step = planned.step.clone();
            match self.apply(journal, call, planned).await {
                Ok(stamp) => written = stamp.or(written),
                Err(mut error) => {
                    if self.take_back_folders(call, done).await {
                        journal.discard(id).await?;
                    } else {
                        error.detail += &format!(
                            " Part of the change was made; undo_change with call_id {} reverses it.",
                            call.id
                        );
                    }
                    return Err(error);
                }
            }
            done.push(step);
        }
        let view = self.view.clone();
        blocking(move || {
            let folders: BTreeSet<_> = done
                .iter()
                .flat_map(Step::paths)
                .filter_map(Path::parent)
                .collect();
            folders.into_iter().try_for_each(|folder| {
                view.root
                    .sync_folder(folder)
                    .map_err(|errno| explain(&view.show(folder), errno))
            })
        })
        .await?;
        if !self.undoes.is_empty() {
            journal.mark_undone(&self.undoes, id).await?;
        }
        Ok(written)
    }

    async fn write_ahead(&self, journal: &Journal, call: &Call) -> Result<i64> {
        let (mut contents, mut sources) = (HashMap::new(), HashMap::new());
        for planned in &self.steps {
            let old = planned.old_contents().filter(|_| self.undoable);
            contents.extend(old.into_iter().chain(planned.contents_from_journal()));
            sources.extend(
                old.zip(planned.seen.as_ref())
                    .map(|((hash, _), (_, path))| (hash, path)),
            );
        }
        let steps: Vec<_> = self
            .steps
            .iter()
            .map(|planned| planned.step.clone())
            .collect();
        let mut entry = journal
            .begin(call.id, &call.context, &steps, &contents, self.undoable)
            .await?;
        for hash in entry.missing().await? {
            let expired = || {
                ErrorCode::NotFound
                    .with("The old contents have just left the journal, so nothing was changed.")
            };
            let (root, path) = (
                Arc::clone(&self.view.root),
                PathBuf::clone(sources.get(&hash).ok_or_else(expired)?),
            );
            let shown = self.view.show(&path);
            let read = move || -> std::io::Result<Vec<u8>> {
                let content = root.open_file(&path)?.read_all()?;
                if blake3::hash(&content) == hash {
                    Ok(content)
                } else {
                    Err(Errno::STALE.into())
                }
            };
            entry
                .add(
                    &hash,
                    blocking(read)
                        .await
                        .map_err(|error| explain(&shown, error))?,
                )
                .await?;
        }
        Ok(entry.commit().await?)
    }

    async fn apply(
        &self,
        journal: &Journal,
        call: &Call,
        planned: PlannedStep,
    ) -> Result<Option<Stamp>> {
        let content = match planned.contents_from_journal() {
            Some((hash, _)) => journal.content(&hash).await?,
            None => planned.content.unwrap_or_default(),
        };
        let (view, call, step, seen) = (
            self.view.clone(),
            call.id,
            planned.step,
            planned.seen.map(|(stamp, _)| stamp),
        );
        blocking(move || {
            let shown = || {
                step.paths()
                    .last()
                    .map(|path| view.show(path))
                    .unwrap_or_default()
            };
            view.root
                .apply(&step, &content, seen, call)
                .map_err(|error| explain(&shown(), error))
        })
        .await
    }

    /// If all that was done is to make folders, removes them again and says so.
    async fn take_back_folders(&self, call: &Call, done: Vec<Step>) -> bool {
        let only_folders = done.iter().all(|step| {
            matches!(
                step,
                Step::Replace {
                    after: Node::Folder(None),
                    ..
                }
            )
        });
        if only_folders {
            let (root, call) = (Arc::clone(&self.view.root), call.id);
            // One that another call has begun to use stays.
            blocking(move || {
                done.into_iter()
                    .rev()
                    .for_each(|step| drop(root.apply(&step.reversed(), &[], None, call)))
            })
            .await;
        }
        only_folders
    }
}
