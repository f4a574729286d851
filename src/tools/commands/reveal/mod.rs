//! The denied files that one command is shown.

mod values;

use std::path::PathBuf;
use std::sync::Arc;

use crate::contract::{ErrorCode, Result, text};
use crate::sandbox::files::{Kind, Root, Stamp, View, explain, git};

/// Every value in a revealed file is searched for in the output.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 32;

/// Gives each file by the name that was asked for, and by its real one if that differs.
/// This blocks.
pub(super) fn locate(view: &View, asked: &[String]) -> Result<Vec<PathBuf>> {
    if asked.len() > MAX_FILES {
        return Err(
            ErrorCode::InvalidArguments.with(format!("reveal takes {MAX_FILES} files at most."))
        );
    }
    let mut paths = Vec::new();
    for asked in asked {
        paths.extend(locate_one(view, asked)?);
    }
    paths.sort();
    paths.dedup();
    Ok(paths)
}

fn locate_one(view: &View, asked: &str) -> Result<[PathBuf; 2]> {
    let root = &view.root;
    let refusal =
        |code: ErrorCode, why: &str| code.with(format!("reveal: {} {why}.", text::quoted(asked)));
    let named = view.named(asked)?;
    if root.is_private(&named) || git::is_in_dot_git(&named) {
        return Err(refusal(
            ErrorCode::AccessDenied,
            "is the daemon's or git's own, and is never shown",
        ));
    }
    let real = root.real_path_of(&named);
    let Some(real) = real.filter(|real| real.starts_with(view.base())) else {
        return Err(refusal(
            ErrorCode::AccessDenied,
            "leads outside the workspace. The operator can add its target to commands.read_paths",
        ));
    };
    if root.is_private(&real) || git::is_in_dot_git(&real) {
        return Err(refusal(
            ErrorCode::AccessDenied,
            "leads to the daemon's or git's own files",
        ));
    }
    if !root.denies(&named, false) && !root.denies(&real, false) {
        return Err(refusal(
            ErrorCode::InvalidArguments,
            "is not on the deny list, so commands see it already. Leave it out",
        ));
    }
    match root.kind(&real).map_err(|errno| explain(&asked, errno))? {
        Some(Kind::RegularFile) => {}
        Some(_) => {
            return Err(refusal(
                ErrorCode::InvalidArguments,
                "is not a file. Name each file",
            ));
        }
        None => {
            return Err(refusal(
                ErrorCode::NotFound,
                "does not exist. Its path starts from the working directory, and not from cwd",
            ));
        }
    }
    let open = root
        .open_file(&real)
        .map_err(|errno| explain(&asked, errno))?;
    if open.stamp.size() > MAX_FILE_BYTES {
        return Err(refusal(
            ErrorCode::TooLarge,
            "is over 1 MB, which is too much to mask",
        ));
    }
    // Masks know a link by the real path of its folder.
    let folder = named.parent().and_then(|folder| root.real_path_of(folder));
    let link = match folder.zip(named.file_name()) {
        Some((folder, name)) => folder.join(name),
        None => named.clone(),
    };
    Ok([link, real])
}

/// Follows the files while the command runs, since the person may edit one.
pub(super) struct RevealedFiles {
    root: Arc<Root>,
    files: Vec<RevealedFile>,
    /// The values that were read, and that `new_values` has not given yet.
    unreported: Vec<String>,
}

struct RevealedFile {
    path: PathBuf,
    /// From when the file was last read.
    stamp: Option<Stamp>,
}

impl RevealedFiles {
    /// With any paths, this blocks.
    pub(super) fn read(root: &Arc<Root>, paths: &[PathBuf]) -> Self {
        let unread = |path: &PathBuf| RevealedFile {
            path: path.clone(),
            stamp: None,
        };
        let mut revealed = Self {
            root: Arc::clone(root),
            files: paths.iter().map(unread).collect(),
            unreported: Vec::new(),
        };
        revealed.read_changed();
        revealed
    }

    /// The values that were not given before, if there are any.
    pub(super) fn new_values(&mut self) -> Option<Vec<String>> {
        self.read_changed();
        if self.unreported.is_empty() {
            return None;
        }
        Some(std::mem::take(&mut self.unreported))
    }

    fn read_changed(&mut self) {
        for file in &mut self.files {
            let real = self.root.real_path_of(&file.path);
            let Some(open) = real.and_then(|real| self.root.open_file(&real).ok()) else {
                continue;
            };
            let is_known = file
                .stamp
                .is_some_and(|known| known.is_untouched(&open.stamp));
            if is_known || open.stamp.size() > MAX_FILE_BYTES {
                continue;
            }
            file.stamp = Some(open.stamp);
            let bytes = open.read_all().unwrap_or_default();
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            self.unreported.extend(values::values_in(&text));
        }
    }
}
