//! Finding what a command must not see or change, afresh each time, so that a secret made a moment ago counts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::{Access, CommandSpec, git};
use crate::contract::{ErrorCode, Result};
use crate::sandbox::files::{Entry, Findings, Kind, Root, View, Walk, explain};

/// Each one is a mount, and bubblewrap takes 9000 arguments.
const MAX_MOUNTS: usize = 2500;

/// Paths are from the workspace root.
#[derive(Debug, Default)]
pub(super) struct Masks {
    /// With whether each is a folder.
    pub hidden: Vec<(PathBuf, bool)>,
    pub read_only: Vec<PathBuf>,
    /// Folders that must keep their names, or what lies in them would be somewhere else for the next command.
    pub pinned: BTreeSet<PathBuf>,
    /// Git controls that no mount can guard: those that are absent, and links with their targets.
    loose: Vec<(PathBuf, Option<PathBuf>)>,
    /// The kernel drops a mount when what it covers is replaced from outside.
    covered: Vec<(PathBuf, Option<u64>)>,
    /// For a command that may write: where it may, and each `.git` that was there.
    repositories: Option<(PathBuf, BTreeSet<PathBuf>)>,
}

impl Masks {
    pub(super) fn find(
        view: &View,
        spec: &CommandSpec,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let visit = |entry: &Entry<'_>, findings: &mut Findings<(PathBuf, Kind)>| {
            // It holds no secret, and once it is renamed, bubblewrap would make an empty file to mount on.
            if entry.is_half_written() {
                return;
            }
            // A socket in the workspace leads to a program outside. A link's target is judged by its own name.
            if (entry.denied && (entry.kind != Kind::Symlink || entry.name == ".git"))
                || (entry.kind == Kind::Socket && !spec.network)
            {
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
        let mut masks = Self {
            hidden: walked
                .skipped
                .into_iter()
                .map(|(path, _)| (path, true))
                .collect(),
            ..Self::default()
        };
        let repositories = walked
            .items
            .iter()
            .filter(|(path, _)| path.ends_with(".git"))
            .map(|(path, _)| path.clone());
        masks.repositories = (spec.access == Access::ReadWrite)
            .then(|| (view.base().to_owned(), repositories.collect()));
        // A remote's URL can hold a password, and nobody is asked before a listed command runs.
        let sees_git = spec.home.is_some() || spec.argv[0] == "git";
        for (path, kind) in walked.items {
            match sees_git && path.ends_with(".git") && !view.root.holds_private(&path) {
                true if kind == Kind::Symlink => {}
                true if spec.access != Access::ReadWrite => {}
                true if kind == Kind::Directory => masks.guard_repository(&view.root, &path),
                true => masks.read_only.push(path),
                false if kind == Kind::Symlink => {}
                false => masks.hidden.push((path, kind == Kind::Directory)),
            }
        }
        let guarded = masks
            .hidden
            .iter()
            .map(|(path, _)| path)
            .chain(&masks.read_only)
            .chain(masks.loose.iter().map(|(path, _)| path));
        let above = guarded
            .filter(|_| spec.access == Access::ReadWrite)
            .flat_map(|path| path.ancestors().skip(1));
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
        let mounted = masks
            .hidden
            .iter()
            .map(|(path, _)| path)
            .chain(&masks.read_only);
        masks.covered = mounted
            .map(|path| (path.clone(), view.root.inode(path)))
            .collect();
        Ok(masks)
    }

    /// `folder` is `.git`, or the folder of a submodule or a work tree in it.
    fn guard_repository(&mut self, root: &Root, folder: &Path) {
        for path in git::CONTROLS.map(|name| folder.join(name)) {
            match root.kind(&path) {
                Ok(None) => self.loose.push((path, None)),
                Ok(Some(Kind::Symlink)) => self
                    .loose
                    .push((path.clone(), root.link_target(&path).ok())),
                Ok(Some(Kind::Directory | Kind::RegularFile)) => self.read_only.push(path),
                _ => {}
            }
        }
        let mut pending = vec![folder.join("modules"), folder.join("worktrees")];
        while let Some(outer) = pending.pop() {
            for inner in root
                .names_in(&outer)
                .into_iter()
                .flatten()
                .map(|name| outer.join(name))
            {
                // A submodule's name can have several parts.
                match root.kind(&inner.join("HEAD")) {
                    Ok(Some(_)) => self.guard_repository(root, &inner),
                    _ => pending.push(inner),
                }
            }
        }
    }

    pub(super) fn guards_git(&self) -> bool {
        self.repositories.is_some()
    }

    /// Whether every mount still stands.
    pub(super) fn hold(&self, root: &Root) -> bool {
        self.covered
            .iter()
            .all(|(path, inode)| root.inode(path) == *inode)
    }

    /// Renames each control that has appeared in a repository that was there, and gives their paths.
    pub(super) fn disarm_new_controls(&self, root: &Root) -> Vec<PathBuf> {
        let is_new = |(path, target): &&(PathBuf, Option<PathBuf>)| {
            target.is_none() || root.link_target(path).ok() != *target
        };
        self.loose
            .iter()
            .filter(is_new)
            .map(|(path, _)| path.clone())
            .filter(|path| git::disarm(root, path))
            .collect()
    }

    /// The same for new repositories. The operator's `git status` enters one that was added to the index.
    pub(super) fn disarm_new_repositories(&self, root: &Root) -> Vec<PathBuf> {
        let Some((base, known)) = &self.repositories else {
            return Vec::new();
        };
        let visit = |entry: &Entry<'_>, findings: &mut Findings<PathBuf>| {
            if entry.denied && entry.name == ".git" && !known.contains(entry.path) {
                findings.push(0, entry.path.to_owned(), 0);
            }
        };
        let cancel = CancellationToken::new();
        let found = Walk {
            only_named: Some(".git"),
            ..Walk::everything(root, base, &cancel)
        }
        .run(|| visit)
        .map(|walked| walked.items)
        .unwrap_or_default();
        found
            .iter()
            .flat_map(|dot_git| git::threats_in(root, dot_git))
            .filter(|path| git::disarm(root, path))
            .collect()
    }
}
