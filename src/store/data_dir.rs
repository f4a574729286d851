//! The data directory: its lock, its token files, and the note that tells clients where the daemon is.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Result, StoreError};

const PRESENCE_FILE: &str = "daemon.json";
/// Holds the secret that media links are signed with.
pub(super) const MEDIA_KEY_FILE: &str = "media.key";

/// Where a running daemon can be reached from this machine.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Presence {
    pub url: String,
    pub pid: u32,
    pub workspace: String,
    /// BLAKE3 of its TLS certificate, whose names seldom include the local address.
    pub certificate: Option<String>,
    /// An older daemon leaves it out.
    #[serde(default)]
    pub sandbox: Option<SandboxReport>,
}

/// How a daemon confines commands.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SandboxReport {
    /// The tier's name, or why there is none.
    pub tier: std::result::Result<String, String>,
    /// Why the tier is not bubblewrap.
    pub weakness: Option<String>,
    pub gaps: Vec<String>,
    /// Why commands cannot be undone.
    pub not_undoable: Option<String>,
}

/// Held by one daemon at a time. The kernel drops the lock when the process ends, however it ends.
#[derive(Debug)]
pub(crate) struct DataDir {
    path: PathBuf,
    _lock: File,
}

fn failed(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |error| StoreError::Other(format!("{}: {error}", path.display()))
}

impl DataDir {
    pub(crate) fn claim(path: &Path) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .map_err(failed(path))?;
        let path = path.canonicalize().map_err(failed(path))?;
        let lock = File::open(&path).map_err(failed(&path))?;
        let mut locked = lock.try_lock();
        if locked.is_err() {
            // A client that looks whether a daemon runs holds the lock for a moment.
            std::thread::sleep(Duration::from_millis(200));
            locked = lock.try_lock();
        }
        match locked {
            Ok(()) => Ok(Self { path, _lock: lock }),
            Err(TryLockError::Error(error)) => Err(failed(&path)(error)),
            Err(TryLockError::WouldBlock) => Err(Self::in_use_error(&path)),
        }
    }

    fn in_use_error(folder: &Path) -> StoreError {
        let other = match Self::presence(folder) {
            Some(other) => format!(" (process {}, at {})", other.pid, other.url),
            None => String::new(),
        };
        StoreError::Other(format!(
            "another toolbooth{other} already uses the data directory {}. \
             Stop it, or pass another --data-dir",
            folder.display()
        ))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// `None` unless a daemon holds the lock. After a crash the note stays, and another program may
    /// have taken the port. That program must not be sent a token.
    pub(crate) fn running(folder: &Path) -> Option<Presence> {
        let presence = Self::presence(folder)?;
        let lock = File::open(folder).ok()?;
        let is_held = matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
        is_held.then_some(presence)
    }

    fn presence(folder: &Path) -> Option<Presence> {
        let json = fs::read(folder.join(PRESENCE_FILE)).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub(crate) fn announce(&self, presence: &Presence) -> Result<()> {
        self.write_private(PRESENCE_FILE, &serde_json::to_string(presence)?)
    }

    pub(crate) fn withdraw(&self) {
        // A note that stays behind only makes a client try an address where nothing answers.
        drop(fs::remove_file(self.path.join(PRESENCE_FILE)));
    }

    /// The text of a one-line file, if there is one.
    pub(crate) fn read_line(folder: &Path, name: &str) -> Result<Option<String>> {
        let path = folder.join(name);
        match fs::read(&path) {
            Ok(bytes) => {
                let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
                Ok(Some(text.trim().to_owned()))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failed(&path)(error)),
        }
    }

    /// Replaces a file atomically, with mode 0600.
    pub(super) fn write_private(&self, name: &str, line: &str) -> Result<()> {
        let path = self.path.join(name);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            writeln!(file, "{line}")?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write().map_err(failed(&path))
    }
}
