//! Running a command where it can reach only what the operator allowed.

mod bubblewrap;
mod environment;
mod git;
mod helper;
mod host_mounts;
mod landlock;
mod masks;
mod process;
mod scratch;
mod seccomp;
mod tier;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use helper::{Supervised, supervise};
pub(crate) use process::{Process, Usage};
pub(crate) use tier::Tier;
use tokio_util::sync::CancellationToken;

use self::environment::Environment;
use self::helper::{Confinement, Spare};
use self::host_mounts::HostMounts;
use self::masks::Masks;
use self::scratch::Scratch;
use super::files::{Kind, Root, View};
use crate::config::{CommandSettings, Settings, SettingsError};
use crate::contract::{ErrorCode, Result, ToolError};

/// What a command may do with the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Hidden,
    ReadOnly,
    ReadWrite,
}

#[derive(Clone, Debug)]
pub(crate) struct CommandSpec {
    pub argv: Vec<String>,
    /// From the workspace root.
    pub cwd: PathBuf,
    pub access: Access,
    pub network: bool,
    /// Names a home that lasts. Without one, the home is empty and is thrown away.
    pub home: Option<String>,
}

/// All that a tier needs to confine one command. Paths are absolute.
struct SandboxSpec<'a> {
    root: &'a Root,
    host_mounts: &'a HostMounts,
    /// The caller's part of the workspace, from the root.
    base: &'a Path,
    command: &'a CommandSpec,
    masks: &'a Masks,
    /// Stands in for `/etc`.
    etc: &'a Path,
    /// Both are missing only for a command under bubblewrap that has no lasting home.
    home: Option<&'a Path>,
    temporary: Option<&'a Path>,
}

impl SandboxSpec<'_> {
    /// The folders that the command may change, from the root, with none inside another.
    fn writable(&self) -> Vec<&Path> {
        let in_base =
            self.root
                .writable()
                .iter()
                .filter_map(|folder| match self.base.starts_with(folder) {
                    true => Some(self.base),
                    false => folder.starts_with(self.base).then_some(folder.as_path()),
                });
        let is_open = |folder: &&Path| {
            self.root.kind(folder) == Ok(Some(Kind::Directory)) && !self.root.denies(folder, true)
        };
        let mut folders: Vec<_> = in_base
            .filter(|_| self.command.access == Access::ReadWrite)
            .filter(is_open)
            .collect();
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        folders
    }
}

pub(crate) struct CommandSandbox {
    root: Arc<Root>,
    /// Or why there is none, with the remedy.
    pub tier: Result<Tier, String>,
    pub settings: CommandSettings,
    host_mounts: HostMounts,
    environment: Environment,
    scratch: Scratch,
    spare: Arc<Spare>,
}

impl CommandSandbox {
    /// Picks the tier by running a command in it. `folder` is for homes and temporary files. This blocks.
    pub(crate) fn choose(
        settings: &Settings,
        root: Arc<Root>,
        folder: &Path,
    ) -> Result<Self, SettingsError> {
        let host_mounts = HostMounts::new(settings, &root)?;
        let mut sandbox = Self {
            tier: Ok(Tier::None),
            settings: settings.commands.clone(),
            environment: Environment::new(&settings.commands.env, &host_mounts)?,
            scratch: Scratch::open(folder, settings)
                .map_err(|error| SettingsError(format!("{}: {error}", folder.display())))?,
            spare: Arc::default(),
            host_mounts,
            root,
        };
        sandbox.tier = tier::choose(&sandbox);
        Ok(sandbox)
    }

    pub(crate) fn usable_tier(&self) -> Result<&Tier> {
        self.tier.as_ref().map_err(|why| {
            ErrorCode::Unavailable.with(format!(
                "Commands are off, because no sandbox works here. {why}"
            ))
        })
    }

    /// Whether something at this absolute path exists on the machine, but not for commands.
    pub(crate) fn hides(&self, path: &Path) -> bool {
        !path.starts_with(self.root.path()) && !self.host_mounts.shows(path)
    }

