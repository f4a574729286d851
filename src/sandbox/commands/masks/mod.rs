//! What a command must not see or change: denied files, by any of their names, and git's controls.
//!
//! `index` finds them. Under bubblewrap they are mounts, which `mounted` keeps in place. Under
//! Landlock they are holes in a read-only command's rules, and the gate refuses writes to them.
//! `tracked` finds those that git knows, and `disguise` keeps git from seeing a change in them.

mod disguise;
mod index;
mod mounted;
mod tracked;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub(super) use self::disguise::Disguises;
pub(super) use self::index::Index;
use self::index::Survey;
pub(super) use self::mounted::MountedMasks;
use self::tracked::Tracked;
use super::{Access, CommandSpec, GitUse};
use crate::contract::{ErrorCode, NetworkAccess, PathMap, Result, random_id};
use crate::sandbox::files::{Kind, Root, View, explain, git};

/// Each one is a mount, and the kernel allows 100,000.
const MAX_MOUNTS: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hidden {
    Secret,
    /// A socket, which leads to a program outside, or a folder that the daemon cannot look into.
    Unsafe,
}

/// Paths are from the workspace root.
#[derive(Debug, Default)]
pub(crate) struct Masks {
    pub(super) hidden: PathMap<Hidden>,
    /// What denied links lead to outside the workspace. These are absolute.
    pub(super) outside: Vec<PathBuf>,
    /// What would be hidden, if the command were not shown a file in it.
    revealed: Vec<PathBuf>,
    /// Under Landlock, the denied files in which a git that may write sees the person's changes.
    pub changed_for_git: Vec<PathBuf>,
    /// The work trees in which masks need a disguise.
    pub(super) tracked: Vec<Arc<Tracked>>,
    read_only: BTreeSet<PathBuf>,
    /// Folders that must keep their names, or what lies in them would be somewhere else for the
    /// next command.
    pinned: BTreeSet<PathBuf>,
    /// All of them, the token's own included. Only for a command that may write.
    git_dirs: BTreeSet<PathBuf>,
    /// Controls that the person's repositories lack, and that no mount can keep out.
    absent_controls: Vec<(PathBuf, git::Control)>,
}

impl Masks {
    pub(super) fn find(
        index: &Index,
        view: &View,
        command: &CommandSpec,
        has_mounts: bool,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let survey = index.survey(&view.root, view.base(), cancel);
        if cancel.is_cancelled() {
            return Err(ErrorCode::Cancelled.with("The command was cancelled before it started."));
        }
        let mut survey = survey.map_err(|errno| explain(&".", errno))?;
        let mut masks = Self::default();
        masks.add_git(view, command, &survey);
        if command.network == NetworkAccess::Full {
            survey.sockets.clear();
        }
        for path in survey.closed.into_iter().chain(survey.sockets) {
            masks.hidden.insert(path, Hidden::Unsafe);
        }
        let secrets = survey.secrets.into_iter().map(|(path, _)| path);
        for path in secrets.chain(survey.aliases) {
            masks.hidden.insert(path, Hidden::Secret);
        }
        masks.outside = survey.outside;
        for path in &command.revealed {
            masks.reveal(&view.root, path, command.access)?;
        }
        for (dot_git, kind) in &survey.dot_gits {
            masks.add_tracked(index, view, command, has_mounts, dot_git, *kind);
        }
        if command.access == Access::ReadWrite {
            masks.pin_folders(view.base());
        }
        if masks.hidden.len() + masks.read_only.len() + masks.pinned.len() > MAX_MOUNTS {
            return Err(ErrorCode::Unavailable.with(format!(
                "Hiding the workspace's denied files would take over {MAX_MOUNTS} mounts. \
                 The operator can deny their folders whole, \
                 or lift them with \"!\" in workspace.deny."
            )));
        }
        Ok(masks)
    }

    /// For trying out whether masks can be mounted. It names nothing that exists.
    pub(super) fn for_trial() -> Self {
        Self {
            pinned: [PathBuf::from(random_id("trial"))].into(),
            ..Self::default()
        }
    }

