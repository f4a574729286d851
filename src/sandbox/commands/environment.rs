//! A command's variables: a short list of the daemon's, and values that keep programs from waiting for a person.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::CommandSpec;
use super::host_mounts::{HostMounts, TOOLCHAIN_VARIABLES, toolchain_folder};
use crate::config::{EnvSetting, SettingsError};
use crate::sandbox::host;

const PASSED_ON: &[&str] = &[
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PYENV_VERSION",
    "RUSTUP_TOOLCHAIN",
    "TZ",
    "USER",
];

/// Nobody can answer an editor or a prompt.
const WITHOUT_TERMINAL: &[(&str, &str)] = &[
    ("EDITOR", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("TERM", "dumb"),
];

/// The emulator knows the sequences of `screen`, but not its character set for drawing lines.
const ON_TERMINAL: &[(&str, &str)] = &[("NCURSES_NO_UTF8_ACS", "1"), ("TERM", "screen-256color")];

const FIXED: &[(&str, &str)] = &[
    ("GIT_PAGER", "cat"),
    ("LANG", "C.UTF-8"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("PYTHONUNBUFFERED", "1"),
];

pub(super) struct Environment {
    variables: BTreeMap<String, OsString>,
    /// The folders of `PATH` that the command has too.
    path: Vec<PathBuf>,
}

impl Environment {
    pub(super) fn new(
        setting: &EnvSetting,
        host_mounts: &HostMounts,
        shell: &super::Shell,
    ) -> Result<Self, SettingsError> {
        let inherited = |name: &str| Some((name.to_owned(), std::env::var_os(name)?));
        let toolchains = TOOLCHAIN_VARIABLES.iter().filter_map(|(name, usual)| {
            Some((name.to_string(), toolchain_folder(name, *usual)?.into()))
        });
        let mut variables: BTreeMap<_, _> = (FIXED
            .iter()
            .map(|(name, value)| (name.to_string(), value.into())))
        .chain(PASSED_ON.iter().filter_map(|name| inherited(name)))
        .chain(toolchains)
        .chain([(
            "PATH".to_owned(),
            std::env::join_paths(&host_mounts.path).unwrap_or_default(),
        )])
        .collect();
        variables.insert("SHELL".to_owned(), shell.path.clone().into());
        variables.extend(
            setting
                .variables()
                .map_err(|cause| SettingsError(format!("commands.env: {cause}")))?,
        );
        let path = std::env::split_paths(&variables["PATH"])
            .filter(|folder| host_mounts.shows(folder))
            .collect();
        Ok(Self { variables, path })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        let mut by_kind = WITHOUT_TERMINAL.iter().chain(ON_TERMINAL);
        self.variables.contains_key(name) || by_kind.any(|(known, _)| *known == name)
    }

    /// The folders are named as the command sees them.
    pub(super) fn apply(
        &self,
        command: &mut tokio::process::Command,
        spec: &CommandSpec,
        home: &Path,
        temporary: &Path,
        etc: &Path,
    ) {
        command
            .env_clear()
            .env("HOME", home)
            .env("TMPDIR", temporary)
            .env("GIT_CONFIG_SYSTEM", etc.join("gitconfig"));
        command
            .env("GIT_CONFIG_COUNT", "1")
            .env("GIT_CONFIG_KEY_0", "core.excludesFile")
            .env("GIT_CONFIG_VALUE_0", etc.join("gitignore"));
        let by_kind = if spec.terminal {
            ON_TERMINAL
        } else {
            WITHOUT_TERMINAL
        };
        command.envs(by_kind.iter().copied()).envs(&self.variables);
    }

    /// Only among the machine's programs, which no command can change.
    pub(super) fn find(&self, program: &str) -> Option<PathBuf> {
        if program.contains('/') {
            return None;
        }
        host::find_in(&self.path, program)
    }
}
