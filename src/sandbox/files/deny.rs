//! Which paths no agent may reach.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use unicode_normalization::UnicodeNormalization;

use super::temporary::TEMPORARY_PREFIX;

const BUILT_IN: &[&str] = &[
    ".env",
    ".env.*",
    "!.env.example",
    "!.env.sample",
    "!.env.template",
    "!.env.*.example",
    "!.env.*.sample",
    "!.env.*.template",
    ".git",
    ".git-credentials",
    ".ssh",
    ".aws",
    ".gnupg",
    ".netrc",
];

/// Packages carry such files for their tests, and as lists of public certificates.
const KEYS: &[&str] = &[
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ecdsa_sk",
    "id_ed25519",
    "id_ed25519_sk",
    "*.key",
    "*.p12",
    "*.pem",
    "*.pfx",
    "*.ppk",
    // The public certificates that every Python environment carries, and needs for HTTPS.
    "!cacert.pem",
];

/// One spelling for all the names that a file system may treat as the same.
pub(super) fn folded(path: &Path) -> Cow<'_, str> {
    let text = path.to_string_lossy();
    if !text.is_ascii() {
        text.nfc()
            .flat_map(char::to_lowercase)
            .collect::<String>()
            .into()
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text
    }
}

/// Whether `path` is `folder` or lies below it. Both are folded, and the root is empty.
pub(super) fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty()
        || path
            .strip_prefix(folder)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The built-in patterns, and then the operator's.
pub(super) fn all_patterns(patterns: &[String]) -> impl Iterator<Item = String> {
    BUILT_IN
        .iter()
        .chain(KEYS)
        .copied()
        .chain(patterns.iter().map(String::as_str))
        .map(anchored)
}

/// In gitignore syntax `./x` matches nothing, which would leave `x` out without a word.
pub(super) fn anchored(pattern: &str) -> String {
    if let Some(below_root) = pattern.strip_prefix("./") {
        format!("/{below_root}")
    } else if let Some(below_root) = pattern.strip_prefix("!./") {
        format!("!/{below_root}")
    } else {
        pattern.to_owned()
    }
}

fn matcher(patterns: impl Iterator<Item = String>) -> Result<Gitignore, ignore::Error> {
    let mut builder = GitignoreBuilder::new(".");
    builder.allow_unclosed_class(false);
    for pattern in patterns {
        builder.add_line(None, &folded(Path::new(&pattern)))?;
    }
    builder.add_line(None, &format!("{TEMPORARY_PREFIX}*"))?;
    builder.build()
}

#[derive(Debug)]
pub(super) struct DenyList {
    patterns: Gitignore,
    /// The same without [`KEYS`].
    patterns_but_keys: Gitignore,
    /// The daemon's own files inside the workspace, folded. No pattern lifts these.
    pub private: Vec<String>,
}

impl DenyList {
    pub(super) fn new(patterns: &[String], private: &[PathBuf]) -> Result<Self, ignore::Error> {
        let but_keys = BUILT_IN
            .iter()
            .copied()
            .chain(patterns.iter().map(String::as_str));
        Ok(Self {
            patterns: matcher(all_patterns(patterns))?,
            patterns_but_keys: matcher(but_keys.map(anchored))?,
            private: private
                .iter()
                .map(|path| folded(path).into_owned())
                .collect(),
        })
    }

    /// For an entry of a folder that is itself allowed.
    pub(super) fn denies_entry(&self, path: &Path, is_folder: bool) -> bool {
        self.denies_folded(&folded(path), is_folder)
    }

    /// As in git, nothing below a denied folder can be lifted.
    pub(super) fn denies(&self, path: &Path, is_folder: bool) -> bool {
        let path = folded(path);
        let mut folders_above = path.match_indices('/').map(|(end, _)| &path[..end]);
        if folders_above.any(|folder| self.denies_folded(folder, true)) {
            return true;
        }
        !path.is_empty() && self.denies_folded(&path, is_folder)
    }

    fn denies_folded(&self, path: &str, is_folder: bool) -> bool {
        self.private.iter().any(|private| is_within(path, private))
            || self.patterns.matched(path, is_folder).is_ignore()
    }

    /// For a denied file: whether only a built-in pattern for keys and certificates denies it.
    pub(super) fn denies_only_as_key(&self, path: &Path) -> bool {
        !self.is_private(path)
            && !self
                .patterns_but_keys
                .matched(&*folded(path), false)
                .is_ignore()
    }

    pub(super) fn is_private(&self, path: &Path) -> bool {
        let path = folded(path);
        self.private.iter().any(|private| is_within(&path, private))
    }

    /// Whether one of the daemon's files lies, or would lie, at or below `path`.
    pub(super) fn leads_to_private(&self, path: &Path) -> bool {
        let path = folded(path);
        self.private.iter().any(|private| is_within(private, &path))
    }
}
