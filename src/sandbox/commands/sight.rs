//! Comparing what a command sees with what the operator sees, in order to explain a failure.
//!
//! The answers reach the agent. They tell whether the first hidden name on a path exists, and
//! nothing of what lies below it.

use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::{CommandSandbox, LeftOut, Tier, layout};
use crate::sandbox::files::{View, git};
use crate::sandbox::host;

/// Where people install programs that a service's `PATH` often lacks, from the home.
const USUAL_BINS: [&str; 6] = [
    ".local/bin",
    "bin",
    ".cargo/bin",
    "go/bin",
    ".bun/bin",
    ".npm-global/bin",
];

/// Caches and the like, which programs make in a home as they need them.
const MADE_AS_NEEDED: [&str; 5] = [".cache", ".cargo", ".config", ".local", ".npm"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sight {
    /// In the command's home, or another place of its own.
    Own,
    /// The command sees what the operator does, be it nothing.
    Same,
    Hidden,
    /// It is named in the command's home, and the operator's has it.
    OnlyInOperatorsHome,
}

/// All of this blocks.
impl CommandSandbox {
    /// For an absolute path, as a command would name it.
    pub(crate) fn sight_of(&self, path: &Path, view: &View) -> Sight {
        let mounts = &self.host_mounts;
        if let Ok(in_home) = path.strip_prefix(layout::HOME) {
            return self.sight_in_home(in_home);
        }
        if path.starts_with("/dev") || path.starts_with("/proc") || self.scratch.holds(path) {
            return Sight::Own;
        }
        let base = self.root.absolute(view.base());
        let etc = self.etc.lock().clone();
        let originals = etc
            .iter()
            .flat_map(|etc| &etc.originals)
            .map(PathBuf::as_path);
        let seen: Vec<_> = mounts.places().chain(originals).chain([&*base]).collect();
        if seen.iter().any(|place| path.starts_with(place)) {
            return Sight::Same;
        }
        let has_own_tmp = matches!(self.tier, Ok(Tier::Bubblewrap(_)));
        let is_on_the_way = |folder: &&Path| {
            seen.iter().any(|place| place.starts_with(folder))
                || (has_own_tmp && *folder == Path::new("/tmp"))
        };
        let first_hidden = path
            .ancestors()
            .take_while(|folder| !is_on_the_way(folder))
            .last();
        let is_hidden = match first_hidden {
            Some(top) => top.symlink_metadata().is_ok(),
            // Under Landlock, a folder on the way cannot be listed.
            None => !has_own_tmp,
        };
        if is_hidden {
            Sight::Hidden
        } else {
            Sight::Same
        }
    }

    /// For a path from the command's home.
    fn sight_in_home(&self, in_home: &Path) -> Sight {
        let Some(top) = in_home.iter().next() else {
            return Sight::Own;
        };
        let is_made_as_needed = MADE_AS_NEEDED.iter().any(|name| top == *name);
        if !is_made_as_needed && self.host_mounts.home.join(top).exists() {
            Sight::OnlyInOperatorsHome
        } else {
            Sight::Own
        }
    }

    /// Whether something is there that the operator could not read either.
    pub(crate) fn is_closed_to_operator(&self, path: &Path) -> bool {
        path.starts_with(self.root.path())
            && rustix::fs::access(path, Access::READ_OK) == Err(rustix::io::Errno::ACCESS)
    }

    pub(crate) fn is_installed_out_of_sight(&self, program: &str) -> bool {
        let mounts = &self.host_mounts;
        let usual = USUAL_BINS.map(|folder| mounts.home.join(folder));
        let found = host::find_in(mounts.path.iter().chain(&usual), program);
        let is_seen = |path: PathBuf| {
            path.canonicalize()
                .is_ok_and(|real| mounts.shows(&real) || real.starts_with(self.root.path()))
        };
        found.is_some() && !self.environment.find(program).is_some_and(is_seen)
    }

    /// Whether the program is a link to a file whose folder is not shown.
    pub(crate) fn is_shown_alone(&self, program: &str) -> bool {
        let real = self
            .environment
            .find(program)
            .and_then(|path| path.canonicalize().ok());
        real.is_some_and(|real| self.host_mounts.shown.contains(&real))
    }

    /// If git in `cwd` needs a repository that is not in the caller's folder: the folder that holds
    /// it.
    pub(crate) fn repository_outside(&self, view: &View, cwd: &Path) -> Option<PathBuf> {
        let base = self.root.absolute(view.base());
        let cwd = self.root.absolute(cwd);
        let top = cwd
            .ancestors()
            .find(|folder| folder.join(".git").exists())?;
        if !top.starts_with(&base) {
            return Some(top.to_owned());
        }
        let git_file = top.strip_prefix(self.root.path()).ok()?.join(".git");
        let text = self.root.read_control(&git_file)?;
        let named = top.join(git::named_in_git_file(&text)?);
        // A work tree's git directory lies in the one that it shares with the others.
        let is_shared = |folder: &&Path| folder.join("objects").is_dir();
        let shared = named
            .ancestors()
            .take(3)
            .find(is_shared)?
            .canonicalize()
            .ok()?;
        (!shared.starts_with(&base)).then_some(shared)
    }

    pub(crate) fn left_out(&self) -> LeftOut {
        let etc = self.etc.lock();
        etc.as_ref()
            .map(|etc| etc.operator.left_out.clone())
            .unwrap_or_default()
    }
}
