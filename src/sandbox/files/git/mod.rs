//! Git runs what a repository's hooks and config name, as the operator and outside the sandbox.
//! This finds those files, in every layout: `.git`, a bare repository, a submodule or a work tree.

pub(crate) mod config;
pub(crate) mod index;
mod threats;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, OFlags};
use rustix::io::Errno;

pub(crate) use self::threats::is_sample_hook;
use super::root::joined;
use super::{Kind, OpenFile, Root};

/// The names in a git directory that decide what git runs.
pub(crate) const CONTROLS: [(&str, Control); 4] = [
    ("hooks", Control::Hooks),
    ("config", Control::Config),
    ("config.worktree", Control::Config),
    ("commondir", Control::CommonDir),
];

/// The names by which git knows a git directory, whatever that is called.
const PARTS: [&str; 5] = ["HEAD", "objects", "refs", "commondir", "worktrees"];
const MAX_CONTROL_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    /// The folder, or something in it.
    Hooks,
    Config,
    /// It sends git to another folder for the rest.
    CommonDir,
    /// A `.git` that is no folder, and names the git directory.
    GitFile,
}

/// Some file systems ignore letter case.
fn is_named(name: &OsStr, wanted: &str) -> bool {
    name.eq_ignore_ascii_case(wanted)
}

pub(crate) fn is_dot_git(path: &Path) -> bool {
    path.file_name().is_some_and(|name| is_named(name, ".git"))
}

pub(crate) fn is_in_dot_git(path: &Path) -> bool {
    path.iter().any(|name| is_named(name, ".git"))
}

/// Whether an entry of this name can help to make its folder a git directory.
pub(crate) fn is_part(name: &OsStr) -> bool {
    PARTS.iter().any(|part| is_named(name, part))
}

/// The git directory that a `.git` file with this text names, from that file's folder.
pub(crate) fn named_in_git_file(text: &[u8]) -> Option<&OsStr> {
    Some(OsStr::from_bytes(
        text.strip_prefix(b"gitdir: ")?.trim_ascii_end(),
    ))
}

/// Each folder above `path`, nearest first, with the name in it that leads there.
fn steps_to(path: &Path) -> impl Iterator<Item = (&Path, &OsStr)> {
    path.ancestors()
        .filter_map(|place| place.parent().zip(place.file_name()))
}

impl Root {
    pub(crate) fn is_git_dir(&self, folder: &Path) -> bool {
        let is_named_by = |above: &Path| {
            let named = self.git_dir_named_by(&above.join(".git"));
            named.is_some_and(|named| named == folder)
        };
        is_dot_git(folder) || self.has_git_parts(folder) || folder.ancestors().any(is_named_by)
    }

    /// Whether git would take the folder for a git directory, by what is in it.
    fn has_git_parts(&self, folder: &Path) -> bool {
        self.has_git_parts_with(folder, OsStr::new(""))
    }

    /// Whether git would take the folder for a git directory, if `added` were in it too.
    fn has_git_parts_with(&self, folder: &Path, added: &OsStr) -> bool {
        let has =
            |part| is_named(added, part) || matches!(self.kind(&folder.join(part)), Ok(Some(_)));
        if has("objects") && has("refs") {
            // The directory that work trees share needs no HEAD.
            return has("HEAD") || has("worktrees");
        }
        has("commondir") && has("HEAD")
    }

    /// The folder in the workspace to which a `.git` file or link sends git.
    pub(crate) fn git_dir_named_by(&self, dot_git: &Path) -> Option<PathBuf> {
        match self.kind(dot_git).ok()?? {
            Kind::RegularFile => self.git_dir_in_text(dot_git, &self.read_control(dot_git)?),
            Kind::Symlink => self.real_path_of(dot_git),
            _ => None,
        }
    }

    fn git_dir_in_text(&self, dot_git: &Path, text: &[u8]) -> Option<PathBuf> {
        self.real_path_of(&dot_git.parent()?.join(named_in_git_file(text)?))
    }

