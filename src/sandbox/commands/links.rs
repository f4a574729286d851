//! Following a path's links one by one, where it matters which way the path takes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::sandbox::files::MAX_LINKS;

pub(super) struct Resolved {
    pub real: PathBuf,
    /// Each link on the way, in its real folder.
    pub links: Vec<PathBuf>,
}

impl Resolved {
    /// For an absolute path. Nothing needs to be at its end.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let mut real = PathBuf::new();
        let mut links = Vec::new();
        let mut pending: Vec<OsString> = path.iter().rev().map(Into::into).collect();
        while let Some(name) = pending.pop() {
            if name == ".." {
                real.pop();
            } else if name != "." {
                real.push(name);
            }
            if let Ok(target) = real.read_link() {
                links.push(real.clone());
                real.pop();
                pending.extend(target.iter().rev().map(Into::into));
            }
            if links.len() > MAX_LINKS {
                return None;
            }
        }
        Some(Self { real, links })
    }

    /// Whether whoever can write in `folder` decides where the path leads, or what is there.
    pub(super) fn passes(&self, folder: &Path) -> bool {
        self.real.starts_with(folder) || self.links.iter().any(|link| link.starts_with(folder))
    }
}
