//! Which of a command's changes are kept: all but those in skipped folders, and git's new objects.

use std::path::{Path, PathBuf};

use super::ledger::Event;
use super::recorder::Recorder;
use crate::sandbox::files::is_marker;
use crate::tools::workspace::markers::disown_marker;

impl Recorder {
    pub(super) fn skipped_folder<'a>(
        &mut self,
        path: &'a Path,
        is_folder: bool,
    ) -> Option<&'a Path> {
        let folder = if is_folder { path } else { path.parent()? };
        self.skipped.find(&self.root, &self.base, folder)
    }

    /// Whether a change at `path` is kept.
    /// If it lies in a skipped folder, that is named as touched.
    pub(super) fn covers(&mut self, path: &Path, is_folder: bool, exists: bool) -> bool {
        if let Some(folder) = self.skipped_folder(path, is_folder) {
            self.note_skipped(folder);
            return false;
        }
        !self.is_new_git_object(path, exists)
    }

    /// An object is named by its contents, so a later commit may need the very same file.
    fn is_new_git_object(&self, path: &Path, exists: bool) -> bool {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let is_temporary = name.starts_with(b"tmp_") || name.starts_with(b".tmp-");
        let is_loose = name.iter().all(u8::is_ascii_hexdigit);
        let is_pack = name.starts_with(b"pack-") && !name.ends_with(b".keep");
        let is_new_object = !exists && (is_loose || is_pack);
        if !is_temporary && !is_new_object {
            return false;
        }
        let objects = self
            .root
            .git_dir_of_object(path)
            .map(|git_dir| git_dir.join("objects"));
        objects.is_some_and(|objects| !self.ledger.is_new(&objects))
    }

    /// If the new file at `path` is a marker, decides whether it counts.
    pub(super) fn judge_marker(&mut self, path: &Path) {
        if !path.file_name().is_some_and(is_marker) {
            return;
        }
        let Some(folder) = path.parent() else {
            return;
        };
        if self.skipped_folder(path, false).is_some() {
            return;
        }
        // An undo would bring those files back, into a folder where nothing is kept any more.
        let has_emptied = self
            .ledger
            .entries
            .below(folder)
            .any(|(_, entry)| entry.before.node.is_file());
        let may_count = folder != self.base && !has_emptied && self.root.may_be_marked(folder);
        if may_count && self.holds_only_new(folder) {
            self.apply(Event::Forgot(folder.to_owned()));
            self.skipped.mark(folder);
            self.newly_marked.insert(folder.to_owned());
        } else {
            disown_marker(&self.root, &self.journal, path);
        }
    }

    fn holds_only_new(&self, top: &Path) -> bool {
        let mut folders = vec![PathBuf::from(top)];
        while let Some(folder) = folders.pop() {
            for name in self.root.names_in(&folder).unwrap_or_default() {
                let path = folder.join(name);
                if self.ledger.is_new(&path) {
                    folders.push(path);
                } else if !self.root.is_skipped_by_name(&path) {
                    return false;
                }
            }
        }
        true
    }
}
