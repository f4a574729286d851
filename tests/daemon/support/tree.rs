//! What a folder holds.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Every name below a folder, with its mode and its bytes or target.
pub type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub fn snapshot(top: &Path) -> Tree {
    let mut tree = Tree::new();
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let metadata = path.symlink_metadata().unwrap();
            let mut content = Vec::new();
            if metadata.is_dir() {
                folders.push(path.clone());
            } else if metadata.is_file() {
                content = fs::read(&path).unwrap();
            } else if let Ok(target) = fs::read_link(&path) {
                content = target.as_os_str().as_bytes().to_vec();
            }
            tree.insert(
                path.strip_prefix(top).unwrap().to_owned(),
                (metadata.mode(), content),
            );
        }
    }
    tree
}

pub fn size_of_folder(folder: &Path) -> usize {
    snapshot(folder)
        .values()
        .map(|(_, content)| content.len())
        .sum()
}

pub fn names_below(folder: &Path) -> Vec<String> {
    let paths = snapshot(folder).into_keys();
    paths.map(|path| path.display().to_string()).collect()
}
