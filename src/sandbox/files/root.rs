//! The handle on the workspace, and the operator's rules for it.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::Kind;
use super::deny::{DenyList, all_patterns};
use super::file_system::is_local;
use super::locks::PathLocks;
use super::skip_list::SkipList;
use crate::config::{Settings, SettingsError, megabytes};
use crate::contract::{ErrorCode, ToolError};

const PATH_MAX: usize = libc::PATH_MAX as usize;
const NO_OPENAT2: &str =
    "the openat2 system call is missing or blocked; toolbooth needs Linux 5.6 or later";

#[derive(Debug)]
pub(crate) struct Root {
    pub(super) handle: OwnedFd,
    /// The device and inode of `handle`.
    inode: (u64, u64),
    pub(super) is_local: bool,
    /// Absolute, with links resolved.
    path: PathBuf,
    /// Absolute, as the operator spelled it.
    alias: PathBuf,
    writable: Vec<PathBuf>,
    pub(super) deny: DenyList,
    pub(super) skip: SkipList,
    pub(super) locks: PathLocks,
    pub max_file_size: u64,
}

/// Applies `.` and `..` to `start` by name alone. `None` when that climbs above where `start`
/// starts.
pub(crate) fn joined(start: &Path, path: &Path) -> Option<PathBuf> {
    let mut joined = start.to_owned();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                let has_climbed = joined.pop();
                if !has_climbed {
                    return None;
                }
            }
            other => joined.push(other),
        }
    }
    Some(joined)
}

/// Like `canonicalize`, for a path whose end may not exist yet.
pub(crate) fn real_path(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.ancestors().find_map(|start| {
        let real_start = start.canonicalize().ok()?;
        joined(&real_start, path.strip_prefix(start).ok()?)
    })
}

/// Each place that the kernel passes on its way to `path` and that could send it elsewhere if
/// replaced.
fn spellings(path: &Path) -> Vec<PathBuf> {
    let Ok(path) = std::path::absolute(path) else {
        return Vec::new();
    };
    let through = |step: &Path| {
        let in_real_folder = real_path(step.parent()?)?.join(step.file_name()?);
        joined(&in_real_folder, path.strip_prefix(step).ok()?)
    };
    path.ancestors()
        .filter_map(through)
        .chain(real_path(&path))
        .collect()
}

/// The one way in. It fails with `LOOP` if any part of `path` is a link.
pub(in crate::sandbox) fn open_beneath(
    folder: BorrowedFd<'_>,
    path: &Path,
    flags: OFlags,
) -> Result<OwnedFd, Errno> {
    let bytes = path.as_os_str().as_bytes();
    // A folder can lie deeper than the longest path that the kernel takes.
    if bytes.len() >= PATH_MAX
        && let Some(slash) = memchr::memrchr(b'/', &bytes[..PATH_MAX])
    {
        let start = OsStr::from_bytes(&bytes[..slash]);
        let rest = OsStr::from_bytes(&bytes[slash + 1..]);
        let midway = open_beneath(folder, start.as_ref(), OFlags::PATH | OFlags::DIRECTORY)?;
        return open_beneath(midway.as_fd(), rest.as_ref(), flags);
    }
    let path = if bytes.is_empty() {
        Path::new(".")
    } else {
        path
    };
    let beneath = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    rustix::fs::openat2(
        folder,
        path,
        flags | OFlags::CLOEXEC,
        Mode::empty(),
        beneath,
    )
}

/// The folders of `workspace.writable`, from `root`, with links resolved.
fn writable_folders(settings: &Settings, root: &Path) -> Result<Vec<PathBuf>, SettingsError> {
    let mut folders = Vec::new();
    for folder in &settings.workspace.writable {
        let real = real_path(&root.join(folder));
        let Some(inside) = real.as_ref().and_then(|real| real.strip_prefix(root).ok()) else {
            return Err(SettingsError(format!(
                "workspace.writable: {} is not inside the workspace",
                folder.display()
            )));
        };
        folders.push(inside.to_owned());
    }
    Ok(folders)
}

impl Root {
    pub(crate) fn open(settings: &Settings) -> Result<Self, SettingsError> {
        let given = settings.workspace_root();
        let failed = |cause: &dyn std::fmt::Display| {
            SettingsError(format!("the workspace {}: {cause}", given.display()))
        };
        let path = given.canonicalize().map_err(|error| failed(&error))?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let handle = rustix::fs::openat2(
            rustix::fs::CWD,
            &path,
            flags,
            Mode::empty(),
            ResolveFlags::empty(),
        );
        let handle = handle.map_err(|errno| match errno {
            Errno::NOSYS => failed(&NO_OPENAT2),
            errno => failed(&errno),
        })?;

        let inside = |place: &Path| place.strip_prefix(&path).ok().map(Path::to_owned);
        let private: Vec<_> = settings
            .private_paths()
            .iter()
            .flat_map(|place| spellings(place))
            .collect();
        if let Some(outer) = private.iter().find(|private| path.starts_with(private)) {
            return Err(failed(&format!(
                "it lies in {}, which is the daemon's own. Choose another folder",
                outer.display()
            )));
        }
        let private: Vec<_> = private.iter().filter_map(|place| inside(place)).collect();
        let deny = DenyList::new(&settings.workspace.deny, &private);
        let folder = rustix::fs::fstat(&handle).map_err(|errno| failed(&errno))?;
        Ok(Self {
            inode: (folder.st_dev, folder.st_ino),
            is_local: is_local(&handle),
            handle,
            alias: std::path::absolute(given).map_err(|error| failed(&error))?,
            writable: writable_folders(settings, &path)?,
            deny: deny.map_err(|error| SettingsError(format!("workspace.deny: {error}")))?,
            skip: SkipList::new(&settings.undo.skip)
                .map_err(|error| SettingsError(format!("undo.skip: {error}")))?,
            locks: PathLocks::default(),
            max_file_size: megabytes(settings.workspace.max_file_size_mb),
            path,
        })
    }

