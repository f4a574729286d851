//! What a command sees of the machine, all of it read-only: the system's programs, and the
//! operator's toolchains.

use std::path::{Path, PathBuf};

use super::linked_programs::{LinkedPrograms, toolchain_of};
use super::links::Resolved;
use crate::config::{Settings, SettingsError};
use crate::sandbox::files::{Root, real_path};
use crate::sandbox::{credentials, host};

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/opt",
    "/nix/store",
    "/home/linuxbrew/.linuxbrew",
];

/// Below the home folder. `.cargo` and the like are left out, since their tops hold credentials.
const TOOLCHAINS: &[&str] = &[
    ".asdf",
    ".local/pipx",
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".nodenv",
    ".nvm/versions",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman/candidates",
    ".volta",
];

/// Variables that say where a toolchain is, and its usual place below the home folder.
pub(super) const TOOLCHAIN_VARIABLES: &[(&str, Option<&str>)] = &[
    ("ASDF_DATA_DIR", Some(".asdf")),
    ("GOROOT", None),
    ("JAVA_HOME", None),
    ("MISE_DATA_DIR", Some(".local/share/mise")),
    ("NODENV_ROOT", Some(".nodenv")),
    ("PYENV_ROOT", Some(".pyenv")),
    ("RBENV_ROOT", Some(".rbenv")),
    ("RUSTUP_HOME", Some(".rustup")),
    ("VOLTA_HOME", Some(".volta")),
];

/// The sandbox has its own of each. So of these, what is in them is shown.
const REPLACED: [&str; 4] = ["/", "/etc", "/run", "/tmp"];

/// At the top of a toolchain, these are hidden if they hold a credential.
const TOOLCHAIN_SETTINGS: [&str; 4] = [".condarc", ".env", "etc/npmrc", "pip.conf"];

pub(super) struct HostMounts {
    /// No one of them lies in another.
    pub shown: Vec<PathBuf>,
    /// Other names for what is shown, with their targets.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// The daemon's own files, and toolchains' credentials, with links resolved.
    pub private: Vec<PathBuf>,
    /// The folders of `PATH`.
    pub path: Vec<PathBuf>,
    /// The operator's, with links resolved.
    pub home: PathBuf,
    /// Where the operator's `pip install --user` puts packages, from the home.
    pub python_sites: Vec<PathBuf>,
}

pub(super) fn toolchain_folder(variable: &str, usual: Option<&str>) -> Option<PathBuf> {
    let folder = std::env::var_os(variable)
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(usual?)));
    folder.filter(|folder| folder.is_absolute() && folder.is_dir())
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn python_sites(home: &Path) -> Vec<PathBuf> {
    let sites = entries_of(&home.join(".local/lib")).map(|version| version.join("site-packages"));
    let sites = sites.filter(|site| site.is_dir());
    sites
        .filter_map(|site| Some(site.strip_prefix(home).ok()?.to_owned()))
        .collect()
}

/// The folders of the system and of the operator's toolchains. None holds the whole home.
fn usual_folders(home: &Path, path: &[PathBuf], python_sites: &[PathBuf]) -> Vec<PathBuf> {
    let mut folders: Vec<_> = SYSTEM.iter().map(PathBuf::from).collect();
    folders.extend(TOOLCHAINS.iter().map(|folder| home.join(folder)));
    folders.extend(python_sites.iter().map(|site| home.join(site)));
    for (variable, usual) in TOOLCHAIN_VARIABLES {
        folders.extend(toolchain_folder(variable, *usual));
    }
    for bin in path {
        folders.push(toolchain_of(bin, home).unwrap_or(bin).to_owned());
    }
    folders.retain(|folder| {
        entries_of(folder).next().is_some()
            && folder
                .canonicalize()
                .is_ok_and(|real| !home.starts_with(real))
    });
    folders
}

fn holds_secrets(path: &Path) -> bool {
    let has_credentials = |bytes: Vec<u8>| credentials::are_in(&String::from_utf8_lossy(&bytes));
    // The file that a link leads to may be anywhere, even in the workspace.
    let is_file = path.symlink_metadata().is_ok_and(|found| found.is_file());
    is_file && (path.ends_with(".env") || std::fs::read(path).is_ok_and(has_credentials))
}

