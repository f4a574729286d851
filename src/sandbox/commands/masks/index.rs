//! What is known of each folder from one command to the next, so that only those that changed are
//! read again. Each folder's stamp is looked at every time, so a secret made a moment ago counts.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::tracked::TrackedCache;
use crate::sandbox::files::{Kind, Listed, Root, Stamp, git, is_half_written, is_marker};

/// A folder with a longer path is hidden whole.
const MAX_PATH_BYTES: usize = 8192;
/// A folder that changed this shortly before it was read may change again and keep its stamp.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The same, on a file system that keeps whole seconds.
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(3);

/// One tree for each folder to which a token is bound.
#[derive(Default)]
pub(in crate::sandbox::commands) struct Index {
    trees: Mutex<HashMap<PathBuf, Arc<Mutex<Folder>>>>,
    pub(super) tracked: TrackedCache,
}

#[derive(Default)]
struct Folder {
    /// `None` if it must be read again.
    stamp: Option<Stamp>,
    folders: Vec<(OsString, Folder)>,
    denied: Vec<Listed>,
    sockets: Vec<OsString>,
    /// The inode numbers of its other files, by which a secret's second name is found.
    inodes: Vec<u64>,
    has_marker: bool,
    has_head: bool,
}

/// Paths are from the workspace root.
#[derive(Default)]
pub(super) struct Survey {
    /// The tops of denied trees, but for `.git`.
    pub secrets: Vec<(PathBuf, Kind)>,
    /// What they link to in the workspace, and the other names of all those files.
    pub aliases: Vec<PathBuf>,
    /// What they link to outside it. These are absolute.
    pub outside: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    /// Folders that cannot be looked into. A command could open them up.
    pub closed: Vec<PathBuf>,
    pub dot_gits: Vec<(PathBuf, Kind)>,
    /// Git directories with other names.
    pub git_dirs: Vec<PathBuf>,
    secret_inodes: Vec<u64>,
}

/// What lies above a folder.
#[derive(Clone, Copy, Default)]
struct Context {
    is_denied: bool,
    is_skipped: bool,
}

impl Index {
    pub(super) fn survey(
        &self,
        root: &Root,
        base: &Path,
        cancel: &CancellationToken,
    ) -> Result<Survey, Errno> {
        let tree = Arc::clone(self.trees.lock().entry(base.to_owned()).or_default());
        let mut top = tree.lock();
        let mut survey = Survey::default();
        let mut pending = vec![(base.to_owned(), &mut *top, Context::default())];
        while let Some((path, folder, mut context)) = pending.pop() {
            if cancel.is_cancelled() {
                return Err(Errno::CANCELED);
            }
            if let Err(errno) = folder.refresh(root, &path, context.is_denied) {
                *folder = Folder::default();
                if path == base {
                    return Err(errno);
                }
                match errno {
                    Errno::NOENT | Errno::NOTDIR | Errno::LOOP => {}
                    Errno::ACCESS | Errno::NAMETOOLONG => survey.closed.push(path),
                    _ => return Err(errno),
                }
                continue;
            }
            if path != base && folder.has_marker && root.is_skipped(&path) {
                context.is_skipped = true;
            }
            if context.is_denied {
                survey.secret_inodes.extend(&folder.inodes);
            } else {
                survey.add(root, base, &path, folder, context);
            }
            for (name, inner) in &mut folder.folders {
                let is_denied =
                    context.is_denied || folder.denied.iter().any(|denied| denied.name == *name);
                let inner_context = Context {
                    is_denied,
                    ..context
                };
                pending.push((path.join(name), inner, inner_context));
            }
        }
        survey.follow_links(root, base, &top);
        survey.find_second_names(root, base, &top);
        Ok(survey)
    }
}