    /// This blocks while the workspace is searched for files to mask.
    pub(crate) fn start(
        &self,
        view: &View,
        spec: &CommandSpec,
        cancel: &CancellationToken,
    ) -> Result<Process> {
        let tier = self.usable_tier()?;
        let needs_masks = match tier {
            Tier::Bubblewrap(_) => spec.access != Access::Hidden,
            Tier::Landlock(_) => spec.access == Access::ReadOnly,
            Tier::None => false,
        };
        let masks = if needs_masks {
            Masks::find(view, spec, cancel)?
        } else {
            Masks::default()
        };
        let etc = self.scratch.etc(&self.root).map_err(failed_start)?;
        let home = spec
            .home
            .as_deref()
            .map(|name| self.scratch.home(name))
            .transpose()
            .map_err(failed_start)?;
        let is_all_in_memory = matches!(tier, Tier::Bubblewrap(_)) && home.is_none();
        let temporary = (!is_all_in_memory)
            .then(|| self.scratch.temporary())
            .transpose()
            .map_err(failed_start)?;
        let spec = SandboxSpec {
            root: &self.root,
            host_mounts: &self.host_mounts,
            base: view.base(),
            command: spec,
            masks: &masks,
            etc: etc.path(),
            home: home
                .as_deref()
                .map(PathBuf::as_path)
                .or(temporary.as_ref().map(|folder| folder.path())),
            temporary: temporary.as_ref().map(|folder| folder.path()),
        };
        let child = self.launch(tier, &spec).map_err(failed_start)?;
        let (generations, spare) = match tier {
            Tier::Bubblewrap(_) => (3, Some(Arc::clone(&self.spare))),
            Tier::Landlock(_) | Tier::None => (1, None),
        };
        Ok(Process::new(
            child,
            spare,
            generations,
            Arc::clone(&self.root),
            masks,
            Box::new((etc, home, temporary)),
        ))
    }

    fn launch(&self, tier: &Tier, spec: &SandboxSpec<'_>) -> io::Result<Supervised> {
        let argv = self.environment.executable_form(&spec.command.argv);
        let mut confinement = Confinement::with_limits(&self.settings);
        let command = match tier {
            Tier::Bubblewrap(bubblewrap) => {
                let mut command = bubblewrap.command(
                    spec,
                    crate::config::megabytes(self.settings.max_memory_mb),
                    &mut confinement,
                )?;
                self.environment.apply(
                    &mut command,
                    bubblewrap::HOME.as_ref(),
                    "/tmp".as_ref(),
                    "/etc".as_ref(),
                );
                command.args(&argv);
                command
            }
            Tier::Landlock(_) | Tier::None => {
                if let Tier::Landlock(abi) = tier {
                    landlock::confine(*abi, spec, &mut confinement)?;
                }
                let (mut command, cwd) = (
                    tokio::process::Command::new(&argv[0]),
                    self.root.absolute(&spec.command.cwd),
                );
                self.environment.apply(
                    &mut command,
                    spec.home.unwrap_or(spec.etc),
                    spec.temporary.unwrap_or(spec.etc),
                    spec.etc,
                );
                command.args(&argv[1..]).env("PWD", &cwd).current_dir(cwd);
                command
            }
        };
        helper::confine(&command, confinement, &self.spare)
    }

    /// Removes the homes that no live token has, and empties those that have outgrown their limit. This blocks.
    pub(crate) fn tidy(&self, live: &[String]) {
        // An idle daemon keeps no second process.
        self.spare.dismiss();
        self.scratch
            .tidy_homes(live, crate::config::megabytes(self.settings.max_home_mb));
    }
}

fn failed_start(error: io::Error) -> ToolError {
    match error.kind() {
        io::ErrorKind::ArgumentListTooLong => ErrorCode::TooLarge
            .with("The command is too long for the kernel. Pass long text as stdin."),
        kind => {
            tracing::error!(%error, "a command could not be started");
            ErrorCode::Unavailable
                .with(format!("The command could not be started ({kind}). Ask the operator to run toolbooth doctor."))
        }
    }
}
