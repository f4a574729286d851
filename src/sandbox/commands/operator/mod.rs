//! The operator's settings for git and for package managers, copied for commands without their
//! credentials.
//!
//! Only settings that are known by name are copied. `copier` reads the originals and writes the
//! copies, `git` and `packages` say which, and `home` puts some in a token's home.

mod copier;
mod git;
mod git_keys;
mod home;
mod packages;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

pub(super) use self::copier::{Copier, Sources};
pub(super) use self::packages::mirror_variables;

/// Variables that name a file or a folder of certificates.
const CERTIFICATE_VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CONDA_SSL_VERIFY",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// It takes the place of a mirror or proxy whose address seems to hold a credential.
pub(crate) const LEFT_OUT_HOST: &str = "credentials-left-out.invalid";

/// For a list of words with spaces between them.
fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// When one of the operator's git settings holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Applies {
    #[default]
    Never,
    /// It is in a file of `includeIf`.
    InSomeRepositories,
    Always,
}

/// What the operator's terminal has, and commands do not.
#[derive(Clone, Debug, Default)]
pub(crate) struct LeftOut {
    pub commit_signing: Applies,
    pub tag_signing: Applies,
    /// A `core.hooksPath` that commands cannot see.
    pub hooks: Applies,
    pub diff_program: Applies,
    pub repository_template: Applies,
    pub git_aliases: Vec<String>,
    /// A package manager's settings had a credential.
    pub package_credentials: bool,
}

#[derive(Default)]
pub(super) struct OperatorSettings {
    /// They lead programs to the copies.
    pub variables: Vec<(&'static str, OsString)>,
    /// Originals that a program reads wherever it finds them above the workspace. They hold no
    /// credential.
    pub public_files: Vec<PathBuf>,
    /// Where commands find it.
    pub git_config: PathBuf,
    pub left_out: LeftOut,
    /// Paths from the home, each with its text or with none.
    home_files: Vec<(PathBuf, Option<String>)>,
}

impl OperatorSettings {
    /// Git is told to ignore `excludes`. This blocks.
    pub(super) fn copy(copier: &mut Copier<'_>, excludes: &str) -> io::Result<Self> {
        let mut settings = Self::default();
        for name in CERTIFICATE_VARIABLES {
            let value = std::env::var_os(name).or_else(|| std::env::var_os(name.to_lowercase()));
            let Some(value) = value else { continue };
            let mut copies = Vec::new();
            for path in std::env::split_paths(&value) {
                copies.extend(copier.certificates(&path)?);
            }
            if let Ok(joined) = std::env::join_paths(&copies)
                && !copies.is_empty()
            {
                settings.variables.push((name, joined));
            }
        }
        settings.git_config = git::copy(copier, excludes, &mut settings.left_out)?;
        settings
            .variables
            .push(("GIT_CONFIG_SYSTEM", settings.git_config.clone().into()));
        packages::copy(copier, &mut settings)?;
        Ok(settings)
    }

    /// A file that a command has written there itself stays. This blocks.
    pub(super) fn put_in_home(&self, home: &Path) {
        for (path, text) in &self.home_files {
            if let Err(error) = home::put(home, path, text.as_deref()) {
                tracing::debug!(
                    %error,
                    ?path,
                    "a token's home does not get this file of the operator's"
                );
            }
        }
    }
}