    /// The handle follows its folder wherever that is moved, and the operator's path does not.
    /// Once they differ, work would go on in a folder that the operator has put aside.
    pub(crate) fn check_in_place(&self) -> Result<(), ToolError> {
        if self.is_at(&self.path) && (self.alias == self.path || self.is_at(&self.alias)) {
            return Ok(());
        }
        Err(ErrorCode::Unavailable.with(
            "The workspace folder was moved, removed or replaced while the daemon ran. \
             The operator must put it back, \
             or restart the daemon to use the folder that is there now.",
        ))
    }

    /// Whether this absolute path leads to the workspace's folder.
    pub(crate) fn is_at(&self, path: &Path) -> bool {
        rustix::fs::stat(path).is_ok_and(|found| (found.st_dev, found.st_ino) == self.inode)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        self.path.components().chain(path.components()).collect()
    }

    pub(in crate::sandbox) fn handle_of(&self, folder: &Path) -> Result<OwnedFd, Errno> {
        self.open_beneath(folder, OFlags::PATH | OFlags::DIRECTORY)
    }

    pub(in crate::sandbox) fn deny_patterns(settings: &Settings) -> impl Iterator<Item = String> {
        all_patterns(&settings.workspace.deny)
    }

    /// The daemon's own files that lie in the workspace.
    pub(in crate::sandbox) fn private_paths(&self) -> impl Iterator<Item = &String> {
        self.deny.private.iter()
    }

    pub(in crate::sandbox) fn holds_private(&self, path: &Path) -> bool {
        self.deny.leads_to_private(path)
    }

    pub(crate) fn writable(&self) -> &[PathBuf] {
        &self.writable
    }

    pub(crate) fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|folder| path.starts_with(folder))
    }

    pub(crate) fn denies(&self, path: &Path, is_folder: bool) -> bool {
        self.deny.denies(path, is_folder)
    }

    pub(in crate::sandbox) fn denies_entry(&self, path: &Path, is_folder: bool) -> bool {
        self.deny.denies_entry(path, is_folder)
    }

    pub(in crate::sandbox) fn denies_only_as_key(&self, path: &Path) -> bool {
        self.deny.denies_only_as_key(path)
    }

    pub(crate) fn is_private(&self, path: &Path) -> bool {
        self.deny.is_private(path)
    }

    /// An absolute path, from the root on.
    pub(super) fn relative<'a>(&self, absolute: &'a Path) -> Option<&'a Path> {
        absolute
            .strip_prefix(&self.path)
            .or_else(|_| absolute.strip_prefix(&self.alias))
            .ok()
    }

    /// Where `path` leads through all links, if that is in the workspace. It need not exist.
    pub(crate) fn real_path_of(&self, path: &Path) -> Option<PathBuf> {
        let real = real_path(&self.path.join(path))?;
        Some(real.strip_prefix(&self.path).ok()?.to_owned())
    }

    pub(super) fn open_beneath(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        open_beneath(self.handle.as_fd(), path, flags)
    }

    pub(super) fn open_folder(&self, path: &Path) -> Result<OwnedFd, Errno> {
        self.open_beneath(path, OFlags::RDONLY | OFlags::DIRECTORY)
    }

    /// The folder that holds `path`, and its name there.
    pub(super) fn open_parent<'a>(&self, path: &'a Path) -> Result<(OwnedFd, &'a OsStr), Errno> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?;
        Ok((self.handle_of(parent)?, name))
    }

    pub(super) fn stat(&self, path: &Path) -> Result<rustix::fs::Stat, Errno> {
        rustix::fs::fstat(self.open_beneath(path, OFlags::PATH | OFlags::NOFOLLOW)?)
    }

    /// Makes a user's folder and the one above it, if they are missing. No undo removes them.
    pub(super) fn make_user_folder(&self, folder: &Path) -> Result<(), Errno> {
        if self.kind(folder)?.is_some() {
            return Ok(());
        }
        if !self.is_writable(folder) {
            return Err(Errno::ROFS);
        }
        for path in folder.parent().into_iter().chain([folder]) {
            let (parent, name) = self.open_parent(path)?;
            match rustix::fs::mkdirat(&parent, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(errno) => return Err(errno),
            }
            self.sync_folder(path.parent().unwrap_or(path))?;
        }
        Ok(())
    }

    /// `None` when nothing is there.
    pub(crate) fn kind(&self, path: &Path) -> Result<Option<Kind>, Errno> {
        match self.stat(path) {
            Ok(stat) => Ok(Some(Kind::from_raw_mode(stat.st_mode))),
            Err(Errno::NOENT) => Ok(None),
            Err(errno) => Err(errno),
        }
    }
}
