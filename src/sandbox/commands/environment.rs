//! A command's variables: a short list of the daemon's, and values that keep programs from waiting
//! for a person.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::host_mounts::{HostMounts, TOOLCHAIN_VARIABLES, toolchain_folder};
use super::layout;
use super::operator::mirror_variables;
use super::sandbox_spec::SandboxSpec;
use crate::config::{EnvSetting, SettingsError};
use crate::sandbox::host;

const PASSED_ON: &[&str] = &[
    "ASDF_DIR",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PYENV_VERSION",
    "RBENV_VERSION",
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

/// The shell is killed when its pane closes, so it saves its history after each line.
const IN_USER_SHELL: &[(&str, &str)] = &[("PROMPT_COMMAND", "history -a")];
const NOT_IN_USER_SHELL: [&str; 3] = ["GIT_PAGER", "NO_COLOR", "PAGER"];

const FIXED: &[(&str, &str)] = &[
    ("GIT_PAGER", "cat"),
    ("LANG", "C.UTF-8"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("PYTHONUNBUFFERED", "1"),
];

/// Where `pip install --user`, `npm install -g`, `cargo install` and `go install` put programs.
const BIN_IN_HOME: [&str; 3] = [".local/bin", ".cargo/bin", "go/bin"];

/// The folders, as the command names them.
pub(super) struct Folders<'a> {
    pub home: &'a Path,
    pub temporary: &'a Path,
}

pub(super) struct Environment {
    /// The operator's `commands.env` is among them, so they override all others.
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
        let mut variables = BTreeMap::new();
        for (name, value) in FIXED {
            variables.insert((*name).to_owned(), value.into());
        }
        for name in PASSED_ON {
            if let Some(value) = std::env::var_os(name) {
                variables.insert((*name).to_owned(), value);
            }
        }
        for (name, usual) in TOOLCHAIN_VARIABLES {
            if let Some(folder) = toolchain_folder(name, *usual) {
                variables.insert((*name).to_owned(), folder.into());
            }
        }
        variables.extend(mirror_variables());
        let path = std::env::join_paths(&host_mounts.path).unwrap_or_default();
        variables.insert("PATH".to_owned(), path);
        variables.insert("SHELL".to_owned(), shell.path.clone().into());
        let from_settings = setting
            .variables()
            .map_err(|cause| SettingsError(format!("commands.env: {cause}")))?;
        variables.extend(from_settings);
        let path = std::env::split_paths(&variables["PATH"])
            .filter(|folder| host_mounts.shows(folder))
            .collect();
        Ok(Self { variables, path })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    pub(super) fn apply(
        &self,
        command: &mut Command,
        spec: &SandboxSpec<'_>,
        folders: &Folders<'_>,
    ) {
        command
            .env_clear()
            .env("HOME", folders.home)
            .env("TMPDIR", folders.temporary);
        // Java finds the home in the password file, which only bubblewrap can replace.
        if folders.home != Path::new(layout::HOME) {
            command.env("GRADLE_USER_HOME", folders.home.join(".gradle"));
            // Maven's script would split the value at a space.
            if let Some(home) = folders.home.to_str().filter(|home| !home.contains(' ')) {
                command.env("MAVEN_OPTS", format!("-Duser.home={home}"));
            }
        }
        let has_lasting_home = spec.command.home.is_some();
        if !has_lasting_home && !spec.host_mounts.python_sites.is_empty() {
            command.env("PYTHONUSERBASE", spec.host_mounts.home.join(".local"));
        }
        let by_kind = if spec.command.terminal {
            ON_TERMINAL
        } else {
            WITHOUT_TERMINAL
        };
        command.envs(by_kind.iter().copied());
        command.envs(spec.etc.operator.variables.iter().cloned());
        command.envs(&self.variables);
        if spec.command.is_user_shell {
            command.envs(IN_USER_SHELL.iter().copied());
            for name in NOT_IN_USER_SHELL {
                command.env_remove(name);
            }
        }
        if let Some(proxy) = &spec.command.proxy {
            command.envs(proxy.variables());
        }
        if has_lasting_home {
            // They come last, so that no program there takes the place of one that is granted by
            // name.
            let in_home = BIN_IN_HOME.map(|folder| folders.home.join(folder));
            let usual = std::env::split_paths(&self.variables["PATH"]);
            if let Ok(path) = std::env::join_paths(usual.chain(in_home)) {
                command.env("PATH", path);
            }
        }
    }

    /// Only among the machine's programs, which no command can change.
    pub(super) fn find(&self, program: &str) -> Option<PathBuf> {
        if program.contains('/') {
            return None;
        }
        host::find_in(&self.path, program)
    }
}
