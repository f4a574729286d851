//! The folders that the daemon keeps for commands: lasting homes, temporary folders, and a stand-in for `/etc`.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, mknodat};

use super::host_mounts::etc_entries;
use crate::config::Settings;
use crate::contract::random_id;
use crate::sandbox::files::{Kind, Root};
use crate::sandbox::host;
use crate::sandbox::system::{for_each_below, size_of_tree};

/// A folder that is removed when dropped, whatever modes a command has left in it.
pub(super) struct Temporary(PathBuf);

impl Temporary {
    pub(super) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove_tree(&self.0);
    }
}

/// When each source of the stand-in last changed.
type Sources = Vec<(PathBuf, Option<SystemTime>)>;

pub(super) struct Scratch {
    homes: PathBuf,
    temporary: PathBuf,
    /// Homes that were used since they were last measured. A running command holds a clone.
    used_homes: Mutex<HashMap<String, Arc<PathBuf>>>,
    etc: Mutex<Option<(Sources, Arc<Temporary>)>>,
    git_config: OnceLock<String>,
    git_excludes: String,
}

impl Scratch {
    pub(super) fn open(folder: &Path, settings: &Settings) -> io::Result<Self> {
        let (homes, temporary) = (folder.join("homes"), folder.join("tmp"));
        remove_tree(&temporary);
        for folder in [&homes, &temporary] {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
        }
        // Git fails on a masked file that it is asked to add, so it is told to pass over them.
        let git_excludes = Root::deny_patterns(settings)
            .map(|pattern| pattern + "\n")
            .collect();
        Ok(Self {
            homes,
            temporary,
            used_homes: Mutex::default(),
            etc: Mutex::default(),
            git_config: OnceLock::new(),
            git_excludes,
        })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.temporary
    }

    pub(super) fn temporary(&self) -> io::Result<Temporary> {
        let path = self.temporary.join(random_id("t"));
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .map(|()| Temporary(path))
    }

    pub(super) fn home(&self, name: &str) -> io::Result<Arc<PathBuf>> {
        let home = Arc::clone(
            self.used_homes
                .lock()
                .entry(name.to_owned())
                .or_insert_with(|| self.homes.join(name).into()),
        );
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&*home)
            .map(|()| home)
    }

    pub(super) fn tidy_homes(&self, live: &[String], max_bytes: u64) {
        let is_idle = |home: &Arc<PathBuf>| Arc::strong_count(home) == 1;
        for entry in self.homes.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let was_used = {
                let mut used = self.used_homes.lock();
                if used.get(&name).is_some_and(|home| !is_idle(home)) {
                    continue;
                }
                used.remove(&name).is_some()
            };
            if live.contains(&name) && !(was_used && size_of_tree(&entry.path()) > max_bytes) {
                continue;
            }
            // It is moved away under the lock, so a command that starts now gets a fresh one.
            let Ok(bin) = self.temporary() else { continue };
            let used = self.used_homes.lock();
            if !used.contains_key(&name)
                && fs::rename(entry.path(), bin.path().join("home")).is_ok()
            {
                tracing::info!(
                    home = name,
                    "removed a home that was over commands.max_home_mb or had no token"
                );
            }
        }
    }

    /// A copy of the harmless parts of `/etc`, since one mount starts much faster than dozens. It is made
    /// again when one of them changes, and a running command keeps the one that it has.
    pub(super) fn etc(&self, root: &Root) -> io::Result<Arc<Temporary>> {
        let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let mut current = self.etc.lock();
        if let Some((sources, etc)) = &*current
            && sources.iter().all(|(path, time)| changed(path) == *time)
        {
            return Ok(Arc::clone(etc));
        }
        let (etc, entries) = (self.temporary()?, etc_entries());
        let sources = entries
            .iter()
            .map(|path| (path.clone(), changed(path)))
            .collect();
        for source in &entries {
            let copy = etc
                .path()
                .join(source.strip_prefix("/etc").unwrap_or(source));
            fs::create_dir_all(copy.parent().unwrap_or(etc.path()))?;
            copy_public(source, &source.metadata()?, &copy)?;
        }
        add_masks(etc.path())?;
        fs::write(
            etc.path().join("gitconfig"),
            self.git_config.get_or_init(|| git_config(root)),
        )?;
        let private = root.private_paths().map(|path| format!("/{path}\n"));
        fs::write(
            etc.path().join("gitignore"),
            self.git_excludes.clone() + &private.collect::<String>(),
        )?;
        Ok(Arc::clone(&current.insert((sources, etc.into())).1))
    }
}

