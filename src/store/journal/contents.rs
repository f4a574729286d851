//! The old contents of files, each once, named by its BLAKE3 hash.
//!
//! A file is staged in `undo/incoming` before its step is recorded, and promoted to `undo` once the
//! step has been made. Until then it may be a second name of a file that is still in use.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use blake3::Hash;
use rustix::fs::{AtFlags, CWD};
use tokio_util::sync::CancellationToken;

use super::eviction::is_used;
use super::{Journal, Result, small_contents};
use crate::contract::{random_id, stream};

pub(crate) struct Contents {
    pub(super) folder: PathBuf,
    pub(super) incoming: PathBuf,
    /// For the logs of running commands.
    pub(super) logs: PathBuf,
    pub(super) small: small_contents::Reader,
}

/// A file in `undo/incoming`. It is removed when dropped, unless it was promoted.
pub(crate) struct Staged {
    path: PathBuf,
    is_wanted: bool,
}

impl Staged {
    pub(crate) fn open(&self) -> io::Result<File> {
        File::open(&self.path)
    }

    /// Leaves the file where it is. The next start promotes it, if a step uses it.
    pub(crate) fn leave(mut self) {
        self.is_wanted = true;
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.is_wanted {
            // One that stays behind goes at the next start.
            drop(fs::remove_file(&self.path));
        }
    }
}

impl Contents {
    pub(super) fn open(data_dir: &Path) -> io::Result<Self> {
        let folder = data_dir.join("undo");
        let incoming = folder.join("incoming");
        let logs = data_dir.join("running");
        let contents = Self {
            folder,
            incoming,
            logs,
            small: small_contents::Reader::new(data_dir),
        };
        contents.make_folders()?;
        Ok(contents)
    }

    /// The operator may have removed the folders for the space. An undo names what went with them.
    pub(crate) fn make_folders(&self) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700);
        builder.create(&self.incoming)?;
        builder.create(&self.logs)
    }

    fn path_of(&self, hash: &Hash) -> PathBuf {
        self.folder.join(hash.to_string())
    }

    fn staged(&self, path: PathBuf) -> Staged {
        debug_assert!(path.starts_with(&self.incoming));
        Staged {
            path,
            is_wanted: false,
        }
    }

    /// Stages a file at no cost, by giving it a second name. It fails across file systems.
    pub(crate) fn stage_link(&self, file: &File) -> io::Result<Staged> {
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        let path = self.incoming.join(random_id("link"));
        rustix::fs::linkat(CWD, source, CWD, &path, AtFlags::SYMLINK_FOLLOW)?;
        Ok(self.staged(path))
    }

    /// Stages what `fill` writes, and syncs it.
    pub(crate) fn stage_copy(
        &self,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Staged> {
        let staged = self.stage_unsynced_copy(fill)?;
        staged.open()?.sync_data()?;
        Ok(staged)
    }

    /// Stages what `fill` writes. [`Contents::sync_staged`] must follow.
    pub(crate) fn stage_unsynced_copy(
        &self,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Staged> {
        let path = self.incoming.join(random_id("copy"));
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?;
        let staged = self.staged(path);
        fill(&mut file)?;
        Ok(staged)
    }

    /// Makes the contents of `copies` durable, and the names of all staged files.
    pub(crate) fn sync_staged(&self, copies: &[&Staged]) -> io::Result<()> {
        for copy in copies {
            stream::start_writeback(&copy.open()?);
        }
        for copy in copies {
            copy.open()?.sync_data()?;
        }
        File::open(&self.incoming)?.sync_all()
    }

    pub(crate) fn sync_promoted(&self) -> io::Result<()> {
        File::open(&self.folder)?.sync_all()
    }

    /// Replaces an earlier file of that hash, so that damage to the earlier one is not passed on.
    pub(crate) fn promote(&self, staged: Staged, hash: &Hash) -> io::Result<()> {
        let path = staged.path.clone();
        staged.leave();
        // A link still has the mode of the person's file. Not every file system has modes.
        drop(fs::set_permissions(&path, Permissions::from_mode(0o600)));
        fs::rename(path, self.path_of(hash))
    }

    /// The same contents can be both a row and a file, and damage to one must not hide the other.
    pub(crate) fn read(&self, hash: &Hash) -> io::Result<File> {
        let row = self.small.get(hash);
        if let Ok(Some(bytes)) = &row
            && blake3::hash(bytes) == *hash
        {
            return stream::file_in_memory(bytes);
        }
        let file = File::open(self.path_of(hash));
        file.map_err(|missing| row.map_or_else(io::Error::other, |_| missing))
    }

    /// Whether the file is there, with the contents that its name promises.
    pub(crate) fn is_sound(&self, hash: &Hash, cancel: &CancellationToken) -> io::Result<bool> {
        match self.read(hash) {
            Ok(file) => Ok(stream::hash(&file, cancel)? == *hash),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub(super) fn remove(&self, hash: &Hash) -> io::Result<()> {
        match fs::remove_file(self.path_of(hash)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}

impl Journal {
    /// Promotes what a crash left staged, where a step uses it, and removes the rest.
    pub(super) fn recover_staged(&self) -> Result<()> {
        let contents = &self.contents;
        let never = CancellationToken::new();
        let journal = self.reader()?;
        let leftovers: Vec<_> = contents.incoming.read_dir()?.collect::<io::Result<_>>()?;
        for leftover in leftovers {
            let path = leftover.path();
            let hash = stream::hash(&File::open(&path)?, &never)?;
            if is_used(&journal, &hash)? {
                // The leftover is copied, since a link may still be a name of the person's file.
                let file = File::open(&path)?;
                let length = file.metadata()?.len();
                let copy = contents.stage_copy(|copy| stream::copy(&file, copy, length, &never))?;
                contents.promote(copy, &hash)?;
                contents.sync_promoted()?;
            }
            fs::remove_file(path)?;
        }
        Ok(())
    }
}
