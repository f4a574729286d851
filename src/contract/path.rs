//! A path that the sandbox has checked.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

/// A place in the workspace that the caller may reach, with links resolved.
///
/// It displays as the caller would write it: relative to the working directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkspacePath {
    real: PathBuf,
    shown: String,
}

impl WorkspacePath {
    /// For the sandbox, once it has checked `real`. Both paths are relative to the workspace root.
    pub(crate) fn checked(real: PathBuf, working_directory: &Path) -> Self {
        let shown = Self::show(&real, working_directory);
        Self { real, shown }
    }

    /// Relative to the workspace root, with no link, `.` or `..` in it. Empty for the root.
    pub(crate) fn real(&self) -> &Path {
        &self.real
    }

    /// Spells `real` relative to `from`.
    pub(crate) fn show(real: &Path, from: &Path) -> String {
        let shared = real
            .components()
            .zip(from.components())
            .take_while(|(a, b)| a == b)
            .count();
        let mut shown: PathBuf = from.components().skip(shared).map(|_| "..").collect();
        shown.extend(real.components().skip(shared));
        if shown.as_os_str().is_empty() {
            ".".to_owned()
        } else {
            shown.to_string_lossy().into_owned()
        }
    }

    /// Empty for the root.
    pub(crate) fn file_name(&self) -> Cow<'_, str> {
        self.real.file_name().unwrap_or_default().to_string_lossy()
    }

    /// For use inside a message.
    pub(crate) fn quoted(&self) -> String {
        super::text::quoted(&self.shown)
    }

    /// As the operator knows it: relative to the workspace root.
    pub(crate) fn in_workspace(&self) -> String {
        Self::show(&self.real, Path::new(""))
    }
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl Serialize for WorkspacePath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.shown)
    }
}
