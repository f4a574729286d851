//! Telling controls that could make git run a program from those that `git init` and `clone` write.

use std::path::{Path, PathBuf};

use super::config::{self, Config};
use super::{CONTROLS, Control, is_in_dot_git};
use crate::sandbox::credentials;
use crate::sandbox::files::{Kind, Root};

/// Git runs no file of this kind.
pub(crate) fn is_sample_hook(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "sample")
}

impl Root {
    /// `text` as the config at `path`.
    pub(crate) fn git_config<'a>(&self, path: &Path, text: &'a [u8]) -> Config<'a> {
        let git_dir = path.parent().unwrap_or(path);
        // A submodule's git directory lies apart from its files, and must say where they are.
        let is_own_work_tree = |named: &[u8]| {
            git_dir.iter().any(|name| name == "modules")
                && self
                    .named_from(git_dir, named)
                    .is_some_and(|tree| !is_in_dot_git(&tree))
        };
        config::parse(text, is_own_work_tree)
    }

    /// Whether the config of this git directory, or of one inside it, holds a password or a token.
    pub(crate) fn has_git_credentials(&self, git_dir: &Path) -> bool {
        let git_dirs = self.git_dirs_in(git_dir);
        let files = ["config", "config.worktree", "FETCH_HEAD"];
        let paths = git_dirs
            .iter()
            .flat_map(|folder| files.map(|name| folder.join(name)));
        let mut texts = paths.filter_map(|path| self.read_control(&path));
        texts.any(|text| credentials::are_in(&String::from_utf8_lossy(&text)))
    }

    /// Whether a file with these contents at `path` would let git run nothing new.
    pub(crate) fn is_harmless_control(&self, path: &Path, control: Control, text: &[u8]) -> bool {
        match control {
            Control::Hooks => is_sample_hook(path),
            Control::Config => {
                let present = self.read_control(path).unwrap_or_default();
                let present = self.git_config(path, &present);
                self.git_config(path, text).added_to(&present).is_empty()
            }
            Control::CommonDir => {
                let mut above = path.ancestors().skip(2);
                text.trim_ascii_end() == b"../.."
                    && above.next().is_some_and(|all| all.ends_with("worktrees"))
                    && above.next().is_some_and(|common| self.is_git_dir(common))
            }
            // Only in the workspace are the controls of the named folder guarded.
            Control::GitFile => self.git_dir_in_text(path, text).is_some(),
        }
    }

    /// The controls in `folder` that could run a program, once that folder is the git directory
    /// `git_dir`.
    pub(crate) fn git_threats(&self, folder: &Path, git_dir: &Path) -> Vec<PathBuf> {
        let mut threats = Vec::new();
        for (name, control) in CONTROLS {
            let path = folder.join(name);
            if !self.is_harmless_as(&path, &git_dir.join(name), control) {
                threats.push(path);
            }
        }
        threats
    }

    /// Whether all that stands at `path` is harmless as the control at `place`.
    pub(crate) fn is_harmless_as(&self, path: &Path, place: &Path, control: Control) -> bool {
        match (self.kind(path), control) {
            (Ok(None), _) => true,
            (Ok(Some(Kind::Directory)), Control::Hooks) => self
                .names_in(path)
                .is_ok_and(|names| names.iter().all(|name| is_sample_hook(name.as_ref()))),
            (Ok(Some(Kind::RegularFile)), Control::Config) => self
                .read_control(path)
                .is_some_and(|text| self.git_config(place, &text).is_harmless()),
            (Ok(Some(Kind::RegularFile)), _) => self
                .read_control(path)
                .is_some_and(|text| self.is_harmless_control(place, control, &text)),
            _ => false,
        }
    }
}
