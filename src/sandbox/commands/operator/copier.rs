//! Reading the operator's files with care, and writing the copies that commands get.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use regex::Regex;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

use crate::sandbox::commands::host_mounts::HostMounts;
use crate::sandbox::commands::links::Resolved;
use crate::sandbox::credentials;
use crate::sandbox::files::Root;

/// In the stand-in for `/etc`.
const FOLDER: &str = "toolbooth-settings";
/// A larger file is not copied. The largest are bundles of certificates, at 200 KB.
const MAX_BYTES: u64 = 16 << 20;
/// The stand-in has these already.
const SYSTEM_CERTIFICATES: [&str; 3] =
    ["/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust"];

static CERTIFICATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]*-----END (?:TRUSTED )?CERTIFICATE-----",
    )
    .expect("the pattern is valid")
});
static COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s:<!--.*?-->)|(?m:^\s*#.*$)").expect("the pattern is valid"));

/// The files that the copies came from, or would have, each with its time and size.
#[derive(Default)]
pub(in crate::sandbox::commands) struct Sources(HashMap<PathBuf, Option<(SystemTime, u64)>>);

fn version_of(path: &Path) -> Option<(SystemTime, u64)> {
    let file = path.metadata().ok()?;
    Some((file.modified().ok()?, file.len()))
}

impl Sources {
    pub(crate) fn add(&mut self, path: &Path) {
        self.0
            .entry(path.to_owned())
            .or_insert_with(|| version_of(path));
    }

    pub(crate) fn are_unchanged(&self) -> bool {
        self.0
            .iter()
            .all(|(path, known)| version_of(path) == *known)
    }
}

pub(super) struct Original {
    pub path: PathBuf,
    pub text: String,
    /// An agent may have written it, so it cannot have a file outside the workspace copied.
    is_in_workspace: bool,
}

pub(in crate::sandbox::commands) struct Copier<'a> {
    pub(super) root: &'a Root,
    pub(super) host_mounts: &'a HostMounts,
    folder: PathBuf,
    /// Where commands find that folder.
    seen_at: PathBuf,
    pub sources: Sources,
    count: usize,
}

pub(super) fn without_comments(text: &str) -> String {
    COMMENT.replace_all(text, "").into_owned()
}

impl<'a> Copier<'a> {
    pub(crate) fn new(
        root: &'a Root,
        host_mounts: &'a HostMounts,
        etc: &Path,
        seen_at: &Path,
    ) -> io::Result<Self> {
        let folder = etc.join(FOLDER);
        fs::create_dir(&folder)?;
        Ok(Self {
            root,
            host_mounts,
            folder,
            seen_at: seen_at.join(FOLDER),
            sources: Sources::default(),
            count: 0,
        })
    }

    pub(super) fn in_home(&self, path: impl AsRef<Path>) -> PathBuf {
        self.host_mounts.home.join(path)
    }

    /// The path in this variable, or else the usual one from the home.
    pub(super) fn named_by(&self, variable: &str, usual: &str) -> PathBuf {
        let named = std::env::var_os(variable).filter(|value| !value.is_empty());
        self.in_home(named.unwrap_or_else(|| usual.into()))
    }

    /// A path as a setting has it, with `~/` for the operator's home.
    pub(super) fn expand(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/")
            .map_or_else(|| path.into(), |rest| self.in_home(rest))
    }

    /// `named_in` is the file that says to read this one.
    pub(super) fn read(&mut self, path: &Path, named_in: Option<&Original>) -> Option<Original> {
        if !path.is_absolute() {
            return None;
        }
        self.sources.add(path);
        let way = Resolved::of(path)?;
        let is_in_workspace =
            way.passes(self.root.path()) || named_in.is_some_and(|file| file.is_in_workspace);
        let is_allowed = match way.real.strip_prefix(self.root.path()) {
            Ok(inside) => !self.root.denies(inside, false),
            Err(_) => !is_in_workspace,
        };
        if !is_allowed {
            return None;
        }
        let text = read_text(&way.real)?;
        Some(Original {
            path: path.to_owned(),
            text,
            is_in_workspace,
        })
    }

    /// Whether the file is there, and shows no sign of a credential.
    pub(crate) fn is_public(&mut self, path: &Path) -> bool {
        let Some(file) = self.read(path, None) else {
            return false;
        };
        // Maven's own settings show passwords in their comments, as examples.
        let is_xml = path.extension().is_some_and(|ending| ending == "xml");
        let text = if is_xml {
            without_comments(&file.text)
        } else {
            file.text
        };
        if credentials::are_in(&text) {
            return false;
        }
        text.split(['"', '\'', '<', '>', '\n'])
            .filter(|part| part.contains("://"))
            .all(|address| credentials::removed_from(address).as_deref() == Some(address))
    }

    /// Gives the path at which commands find it.
    pub(super) fn write(&mut self, name: impl AsRef<Path>, text: &str) -> io::Result<PathBuf> {
        let path = self.folder.join(&name);
        fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
        fs::write(path, text)?;
        Ok(self.seen_at.join(name))
    }

    pub(super) fn unique_name(&mut self, kind: &str) -> String {
        self.count += 1;
        format!("{kind}-{}", self.count)
    }

    pub(super) fn seen_at(&self) -> &Path {
        &self.seen_at
    }

    /// Where commands find the certificates of this file or folder. A private key beside them stays
    /// out.
    pub(super) fn certificates(&mut self, path: &Path) -> io::Result<Option<PathBuf>> {
        if !path.is_absolute() {
            return Ok(None);
        }
        let real = path.canonicalize().unwrap_or_default();
        let is_shown = |path: &Path| {
            self.host_mounts.shows(path)
                || SYSTEM_CERTIFICATES
                    .iter()
                    .any(|system| path.starts_with(system))
        };
        if is_shown(path) && is_shown(&real) {
            return Ok(Some(path.to_owned()));
        }
        self.sources.add(path);
        let name = PathBuf::from(self.unique_name("certificates"));
        let Ok(entries) = path.read_dir() else {
            return self.copy_certificates(path, &name);
        };
        for entry in entries.flatten() {
            self.copy_certificates(&entry.path(), &name.join(entry.file_name()))?;
        }
        Ok(Some(self.seen_at.join(name)))
    }

    fn copy_certificates(&mut self, path: &Path, name: &Path) -> io::Result<Option<PathBuf>> {
        let Some(text) = path.canonicalize().ok().and_then(|real| read_text(&real)) else {
            return Ok(None);
        };
        let found = CERTIFICATE.find_iter(&text);
        let certificates: String = found.flat_map(|block| [block.as_str(), "\n"]).collect();
        self.write(name, &certificates).map(Some)
    }
}

/// `None` also if a link has taken the place of any part of the path.
fn read_text(real: &Path) -> Option<String> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::openat2(CWD, real, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    let file = File::from(file.ok()?);
    let found = file.metadata().ok()?;
    if !found.is_file() || found.len() > MAX_BYTES {
        return None;
    }
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
