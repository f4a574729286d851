//! The folders that the daemon keeps for commands: a home for each token, and temporary folders.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::etc::Etc;
use super::temporary::{Temporary, make_private, remove_tree};
use crate::contract::Token;
use crate::sandbox::system::size_of_tree;

pub(super) struct Home {
    pub path: PathBuf,
    /// The stand-in whose settings were last put in it.
    settings_of: Mutex<Weak<Etc>>,
}

/// The folders that one command uses. None is removed while this is held.
pub(super) struct CommandFolders {
    pub etc: Arc<Etc>,
    pub home: Option<Arc<Home>>,
    pub of_conversation: Option<Arc<Temporary>>,
    /// Serves in place of either of the last two, in a tier that has no folders in memory.
    pub throwaway: Option<Temporary>,
}

impl CommandFolders {
    pub(super) fn home(&self) -> Option<&Path> {
        match &self.home {
            Some(home) => Some(&home.path),
            None => self.throwaway.as_ref().map(Temporary::path),
        }
    }

    pub(super) fn temporary(&self) -> Option<&Path> {
        match &self.of_conversation {
            Some(folder) => Some(folder.path()),
            None => self.throwaway.as_ref().map(Temporary::path),
        }
    }

    /// Only a command with a lasting home may write in the conversation's folder.
    pub(super) fn is_temporary_read_only(&self) -> bool {
        self.of_conversation.is_some() && self.home.is_none()
    }
}

pub(super) struct Scratch {
    homes: PathBuf,
    temporary: PathBuf,
    /// Homes that were used since they were last measured. A running command holds a clone.
    used_homes: Mutex<HashMap<String, Arc<Home>>>,
}

impl Scratch {
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        let scratch = Self {
            homes: folder.join("homes"),
            temporary: folder.join("tmp"),
            used_homes: Mutex::default(),
        };
        remove_tree(&scratch.temporary);
        make_private(&scratch.homes)?;
        make_private(&scratch.temporary)?;
        Ok(scratch)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.temporary
    }

    pub(super) fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.homes) || path.starts_with(&self.temporary)
    }

    pub(super) fn temporary(&self) -> io::Result<Temporary> {
        Temporary::new_in(&self.temporary)
    }

    /// With the operator's settings in it.
    pub(super) fn home(&self, name: &str, etc: &Arc<Etc>) -> io::Result<Arc<Home>> {
        let new = || {
            Arc::new(Home {
                path: self.homes.join(name),
                settings_of: Mutex::default(),
            })
        };
        let mut used = self.used_homes.lock();
        let home = Arc::clone(used.entry(name.to_owned()).or_insert_with(new));
        drop(used);
        make_private(&home.path)?;
        let mut settings_of = home.settings_of.lock();
        if !settings_of.ptr_eq(&Arc::downgrade(etc)) {
            etc.operator.put_in_home(&home.path);
            *settings_of = Arc::downgrade(etc);
        }
        drop(settings_of);
        Ok(home)
    }

    pub(super) fn tidy_homes(&self, live: &[String], max_bytes: u64) {
        let is_idle = |home: &Arc<Home>| Arc::strong_count(home) == 1;
        for entry in self.homes.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let was_used = {
                let mut used = self.used_homes.lock();
                if used.get(&name).is_some_and(|home| !is_idle(home)) {
                    continue;
                }
                used.remove(&name).is_some()
            };
            let is_too_large = || was_used && size_of_tree(&entry.path()) > max_bytes;
            if Token::is_among(&name, live) && !is_too_large() {
                continue;
            }
            // The home is moved away under the lock, so a command that starts now gets a fresh one.
            let Ok(bin) = self.temporary() else { continue };
            let used = self.used_homes.lock();
            if used.contains_key(&name) {
                continue;
            }
            if fs::rename(entry.path(), bin.path().join("home")).is_ok() {
                tracing::info!(
                    home = name,
                    "removed a home that was over commands.max_home_mb or had no token"
                );
            }
        }
    }
}
