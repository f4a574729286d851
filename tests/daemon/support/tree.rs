//! What a folder holds.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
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

/// The daemon may be at work in the folder, so a file that goes meanwhile is left out.
pub fn size_of_folder(folder: &Path) -> u64 {
    let mut size = 0;
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        size += match path.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => size_of_folder(&path),
            Ok(metadata) => metadata.len(),
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            Err(error) => panic!("{}: {error}", path.display()),
        };
    }
    size
}

pub fn names_below(folder: &Path) -> Vec<String> {
    let paths = snapshot(folder).into_keys();
    paths.map(|path| path.display().to_string()).collect()
}
