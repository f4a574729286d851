//! Finding what a command must not see or change, afresh each time, so that a secret made a moment ago counts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::{Access, CommandSpec};
use crate::contract::{CallId, ErrorCode, Node, Result, Step, random_id};
use crate::sandbox::files::{Entry, Findings, Kind, Root, View, Walk, explain};

/// Each one is a mount, and bubblewrap takes 9000 arguments.
const MAX_MOUNTS: usize = 2500;

/// What git runs, or reads commands from. `commondir` would send it to another folder for the rest.
const GIT_CONTROLS: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];

/// Paths are from the workspace root.
#[derive(Debug, Default)]
pub(super) struct Masks {
    /// With whether each is a folder.
    pub hidden: Vec<(PathBuf, bool)>,
    pub read_only: Vec<PathBuf>,
    /// Folders that must keep their names, or what lies in them would be somewhere else for the next command.
    pub pinned: BTreeSet<PathBuf>,
    /// Git controls that do not exist. No mount can stop them being made without leaving a file behind.
    absent: Vec<PathBuf>,
}

impl Masks {
    pub(super) fn find(view: &View, spec: &CommandSpec, cancel: &CancellationToken) -> Result<Self> {
        let visit = |entry: &Entry<'_>, findings: &mut Findings<(PathBuf, Kind)>| {
            // A socket in the workspace leads to a program outside. A link's target is judged by its own name.
            if (entry.denied && entry.kind != Kind::Symlink) || (entry.kind == Kind::Socket && !spec.network) {
                findings.push(0, (entry.path.to_owned(), entry.kind), 0);
            }
        };
        let walk = Walk {
            max_items: MAX_MOUNTS,
            max_skipped: MAX_MOUNTS,
            ..Walk::everything(&view.root, view.base(), cancel)
        };
        let walked = walk.run(|| visit).map_err(|errno| explain(&".", errno))?;
        if walked.timed_out {
            return Err(ErrorCode::Cancelled.with("The command was cancelled before it started."));
        }
        // The command could open up a folder that the daemon cannot look into.
        let mut masks =
            Self { hidden: walked.skipped.into_iter().map(|(path, _)| (path, true)).collect(), ..Self::default() };
        for (path, kind) in walked.items {
            match path.file_name().is_some_and(|name| name == ".git") && !view.root.holds_private(&path) {
                true if spec.access != Access::ReadWrite => {}
                true if kind == Kind::Directory => masks.guard_repository(&view.root, &path),
                true => masks.read_only.push(path),
                false => masks.hidden.push((path, kind == Kind::Directory)),
            }
        }
        let guarded = masks.hidden.iter().map(|(path, _)| path).chain(&masks.read_only).chain(&masks.absent);
        let above = guarded.filter(|_| spec.access == Access::ReadWrite).flat_map(|path| path.ancestors().skip(1));
        masks.pinned = above
            .filter(|folder| folder.starts_with(view.base()) && *folder != view.base())
            .map(Path::to_owned)
            .collect();
        if walked.next.is_some()
            || walked.more_skipped
            || masks.hidden.len() + masks.read_only.len() + masks.pinned.len() > MAX_MOUNTS
        {
            return Err(ErrorCode::Unavailable.with(format!(
                "Hiding the workspace's denied files would take over {MAX_MOUNTS} mounts. The operator can deny their folders whole, or lift them with \"!\" in workspace.deny."
            )));
        }
        Ok(masks)
    }

    /// `folder` is `.git`, or the folder of a submodule or a work tree in it.
    fn guard_repository(&mut self, root: &Root, folder: &Path) {
        for path in GIT_CONTROLS.map(|name| folder.join(name)) {
            match root.kind(&path) {
                Ok(None) => self.absent.push(path),
                Ok(Some(Kind::Directory | Kind::RegularFile)) => self.read_only.push(path),
                _ => {}
            }
        }
        let mut pending = vec![folder.join("modules"), folder.join("worktrees")];
        while let Some(outer) = pending.pop() {
            for inner in root.names_in(&outer).into_iter().flatten().map(|name| outer.join(name)) {
                // A submodule's name can have several parts.
                match root.kind(&inner.join("HEAD")) {
                    Ok(Some(_)) => self.guard_repository(root, &inner),
                    _ => pending.push(inner),
                }
            }
        }
    }

    pub(super) fn has_absent_controls(&self) -> bool {
        !self.absent.is_empty()
    }

    /// Renames each git control that appeared while the command ran, and gives their paths.
    pub(super) fn disarm_new_controls(&self, root: &Root) -> Vec<&Path> {
        let disarm = |path: &&PathBuf| {
            let step = Step::Move {
                from: path.to_path_buf(),
                to: path.with_added_extension(random_id("blocked")),
                node: Node::Special,
            };
            matches!(root.kind(path), Ok(Some(_))) && root.apply(&step, &[], None, CallId::generate()).is_ok()
        };
        self.absent.iter().filter(disarm).map(PathBuf::as_path).collect()
    }
}