    fn add_git(&mut self, view: &View, command: &CommandSpec, survey: &Survey) {
        let root = &view.root;
        let mut tops = survey.git_dirs.clone();
        for (dot_git, kind) in &survey.dot_gits {
            if !may_see_git(command, root, dot_git) || root.holds_private(dot_git) {
                self.hidden.insert(dot_git.clone(), Hidden::Secret);
            } else if *kind == Kind::Directory {
                tops.push(dot_git.clone());
            } else if command.access == Access::ReadWrite {
                let named = root.git_dir_named_by(dot_git);
                let names_own_repository = named
                    .as_ref()
                    .is_some_and(|named| is_own(root, &command.own_repositories, named));
                if !names_own_repository {
                    self.read_only.insert(dot_git.clone());
                }
                tops.extend(named.filter(|named| named.starts_with(view.base())));
            }
        }
        if command.access != Access::ReadWrite {
            return;
        }
        self.git_dirs = tops.iter().flat_map(|top| root.git_dirs_in(top)).collect();
        let is_persons = |git_dir: &&PathBuf| !is_own(root, &command.own_repositories, git_dir);
        for git_dir in self.git_dirs.iter().filter(is_persons) {
            for (name, control) in git::CONTROLS {
                let path = git_dir.join(name);
                if root.kind(&path) == Ok(None) {
                    self.absent_controls.push((path, control));
                } else {
                    self.read_only.insert(path);
                }
            }
        }
    }

    fn add_tracked(
        &mut self,
        index: &Index,
        view: &View,
        command: &CommandSpec,
        has_mounts: bool,
        dot_git: &Path,
        kind: Kind,
    ) {
        let root = &view.root;
        let Some((tracked, git_dir)) = self.find_tracked(index, view, dot_git, kind) else {
            return;
        };
        if is_own(root, &command.own_repositories, &git_dir) {
            // The token checked these out itself, and must be able to remove its clone.
            let made_at = root.born_at(&git_dir);
            let is_newer = |path: &PathBuf| made_at.is_some() && root.born_at(path) >= made_at;
            for path in tracked.unchanged(root).filter(is_newer) {
                self.hidden.remove(&path);
            }
        } else if !has_mounts
            && command.access == Access::ReadOnly
            && command.git_use == GitUse::Alone
        {
            for path in tracked.unchanged(root) {
                self.hidden.remove(&path);
            }
        }
        if !has_mounts && command.access == Access::ReadWrite && command.git_use != GitUse::None {
            self.changed_for_git.extend(tracked.changed(root));
        }
        if !has_mounts {
            return;
        }
        let is_masked = |path: &Path| self.hidden.get(path).is_some();
        let mut masks = tracked
            .files
            .iter()
            .filter_map(|file| tracked.mask_of(&file.path));
        if masks.clone().all(is_masked) {
            self.tracked.push(Arc::clone(&tracked));
        } else if masks.any(is_masked)
            && let Some((rest, _)) = self.find_tracked(index, view, dot_git, kind)
        {
            // Some masks were lifted above, so only the rest need a disguise.
            self.tracked.push(rest);
        }
    }

    /// The hidden files that the repository at `dot_git` tracks, and its git directory. `None` if
    /// there are none, or the command does not see the repository.
    fn find_tracked(
        &self,
        index: &Index,
        view: &View,
        dot_git: &Path,
        kind: Kind,
    ) -> Option<(Arc<Tracked>, PathBuf)> {
        let root = &view.root;
        let work_tree = dot_git.parent().unwrap_or(view.base());
        let hidden: Vec<_> = self
            .hidden
            .below(work_tree)
            .filter(|(_, why)| **why == Hidden::Secret)
            .map(|(path, _)| path.to_owned())
            .collect();
        if hidden.is_empty() || self.hidden.get(dot_git).is_some() {
            return None;
        }
        let git_dir = match kind {
            Kind::Directory => dot_git.to_owned(),
            _ => root
                .git_dir_named_by(dot_git)
                .filter(|named| named.starts_with(view.base()))?,
        };
        let tracked = index.tracked.get(root, work_tree, &git_dir, hidden)?;
        if tracked.files.is_empty() {
            return None;
        }
        Some((tracked, git_dir))
    }

