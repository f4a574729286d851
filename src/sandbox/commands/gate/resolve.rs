//! Following a caller's path as the kernel will: from its root, folder or file descriptor, through
//! links and `/proc/self/fd`. A sandbox has the workspace at the same path as the machine.

use std::ffi::{OsString, c_int};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use super::{Area, Caller, Target};
use crate::contract::Node;
use crate::sandbox::files::{Found, LastLink, MAX_LINKS};

/// The kernel adds it to the path of an open file whose name has been removed.
const DELETED: &[u8] = b" (deleted)";

pub(super) struct Resolver<'a> {
    caller: &'a Caller,
    area: &'a Area,
}

fn read_link(link: &Path) -> Result<PathBuf, Errno> {
    let target = rustix::fs::readlink(link, Vec::new())?;
    Ok(OsString::from_vec(target.into_bytes()).into())
}

/// Last first, without `/` and `.`.
fn names(path: &Path) -> impl Iterator<Item = OsString> {
    let is_name =
        |part: &Component<'_>| matches!(part, Component::Normal(_) | Component::ParentDir);
    let parts = path.components().rev().filter(is_name);
    parts.map(|part| part.as_os_str().to_owned())
}

impl<'a> Resolver<'a> {
    pub(super) fn new(caller: &'a Caller, area: &'a Area) -> Self {
        Self { caller, area }
    }

    /// An empty `path` stands for the file that `folder` has open.
    pub(super) fn resolve(
        &self,
        folder: c_int,
        path: &Path,
        last_link: LastLink,
    ) -> Result<Target, Errno> {
        let root = Path::new("/");
        if path.is_absolute() {
            return self.walk(root, root.to_owned(), path, last_link);
        }
        let link = self.link_to(folder);
        let start = read_link(&link)?;
        if path.as_os_str().is_empty()
            && let Some(nameless) = nameless_file(&link, &start)
        {
            return Ok(nameless);
        }
        self.walk(root, start, path, last_link)
    }

    /// With `folder` as the root.
    pub(super) fn resolve_in_root(
        &self,
        folder: c_int,
        path: &Path,
        last_link: LastLink,
    ) -> Result<Target, Errno> {
        let root = read_link(&self.link_to(folder))?;
        let path = path.strip_prefix("/").unwrap_or(path);
        self.walk(&root, root.clone(), path, last_link)
    }

    fn link_to(&self, fd: c_int) -> PathBuf {
        match fd {
            libc::AT_FDCWD => self.caller.proc("cwd"),
            fd => self.caller.proc(format_args!("fd/{fd}")),
        }
    }

    fn walk(
        &self,
        root: &Path,
        start: PathBuf,
        path: &Path,
        last_link: LastLink,
    ) -> Result<Target, Errno> {
        if let Some(target) = self.without_links(&start, path, last_link) {
            return Ok(target);
        }
        let mut real = start;
        let mut ahead: Vec<_> = names(path).collect();
        let mut links = 0;
        let mut links_inside = Vec::new();
        while let Some(name) = ahead.pop() {
            if name == ".." {
                if real != root {
                    real.pop();
                }
                continue;
            }
            real.push(name);
            if ahead.is_empty() && last_link == LastLink::Keep {
                break;
            }
            let link = self.as_daemon_sees(&real);
            let Ok(target) = read_link(&link) else {
                continue;
            };
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP);
            }
            if ahead.is_empty()
                && real.starts_with("/proc")
                && let Some(nameless) = nameless_file(&link, &target)
            {
                return Ok(nameless);
            }
            if let Some(inside) = self.inside(&real) {
                links_inside.push(inside.to_owned());
            }
            real.pop();
            if target.is_absolute() {
                real = root.to_owned();
            }
            ahead.extend(names(&target));
        }
        Ok(Target {
            links: links_inside,
            ..self.target_at(&real)?
        })
    }

    /// Nearly every path in the workspace is plain, and then one look tells all.
    fn without_links(&self, start: &Path, path: &Path, last_link: LastLink) -> Option<Target> {
        if path.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let absolute: PathBuf = start.join(path).components().collect();
        let inside = self.inside(&absolute)?;
        let found = self.area.root.inspect(inside).ok()?;
        if matches!(found.node, Node::Link(_)) && last_link == LastLink::Follow {
            return None;
        }
        Some(Target::new(Some(inside.to_owned()), found))
    }

    /// The path from the workspace root, if it lies where the command may write.
    fn inside<'p>(&self, real: &'p Path) -> Option<&'p Path> {
        let path = real.strip_prefix(self.area.root.path()).ok()?;
        let mut writable = self.area.writable.iter();
        let is_writable = writable.any(|folder| path.starts_with(folder));
        is_writable.then_some(path)
    }

    fn target_at(&self, real: &Path) -> Result<Target, Errno> {
        let Some(inside) = self.inside(real) else {
            let place = self.as_daemon_sees(real);
            let found = match Found::at(&place) {
                Err(Errno::ACCESS) => {
                    // A caller that cannot be looked into must give that error. Otherwise it would
                    // seem to write nowhere.
                    read_link(&self.caller.proc("root"))?;
                    return Err(Errno::NOENT);
                }
                found => found.unwrap_or(Found::ABSENT),
            };
            return Ok(Target {
                outside: found.node.is_folder().then_some(place),
                ..Target::new(None, found)
            });
        };
        match self.area.root.inspect(inside) {
            Ok(found) => Ok(Target::new(Some(inside.to_owned()), found)),
            // A closed folder or a name that is too long stops the caller too.
            Err(_) => Err(Errno::NOENT),
        }
    }

    fn as_daemon_sees(&self, real: &Path) -> PathBuf {
        let own = ["/proc/self", "/proc/thread-self"];
        if let Some(entry) = own.iter().find_map(|own| real.strip_prefix(own).ok()) {
            return self.caller.proc("").join(entry);
        }
        let from_root = real.strip_prefix("/").unwrap_or(real);
        self.caller.proc("root").join(from_root)
    }
}

/// What `link` in `/proc` has open, if `target` shows that it is a pipe or has lost that name.
fn nameless_file(link: &Path, target: &Path) -> Option<Target> {
    if target.is_absolute() && !target.as_os_str().as_bytes().ends_with(DELETED) {
        return None;
    }
    let open = rustix::fs::stat(link).ok()?;
    // A file can really have such a name.
    if rustix::fs::lstat(target).is_ok_and(|named| named.st_ino == open.st_ino) {
        return None;
    }
    let found = Found::of(open, || Err(Errno::INVAL)).ok()?;
    Some(Target {
        has_other_names: found.node.is_file() && open.st_nlink > 0,
        ..Target::new(None, found)
    })
}
