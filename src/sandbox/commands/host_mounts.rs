//! What a command sees of the machine, all of it read-only: the system's programs, and the operator's toolchains.

use std::path::{Path, PathBuf};

use crate::config::{Settings, SettingsError};
use crate::sandbox::files::{Root, real_path};
use crate::sandbox::host;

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
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/uv/python",
    ".local/share/uv/tools",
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
    ("PYENV_ROOT", Some(".pyenv")),
    ("RBENV_ROOT", Some(".rbenv")),
    ("RUSTUP_HOME", Some(".rustup")),
    ("VOLTA_HOME", Some(".volta")),
];

/// Beside a `bin` folder, one of these shows that the folder above is a whole toolchain.
const TOOLCHAIN_MARKS: &[&str] = &[
    "pyvenv.cfg",
    "conda-meta",
    "include/node",
    "pkg/tool",
    "lib/rustlib",
];

/// What programs need of `/etc`. A trailing `*` stands for any ending.
const ETC: &[&str] = &[
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "debian_version",
    "fonts",
    "gai.conf",
    "group",
    "host.conf",
    "hosts",
    "java*",
    "ld.so.*",
    "locale.alias",
    "localtime",
    "magic",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "perl",
    "php",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "python*",
    "R",
    "resolv.conf",
    "services",
    "shells",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
    "timezone",
];

pub(super) struct HostMounts {
    /// No one of them lies in another.
    pub shown: Vec<PathBuf>,
    /// Other names for what is shown, with their targets.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// The daemon's own files, with links resolved.
    pub private: Vec<PathBuf>,
    /// The folders of `PATH`.
    pub path: Vec<PathBuf>,
}

pub(super) fn toolchain_folder(variable: &str, usual: Option<&str>) -> Option<PathBuf> {
    let folder = std::env::var_os(variable)
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(usual?)));
    folder.filter(|folder| folder.is_absolute() && folder.is_dir())
}

/// The parts of `/etc` that commands see.
pub(super) fn etc_entries() -> Vec<PathBuf> {
    let etc = Path::new("/etc");
    let is_listed = |name: &str| {
        ETC.iter()
            .filter_map(|entry| entry.strip_suffix('*'))
            .any(|start| name.starts_with(start))
    };
    let by_start = etc
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().to_str().is_some_and(is_listed));
    ETC.iter()
        .map(|entry| etc.join(entry))
        .filter(|path| path.exists())
        .chain(by_start.map(|entry| entry.path()))
        .collect()
}

impl HostMounts {
    pub(super) fn new(settings: &Settings, root: &Root) -> Result<Self, SettingsError> {
        let (home, path) = (
            std::env::home_dir().unwrap_or_else(|| "/".into()),
            host::trusted_path(root.path()),
        );
        let mut links: Vec<_> = SYSTEM
            .iter()
            .filter_map(|folder| Some((PathBuf::from(folder), std::fs::read_link(folder).ok()?)))
            .collect();
        let with_its_toolchain = |bin: &PathBuf| {
            bin.parent()
                .filter(|top| {
                    *top != home && TOOLCHAIN_MARKS.iter().any(|mark| top.join(mark).exists())
                })
                .unwrap_or(bin)
                .to_owned()
        };
        let found = (SYSTEM.iter().map(PathBuf::from))
            .chain(TOOLCHAINS.iter().map(|folder| home.join(folder)))
            .chain(
                TOOLCHAIN_VARIABLES
                    .iter()
                    .filter_map(|(variable, usual)| toolchain_folder(variable, *usual)),
            )
            .chain(path.iter().map(with_its_toolchain))
            .filter(|folder| {
                folder
                    .read_dir()
                    .is_ok_and(|mut entries| entries.next().is_some())
            })
            .filter(|folder| {
                folder
                    .canonicalize()
                    .is_ok_and(|real| !home.starts_with(real))
            });
        let named = settings.commands.read_paths.iter().map(|given| {
            let path = given.metadata().and_then(|_| std::path::absolute(given));
            path.map_err(|error| {
                SettingsError(format!("commands.read_paths: {}: {error}", given.display()))
            })
        });
        let private: Vec<_> = settings
            .private_paths()
            .iter()
            .filter_map(|path| real_path(path))
            .collect();
        // Only real paths are mounted, so that each hole has one name. Another name becomes a link.
        let aliases: Vec<_> = found.map(Ok).chain(named).collect::<Result<_, _>>()?;
        let mut aliases: Vec<_> = aliases
            .into_iter()
            .filter_map(|alias| Some((alias.canonicalize().ok()?, alias)))
            .collect();
        aliases.retain(|(real, _)| {
            !real.starts_with(root.path())
                && !private.iter().any(|private| real.starts_with(private))
        });
        let mut shown: Vec<_> = aliases.iter().map(|(real, _)| real.clone()).collect();
        shown.sort();
        shown.dedup_by(|inner, outer| inner.starts_with(outer));
        aliases.sort_by(|a, b| a.1.cmp(&b.1));
        for (real, alias) in aliases {
            if !shown
                .iter()
                .chain(links.iter().map(|(link, _)| link))
                .any(|outer| alias.starts_with(outer))
                && !alias.starts_with(root.path())
            {
                links.push((alias, real));
            }
        }
        links.retain(|(link, _)| !shown.iter().any(|outer| link.starts_with(outer)));
        Ok(Self {
            shown,
            links,
            private,
            path,
        })
    }

    pub(super) fn shows(&self, path: &Path) -> bool {
        self.shown
            .iter()
            .chain(self.links.iter().map(|(link, _)| link))
            .any(|folder| path.starts_with(folder))
    }

    /// What must stay hidden although it lies in something that is shown. The workspace has rules of its own.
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