    /// In a denied folder, all that lies beside the way to the file is hidden in its place.
    fn reveal(&mut self, root: &Root, file: &Path, access: Access) -> Result<()> {
        let mut way: Vec<_> = file.ancestors().collect();
        way.reverse();
        for place in way {
            if self.hidden.get(place) != Some(&Hidden::Secret) {
                continue;
            }
            self.hidden.remove(place);
            self.revealed.push(place.to_owned());
            if access == Access::ReadWrite {
                self.read_only.insert(place.to_owned());
            }
            if place != file {
                let names = root.names_in(place);
                for name in names.map_err(|errno| explain(&place.display(), errno))? {
                    self.hidden.insert(place.join(name), Hidden::Secret);
                }
            }
        }
        Ok(())
    }

    fn pin_folders(&mut self, base: &Path) {
        let absent = self.absent_controls.iter().map(|(path, _)| path.as_path());
        let above = self
            .mount_points()
            .chain(absent)
            .flat_map(|path| path.ancestors().skip(1));
        let below_base = above.filter(|folder| folder.as_os_str().len() > base.as_os_str().len());
        self.pinned = below_base.map(Path::to_owned).collect();
    }

    fn mount_points(&self) -> impl Iterator<Item = &Path> {
        let hidden = self.hidden.iter().map(|(path, _)| path);
        hidden.chain(self.read_only.iter().map(PathBuf::as_path))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.mount_points().next().is_none() && self.pinned.is_empty()
    }

    /// What was denied when the command started.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &Path> {
        let secrets = self
            .hidden
            .iter()
            .filter(|(_, why)| **why == Hidden::Secret);
        let revealed = self.revealed.iter().map(PathBuf::as_path);
        secrets.map(|(path, _)| path).chain(revealed)
    }

    pub(crate) fn is_read_only(&self, path: &Path) -> bool {
        self.read_only.contains(path)
    }

    /// Whether a copy may be mounted over this git index, so that the command itself cannot replace
    /// it.
    pub(crate) fn covers_index(&self, path: &Path) -> bool {
        self.tracked.iter().any(|tracked| tracked.index == path)
    }

    pub(crate) fn had_git_dir(&self, folder: &Path) -> bool {
        self.git_dirs.contains(folder)
    }

    pub(crate) fn hides(&self, path: &Path) -> bool {
        path.ancestors()
            .any(|place| self.hidden.get(place) == Some(&Hidden::Secret))
    }

    /// For a path from a folder that is not known.
    pub(crate) fn hides_one_ending_in(&self, path: &Path) -> bool {
        let is_name = path.is_relative() && path.file_name().is_some();
        is_name
            && self
                .hidden
                .iter()
                .any(|(hidden, why)| *why == Hidden::Secret && hidden.ends_with(path))
    }

    pub(crate) fn has_pinned_folders(&self) -> bool {
        !self.pinned.is_empty()
    }

    /// The controls that could run a program, and that were not there at the start. With `later`,
    /// also those of the repositories that are new in it.
    pub(crate) fn new_git_threats(&self, root: &Root, later: Option<&Self>) -> Vec<PathBuf> {
        let appeared = self.absent_controls.iter();
        let appeared =
            appeared.filter(|(path, control)| !root.is_harmless_as(path, path, *control));
        let mut threats: Vec<_> = appeared.map(|(path, _)| path.clone()).collect();
        let Some(later) = later else {
            return threats;
        };
        for git_dir in later.git_dirs.difference(&self.git_dirs) {
            threats.extend(root.git_threats(git_dir, git_dir));
        }
        let git_files = later
            .read_only
            .difference(&self.read_only)
            .filter(|path| git::is_dot_git(path));
        let leads_out = |path: &&PathBuf| !root.is_harmless_as(path, path, git::Control::GitFile);
        threats.extend(git_files.filter(leads_out).cloned());
        threats
    }
}

/// A remote's URL can hold a password, and nobody is asked before a listed command runs.
fn may_see_git(command: &CommandSpec, root: &Root, dot_git: &Path) -> bool {
    if command.home.is_some() {
        return true;
    }
    match command.git_use {
        GitUse::None => false,
        GitUse::Alone => true,
        GitUse::AmongOthers => !root.has_git_credentials(dot_git),
    }
}

/// Whether the token itself made this git directory.
fn is_own(root: &Root, own: &HashSet<String>, git_dir: &Path) -> bool {
    !own.is_empty()
        && root
            .fingerprint_of(git_dir)
            .is_some_and(|found| own.contains(&found))
}