    /// By name alone. `None` if that leads out of the workspace.
    fn named_from(&self, folder: &Path, named: &[u8]) -> Option<PathBuf> {
        let absolute = joined(&self.absolute(folder), OsStr::from_bytes(named).as_ref())?;
        Some(self.relative(&absolute)?.to_owned())
    }

    /// `None` unless a file of a plausible size is there.
    pub(crate) fn read_control(&self, path: &Path) -> Option<Vec<u8>> {
        let open = self.open_file(path).ok()?;
        if open.stamp.size() > MAX_CONTROL_BYTES {
            return None;
        }
        open.read_all().ok()
    }

    /// In place, since a rename would drop the read-only mounts that running commands have on it.
    pub(crate) fn overwrite_control(&self, path: &Path, text: &[u8]) -> Result<(), Errno> {
        let open = OpenFile::checked(self.open_beneath(path, OFlags::WRONLY | OFlags::NONBLOCK)?)?;
        let write = || {
            open.file.write_all_at(text, 0)?;
            open.file.set_len(text.len() as u64)?;
            open.file.sync_data()
        };
        write().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }

    /// As git ends a change: `path` is replaced by the file beside it that ends in `.lock`.
    pub(crate) fn commit_lock_file(&self, path: &Path) -> Result<(), Errno> {
        let (parent, name) = self.open_parent(path)?;
        let lock_file = Path::new(name).with_added_extension("lock");
        rustix::fs::renameat(&parent, lock_file, &parent, name)
    }

    pub(crate) fn remove_control(&self, path: &Path) -> Result<(), Errno> {
        let (parent, name) = self.open_parent(path)?;
        rustix::fs::unlinkat(parent, name, AtFlags::empty())
    }

    /// The control that `path` is or lies in, with its git directory. `.git` itself is none.
    pub(crate) fn git_control<'a>(&self, path: &'a Path) -> Option<(&'a Path, Control)> {
        steps_to(path).find_map(|(folder, name)| {
            let (_, control) = CONTROLS
                .iter()
                .find(|(control, _)| is_named(name, control))?;
            self.is_git_dir(folder).then_some((folder, *control))
        })
    }

    /// The git directory in whose `objects` this path lies.
    pub(crate) fn git_dir_of_object<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let (folder, _) = steps_to(path.parent()?)
            .find(|(folder, name)| *name == "objects" && self.is_git_dir(folder))?;
        Some(folder)
    }

    /// The git directory that would not be known as one without `path`. A `.git` is known by its
    /// name.
    pub(crate) fn git_dir_known_by<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let (folder, name) = steps_to(path).next()?;
        let is_needed = ["HEAD", "objects", "refs"]
            .iter()
            .any(|part| is_named(name, part));
        let is_known_by_it = is_needed && !is_dot_git(folder) && self.has_git_parts(folder);
        is_known_by_it.then_some(folder)
    }

    /// The folder that would become a git directory if something were put at `path`.
    pub(crate) fn git_dir_completed_by<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let (folder, _) = steps_to(path).find(|(folder, name)| {
            is_part(name)
                && !is_dot_git(folder)
                && self.has_git_parts_with(folder, name)
                && !self.has_git_parts(folder)
        })?;
        Some(folder)
    }

    /// `git_dir` itself, and the git directories of its submodules and work trees.
    pub(crate) fn git_dirs_in(&self, git_dir: &Path) -> Vec<PathBuf> {
        let inner_tops = |folder: &Path| [folder.join("modules"), folder.join("worktrees")];
        let mut found = vec![git_dir.to_owned()];
        let mut pending = Vec::from(inner_tops(git_dir));
        while let Some(outer) = pending.pop() {
            for name in self.names_in(&outer).unwrap_or_default() {
                let inner = outer.join(name);
                if matches!(self.kind(&inner.join("HEAD")), Ok(Some(_))) {
                    pending.extend(inner_tops(&inner));
                    found.push(inner);
                } else {
                    // A submodule's name can have several parts.
                    pending.push(inner);
                }
            }
        }
        found
    }
}
