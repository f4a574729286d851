//! What to run, and all that a tier needs in order to confine it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::conversations::Conversation;
use super::etc::Etc;
use super::host_mounts::HostMounts;
use super::loopback::Loopback;
use super::masks::Masks;
use super::proxy::ProxyAddress;
use crate::contract::NetworkAccess;
use crate::sandbox::files::{Kind, Root};

/// What a command may do with the workspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Access {
    #[default]
    Hidden,
    ReadOnly,
    ReadWrite,
}

/// Whether a command runs git. A listed one sees `.git` only for that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum GitUse {
    #[default]
    None,
    /// Nothing else in it can read a file.
    Alone,
    AmongOthers,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct CommandSpec {
    pub argv: Vec<String>,
    /// The line that `argv` was read from, if the shell is skipped only to save time.
    pub as_line: Option<String>,
    /// From the workspace root.
    pub cwd: PathBuf,
    pub access: Access,
    pub network: NetworkAccess,
    /// With `NetworkAccess::Hosts`, its only way out.
    pub proxy: Option<ProxyAddress>,
    /// Without one, an offline command under bubblewrap has a loopback to itself.
    pub loopback: Option<Arc<Loopback>>,
    pub terminal: bool,
    /// A person is at its terminal, and wants colours, a pager and a history.
    pub is_user_shell: bool,
    /// Names a home that lasts. Without one, the home is empty and is thrown away.
    pub home: Option<String>,
    /// Whose temporary folder it gets. It can write there if it has a lasting home.
    pub conversation: Option<Conversation>,
    pub git_use: GitUse,
    /// The fingerprints of the git directories that the token made. They get no mounts, so that it can remove them.
    pub own_repositories: Arc<HashSet<String>>,
    /// Denied files that it may read, from the workspace root.
    pub revealed: Vec<PathBuf>,
}

/// Paths are absolute.
pub(super) struct SandboxSpec<'a> {
    pub root: &'a Root,
    pub host_mounts: &'a HostMounts,
    /// The caller's part of the workspace, from the root.
    pub base: &'a Path,
    pub command: &'a CommandSpec,
    pub masks: &'a Masks,
    pub etc: &'a Etc,
    /// Each is missing only under bubblewrap, which then gives an empty one in memory.
    pub home: Option<&'a Path>,
    pub temporary: Option<&'a Path>,
    pub is_temporary_read_only: bool,
}

impl SandboxSpec<'_> {
    /// The folders that the command may change, from the root, with none inside another.
    pub(super) fn writable(&self) -> Vec<&Path> {
        if self.command.access != Access::ReadWrite {
            return Vec::new();
        }
        let mut folders = Vec::new();
        for folder in self.root.writable() {
            if self.base.starts_with(folder) {
                folders.push(self.base);
            } else if folder.starts_with(self.base) {
                folders.push(folder);
            }
        }
        folders.retain(|folder| {
            self.root.kind(folder) == Ok(Some(Kind::Directory)) && !self.root.denies(folder, true)
        });
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        folders
    }
}
