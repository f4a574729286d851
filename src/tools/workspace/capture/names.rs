//! Finding the other names of a file, since a write through one hard link changes them all.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use crate::contract::Step;
use crate::sandbox::files::{Entry, Findings, Found, Kind, Root, Stamp, Walk};

#[derive(Default)]
pub(super) struct HardLinks {
    /// By inode number. A name may be out of date.
    names: HashMap<u64, Vec<PathBuf>>,
    /// The workspace was searched, and no folder has come in since.
    is_complete: bool,
}

impl HardLinks {
    pub(super) fn add(&mut self, inode: u64, name: &Path) {
        let names = self.names.entry(inode).or_default();
        if !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    }

    pub(super) fn follow_move(&mut self, from: &Path, to: &Path) {
        for name in self.names.values_mut().flatten() {
            if let Some(moved) = Step::moved_path(name, from, to) {
                *name = moved;
            }
        }
    }

    pub(super) fn note_new_tree(&mut self) {
        self.is_complete = false;
    }

    /// The names that the file has below `base`.
    pub(super) fn find(&mut self, root: &Root, base: &Path, file: &Stamp) -> Vec<(PathBuf, Found)> {
        let known = self.checked(root, file);
        if self.is_complete || known.len() as u64 >= file.hard_links() {
            return known;
        }
        let visit = |entry: &Entry<'_>, findings: &mut Findings<(u64, PathBuf)>| {
            if entry.kind == Kind::RegularFile
                && let Some(stamp) = entry.stamp()
                && (stamp.hard_links() > 1 || stamp.inode().number == file.inode().number)
            {
                findings.push(0, (stamp.inode().number, entry.path.to_owned()), 0);
            }
        };
        let never = CancellationToken::new();
        if let Ok(walked) = Walk::everything(root, base, &never).run(|| visit) {
            for (inode, name) in walked.items {
                self.add(inode, &name);
            }
        }
        self.is_complete = true;
        self.checked(root, file)
    }

    fn checked(&self, root: &Root, file: &Stamp) -> Vec<(PathBuf, Found)> {
        let names = self.names.get(&file.inode().number).into_iter().flatten();
        let inspected = names.filter_map(|name| Some((name.clone(), root.inspect(name).ok()?)));
        inspected
            .filter(|(_, found)| found.stamp.is_some_and(|stamp| stamp.is_same_file(file)))
            .collect()
    }
}