fn is_replaced(real: &Path) -> bool {
    REPLACED.iter().any(|replaced| real == Path::new(replaced))
}

fn read_paths(settings: &Settings) -> Result<Vec<PathBuf>, SettingsError> {
    let mut pending = Vec::new();
    for given in &settings.commands.read_paths {
        let path = given.metadata().and_then(|_| std::path::absolute(given));
        pending.push(path.map_err(|error| {
            SettingsError(format!("commands.read_paths: {}: {error}", given.display()))
        })?);
    }
    let mut paths = Vec::new();
    while let Some(path) = pending.pop() {
        let real = path.canonicalize().unwrap_or_default();
        if is_replaced(&real) {
            // A link back to such a folder would never end.
            let leads_back = |entry: &PathBuf| {
                entry.is_symlink() && entry.canonicalize().is_ok_and(|real| is_replaced(&real))
            };
            pending.extend(entries_of(&real).filter(|entry| !leads_back(entry)));
        } else if real != Path::new("/dev") && !real.starts_with("/proc") {
            paths.push(path);
        }
    }
    Ok(paths)
}

impl HostMounts {
    pub(super) fn new(settings: &Settings, root: &Root) -> Result<Self, SettingsError> {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let home = home.unwrap_or_else(|| "/".into());
        let path = host::trusted_path(root.path());
        let python_sites = python_sites(&home);
        let programs = LinkedPrograms::find(&path, &home, root.path());
        let mut wanted = usual_folders(&home, &path, &python_sites);
        wanted.extend(programs.paths);
        let read_paths = read_paths(settings)?;
        let mut private = settings.private_paths();
        let toolchain_settings = wanted
            .iter()
            .flat_map(|top| TOOLCHAIN_SETTINGS.map(|name| top.join(name)));
        private.extend(toolchain_settings.filter(|path| {
            !read_paths.contains(path) && !path.starts_with(root.path()) && holds_secrets(path)
        }));
        wanted.extend(read_paths);
        let mut mounts = Self {
            shown: Vec::new(),
            links: Vec::new(),
            private: private.iter().filter_map(|path| real_path(path)).collect(),
            path,
            home,
            python_sites,
        };
        mounts.show(&wanted, programs.links, root.path());
        Ok(mounts)
    }

    /// Only real paths are mounted, so that each hole has one name. Another name becomes a link,
    /// as do the given `links`.
    fn show(&mut self, wanted: &[PathBuf], mut links: Vec<PathBuf>, workspace: &Path) {
        for way in wanted.iter().filter_map(|path| Resolved::of(path)) {
            let is_private = self
                .private
                .iter()
                .any(|private| way.real.starts_with(private));
            if way.real.exists() && !is_private && !way.real.starts_with(workspace) {
                self.shown.push(way.real);
                links.extend(way.links);
            }
        }
        self.shown.sort();
        self.shown.dedup_by(|inner, outer| inner.starts_with(outer));
        for link in links {
            if let Ok(target) = link.read_link()
                && !self.shows(&link)
                && !link.starts_with(workspace)
            {
                self.links.push((link, target));
            }
        }
    }

    /// What is shown, and the links to it.
    pub(super) fn places(&self) -> impl Iterator<Item = &Path> {
        let links = self.links.iter().map(|(link, _)| link);
        self.shown.iter().chain(links).map(PathBuf::as_path)
    }

    pub(super) fn shows(&self, path: &Path) -> bool {
        self.places().any(|place| path.starts_with(place))
    }

    /// What must stay hidden although it lies in something that is shown. The workspace has rules
    /// of its own.
    pub(super) fn holes<'a>(&'a self, root: &'a Root) -> impl Iterator<Item = &'a Path> {
        let private = self
            .private
            .iter()
            .map(PathBuf::as_path)
            .filter(|path| !path.starts_with(root.path()));
        private
            .chain([root.path()])
            .filter(|path| self.shows(path) && path.exists())
    }
}
