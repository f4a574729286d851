//! What a held system call would do.

use std::path::{Path, PathBuf};

use crate::contract::Node;
use crate::sandbox::files::{Found, git};
use crate::sandbox::system::for_each_below;

/// Where a path leads, and what stands there.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    /// From the workspace root, with no link in it. `None` outside the command's writable folders.
    pub path: Option<PathBuf>,
    pub found: Found,
    /// It is a file that can be reached by another name too.
    pub has_other_names: bool,
    /// For a folder outside, where the daemon finds it.
    pub(super) outside: Option<PathBuf>,
    /// The links in the workspace that lead to it.
    pub(super) links: Vec<PathBuf>,
}

impl Target {
    pub(crate) fn new(path: Option<PathBuf>, found: Found) -> Self {
        Self {
            has_other_names: found.has_other_names(),
            outside: None,
            links: Vec::new(),
            path,
            found,
        }
    }

    /// Only a folder outside the workspace is searched.
    pub(crate) fn may_hold_repository(&self) -> bool {
        let Some(folder) = &self.outside else {
            return false;
        };
        let mut is_found = false;
        for_each_below(folder, |path, _| {
            if git::is_dot_git(path) || path.ends_with("HEAD") {
                is_found = true;
            }
        });
        is_found
    }

    pub(crate) fn exists(&self) -> bool {
        self.found.node != Node::Absent
    }

    pub(crate) fn is_folder(&self) -> bool {
        self.found.node.is_folder()
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Open {
        target: Target,
        creates: bool,
        is_exclusive: bool,
        /// Through it, the file can only grow.
        only_appends: bool,
        /// With `O_RDONLY` it can still create or empty the file.
        is_for_writing: bool,
    },
    Truncate(Target),
    SetMode(Target),
    Remove {
        target: Target,
        is_folder: bool,
    },
    MakeFolder(Target),
    /// Makes a symbolic link, a pipe or the like.
    MakeNode(Target),
    Link {
        from: Target,
        to: Target,
    },
    Rename {
        from: Target,
        to: Target,
        swaps: bool,
        replaces: bool,
    },
}

impl Operation {
    /// The target at which something is changed or put, and the one from which it comes.
    pub(crate) fn targets(&self) -> (&Target, Option<&Target>) {
        match self {
            Self::Open { target, .. }
            | Self::Truncate(target)
            | Self::SetMode(target)
            | Self::Remove { target, .. }
            | Self::MakeFolder(target)
            | Self::MakeNode(target) => (target, None),
            Self::Link { from, to } | Self::Rename { from, to, .. } => (to, Some(from)),
        }
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        let (target, source) = self.targets();
        let targets = std::iter::once(target).chain(source);
        targets.filter_map(|target| target.path.as_deref())
    }

    /// If one of these changes before the call is made, the call goes somewhere else.
    pub(crate) fn links(&self) -> impl Iterator<Item = &Path> {
        let (target, source) = self.targets();
        let targets = std::iter::once(target).chain(source);
        targets
            .flat_map(|target| &target.links)
            .map(PathBuf::as_path)
    }

    /// Whether the call will plainly fail, or change no file.
    pub(crate) fn is_idle(&self) -> bool {
        match self {
            Self::Open {
                target, creates, ..
            } if !target.exists() => !creates,
            Self::Open {
                target,
                is_exclusive,
                ..
            } => *is_exclusive || !target.found.node.is_file(),
            Self::Truncate(target) => !target.found.node.is_file(),
            Self::SetMode(target) => target.found.node.mode().is_none(),
            Self::Remove { target, is_folder } => {
                !target.exists() || target.is_folder() != *is_folder
            }
            // The source of a link may be a file that has no name yet.
            Self::MakeFolder(to) | Self::MakeNode(to) | Self::Link { to, .. } => to.exists(),
            Self::Rename {
                from,
                to,
                swaps,
                replaces,
            } => {
                if !from.exists() || (from.path.is_some() && from.path == to.path) {
                    return true;
                }
                if *swaps {
                    return !to.exists();
                }
                to.exists() && (!replaces || from.is_folder() != to.is_folder())
            }
        }
    }
}