impl Folder {
    fn refresh(&mut self, root: &Root, path: &Path, is_denied: bool) -> Result<(), Errno> {
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(Errno::NAMETOOLONG);
        }
        let stamp = root.quick_stamp(path)?;
        if self.stamp.is_some_and(|known| known.is_untouched(&stamp)) {
            return Ok(());
        }
        let read_at = SystemTime::now();
        let listing = root.list(path)?;
        let mut known: HashMap<_, _> = std::mem::take(self).folders.into_iter().collect();
        for Listed { name, kind, inode } in listing {
            self.has_marker |= is_marker(&name);
            self.has_head |= name == "HEAD";
            let entry = path.join(&name);
            let is_folder = kind == Kind::Directory;
            if kind == Kind::RegularFile && is_half_written(&name) {
                continue;
            }
            if !is_denied && root.denies_entry(&entry, is_folder) {
                let name = name.clone();
                self.denied.push(Listed { name, kind, inode });
            } else if kind == Kind::RegularFile {
                self.inodes.push(inode);
            } else if kind == Kind::Socket {
                self.sockets.push(name.clone());
            }
            // A local clone shares its objects by hard links, and they are no secrets.
            if is_folder && !git::is_dot_git(&entry) && !root.is_private(&entry) {
                let inner = known.remove(&name).unwrap_or_default();
                self.folders.push((name, inner));
            }
        }
        self.inodes.shrink_to_fit();
        let tick = if stamp.has_fine_times() {
            CLOCK_TICK
        } else {
            COARSE_CLOCK_TICK
        };
        let is_settled = stamp.changed_at() + tick < read_at;
        self.stamp = is_settled.then_some(stamp);
        Ok(())
    }

    /// Calls `visit` for this folder and all below it.
    fn for_each(&self, path: &Path, mut visit: impl FnMut(&Path, &Folder)) {
        let mut pending = vec![(path.to_owned(), self)];
        while let Some((path, folder)) = pending.pop() {
            visit(&path, folder);
            for (name, inner) in &folder.folders {
                pending.push((path.join(name), inner));
            }
        }
    }

    fn inner(&self, below: &Path) -> Option<&Folder> {
        below.iter().try_fold(self, |folder, wanted| {
            let (_, inner) = folder.folders.iter().find(|(name, _)| name == wanted)?;
            Some(inner)
        })
    }
}

impl Survey {
    fn add(&mut self, root: &Root, base: &Path, path: &Path, folder: &Folder, context: Context) {
        if folder.has_head && root.is_git_dir(path) {
            self.git_dirs.push(path.to_owned());
        }
        self.sockets
            .extend(folder.sockets.iter().map(|name| path.join(name)));
        let is_skipped = || {
            let mut above = path.ancestors().take_while(|above| *above != base);
            context.is_skipped || above.any(|above| root.is_skipped_by_name(above))
        };
        for Listed { name, kind, inode } in &folder.denied {
            let entry = path.join(name);
            if git::is_dot_git(&entry) {
                self.dot_gits.push((entry, *kind));
                continue;
            }
            let is_key_of_package =
                *kind != Kind::Directory && root.denies_only_as_key(&entry) && is_skipped();
            if !is_key_of_package {
                self.secret_inodes.push(*inode);
                self.secrets.push((entry, *kind));
            }
        }
    }

    fn follow_links(&mut self, root: &Root, base: &Path, top: &Folder) {
        for (link, kind) in &self.secrets {
            if *kind != Kind::Symlink {
                continue;
            }
            let Ok(real) = root.absolute(link).canonicalize() else {
                continue;
            };
            let Ok(target) = real.strip_prefix(root.path()) else {
                self.outside.push(real);
                continue;
            };
            let Ok(below_base) = target.strip_prefix(base) else {
                continue;
            };
            // A link to a folder above it would hide the whole project.
            if link.starts_with(target) {
                continue;
            }
            match top.inner(below_base) {
                Some(folder) => folder.for_each(target, |_, folder| {
                    self.secret_inodes.extend(&folder.inodes)
                }),
                None => self.secret_inodes.extend(root.inode(target)),
            }
            self.aliases.push(target.to_owned());
        }
    }

    fn find_second_names(&mut self, root: &Root, base: &Path, top: &Folder) {
        if self.secret_inodes.is_empty() {
            return;
        }
        self.secret_inodes.sort_unstable();
        let is_secret = |inode: &u64| self.secret_inodes.binary_search(inode).is_ok();
        top.for_each(base, |path, folder| {
            if !folder.inodes.iter().any(is_secret) || root.denies(path, true) {
                return;
            }
            for Listed { name, inode, .. } in root.list(path).unwrap_or_default() {
                let entry = path.join(name);
                // A file on another file system can have the same number.
                let has_other_names = || {
                    root.inspect(&entry)
                        .is_ok_and(|found| found.has_other_names())
                };
                if is_secret(&inode) && has_other_names() {
                    self.aliases.push(entry);
                }
            }
        });
    }
}
