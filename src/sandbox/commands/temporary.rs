//! A temporary folder that a command may have written to.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::contract::random_id;
use crate::sandbox::system::for_each_below;

/// A folder that is removed when dropped, whatever modes a command has left in it.
pub(super) struct Temporary(PathBuf);

impl Temporary {
    pub(super) fn new_in(parent: &Path) -> io::Result<Self> {
        let path = parent.join(random_id("t"));
        make_private(&path)?;
        Ok(Self(path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove_tree(&self.0);
    }
}

pub(super) fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

pub(super) fn remove_tree(top: &Path) {
    let removed = fs::remove_dir_all(top);
    if removed.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        // Go's module cache, for one, is made read-only.
        for_each_below(top, |path, metadata| {
            if metadata.is_dir() {
                drop(fs::set_permissions(path, Permissions::from_mode(0o700)));
            }
        });
        drop(fs::remove_dir_all(top));
    }
}