/// These three are in the stand-in for `/etc`. This one is a place to mount things out of sight.
pub(super) const EMPTY_FOLDER: &str = "empty";
/// It is mounted over denied folders. Names in it are refused and not missing, or git would commit their deletion.
pub(super) const CLOSED_FOLDER: &str = "closed";

/// It is mounted over denied files. It fails to open, and programs that look first see no file.
/// `/dev/null` would do that too, but a watcher of it wakes at every write on the machine.
pub(super) const CLOSED_FILE: &str = "closed-file";

pub(super) fn add_masks(etc: &Path) -> io::Result<()> {
    fs::create_dir(etc.join(EMPTY_FOLDER))?;
    DirBuilder::new()
        .mode(0o444)
        .create(etc.join(CLOSED_FOLDER))?;
    let make = |kind| {
        mknodat(
            CWD,
            etc.join(CLOSED_FILE),
            kind,
            Mode::from_raw_mode(0o444),
            0,
        )
    };
    // Anyone may make device 0, which gives "permission denied". Only overlayfs refuses it.
    Ok(make(Kind::CharacterDevice).or_else(|_| make(Kind::Socket))?)
}

/// Copies only what every user of the machine may read.
fn copy_public(source: &Path, metadata: &fs::Metadata, copy: &Path) -> io::Result<()> {
    if metadata.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(source)?, copy)
    } else if metadata.mode() & 0o004 == 0 {
        Ok(())
    } else if metadata.is_dir() {
        fs::create_dir(copy)?;
        source.read_dir()?.flatten().try_for_each(|entry| {
            copy_public(
                &entry.path(),
                &entry.metadata()?,
                &copy.join(entry.file_name()),
            )
        })
    } else if metadata.is_file() {
        fs::copy(source, copy).map(drop)
    } else {
        Ok(())
    }
}

/// Of the operator's own git settings only the name and address are taken, since the rest can hold credentials.
fn git_config(root: &Root) -> String {
    let setting = |key: &str| {
        let mut git = host::command(root.path(), "git", &["config", "--get", key]).ok()?;
        let value = String::from_utf8(
            git.as_std_mut()
                .stdout(std::process::Stdio::piped())
                .output()
                .ok()?
                .stdout,
        )
        .ok()?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    };
    let login = std::env::var("USER").unwrap_or_else(|_| "toolbooth".to_owned());
    let values = [
        setting("user.name").unwrap_or(login.clone()),
        setting("user.email").unwrap_or(format!("{login}@localhost")),
    ];
    let [name, email] = values.map(|value| {
        value
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', " ")
    });
    // Work that git leaves to the background would be killed halfway when the command ends.
    format!(
        "[user]\nname = \"{name}\"\nemail = \"{email}\"\n[safe]\ndirectory = *\n[gc]\nautoDetach = false\n[maintenance]\nautoDetach = false\n"
    )
}

fn remove_tree(top: &Path) {
    if fs::remove_dir_all(top).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        // Go's module cache, for one, is made read-only.
        for_each_below(top, |path, metadata| {
            drop(
                metadata
                    .is_dir()
                    .then(|| fs::set_permissions(path, Permissions::from_mode(0o700))),
            )
        });
        drop(fs::remove_dir_all(top));
    }
}
