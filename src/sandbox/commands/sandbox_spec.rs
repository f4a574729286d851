//! All that a tier needs in order to confine one command.

use std::path::Path;

use super::etc::Etc;
use super::host_mounts::HostMounts;
use super::masks::Masks;
use super::spec::{Access, CommandSpec};
use crate::sandbox::files::{Kind, Root};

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
