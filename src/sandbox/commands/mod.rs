//! Running a command where it can reach only what the operator allowed.
//!
//! | To learn | Read |
//! |---|---|
//! | What is asked for, and how it is started | `spec`, `sandbox_spec`, then `launch` and `pty` |
//! | How it is measured and ended | `process`, `members` |
//! | The kinds of sandbox, and how one is chosen | `tier`, `trial` |
//! | How each confines | `bubblewrap`, `landlock`, `seccomp` |
//! | What a command sees of the machine | `host_mounts`, `linked_programs`, `links`, `etc`, `layout` |
//! | Its shell and its variables | `shell`, `environment` |
//! | What it gets of the operator's settings | `operator/` |
//! | Its home and its temporary folder | `scratch`, `conversations`, `temporary` |
//! | What it does not see of the workspace | `masks/`, `handshake` |
//! | How that differs from what the operator sees | `sight` |
//! | Its network, and how the daemon reaches its ports | `loopback`, `proxy`, `sockets`, `sock_diag` |
//! | How its writes are seen before they happen | `gate/` |
//! | The process that starts it and outlives it | `helper/` |
//! | How that process also runs the parsers of documents | `converter` |

mod bubblewrap;
mod conversations;
mod converter;
mod environment;
mod etc;
mod gate;
mod handshake;
mod helper;
mod host_mounts;
mod landlock;
mod launch;
mod layout;
mod linked_programs;
mod links;
mod loopback;
mod masks;
mod members;
mod operator;
mod process;
mod proxy;
mod pty;
mod sandbox_spec;
mod scratch;
mod seccomp;
mod shell;
mod sight;
mod sock_diag;
mod sockets;
mod spec;
mod temporary;
mod tier;
mod trial;

use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::conversations::ConversationFolders;
pub(crate) use self::converter::{Caps, Converted, Converter};
use self::environment::Environment;
use self::etc::Etc;
pub(crate) use self::gate::{Caller, HeldCall, Operation, Target, Verdict, Watcher};
use self::helper::Spare;
pub(crate) use self::helper::{Supervised, supervise};
use self::host_mounts::HostMounts;
pub(crate) use self::landlock::UNIX_SOCKETS_ABI;
pub(crate) use self::loopback::Loopback;
use self::masks::Index;
pub(crate) use self::masks::Masks;
pub(crate) use self::operator::{Applies, LEFT_OUT_HOST, LeftOut};
pub(crate) use self::process::{Process, Usage};
pub(crate) use self::proxy::ProxyAddress;
pub(crate) use self::pty::{TERMINAL_COLUMNS, TERMINAL_ROWS, resize_terminal};
use self::sandbox_spec::SandboxSpec;
use self::scratch::{CommandFolders, Scratch};
pub(crate) use self::shell::{Dialect, Shell};
pub(crate) use self::sight::Sight;
pub(crate) use self::sockets::{Sockets, listen_on};
pub(crate) use self::spec::{Access, CommandSpec, Conversation, GitUse};
pub(crate) use self::tier::Tier;
use super::files::{Root, View};
use crate::config::{CommandSettings, Settings, SettingsError, megabytes};
use crate::contract::{ErrorCode, Result, ToolError};

pub(crate) struct CommandSandbox {
    root: Arc<Root>,
    /// Or why there is none, with the remedy.
    pub tier: Result<Tier, String>,
    /// Why bubblewrap, which was tried first, is not used.
    pub fallback_reason: Option<String>,
    /// Whether the write gate works, or why not.
    pub gate: Result<(), String>,
    pub settings: CommandSettings,
    pub shell: Shell,
    host_mounts: HostMounts,
    environment: Environment,
    scratch: Scratch,
    conversations: ConversationFolders,
    /// The stand-in for `/etc`, which is made again when one of its sources changes.
    etc: Mutex<Option<Arc<Etc>>>,
    /// The deny list, as git takes it.
    git_excludes: String,
    index: Index,
    spare: Arc<Spare>,
}

impl CommandSandbox {
    /// Picks the tier by running a command in it. `folder` is for homes and temporary files. This
    /// blocks.
    pub(crate) fn choose(
        settings: &Settings,
        root: Arc<Root>,
        folder: &Path,
    ) -> Result<Self, SettingsError> {
        let host_mounts = HostMounts::new(settings, &root)?;
        let shell = Shell::find(&settings.commands.shell, &host_mounts.path)?;
        let private = root.private_paths().map(|path| format!("/{path}"));
        let excludes = Root::deny_patterns(settings).chain(private);
        let mut sandbox = Self {
            git_excludes: excludes.map(|pattern| pattern + "\n").collect(),
            conversations: ConversationFolders::default(),
            etc: Mutex::default(),
            fallback_reason: None,
            tier: Ok(Tier::None),
            gate: Err("no sandbox works here".to_owned()),
            settings: settings.commands.clone(),
            environment: Environment::new(&settings.commands.env, &host_mounts, &shell)?,
            shell,
            scratch: Scratch::open(folder)
                .map_err(|error| SettingsError(format!("{}: {error}", folder.display())))?,
            index: Index::default(),
            spare: Arc::default(),
            host_mounts,
            root,
        };
        match trial::choose(&sandbox) {
            Ok(choice) => {
                sandbox.tier = Ok(choice.tier);
                sandbox.gate = choice.gate;
                sandbox.fallback_reason = choice.fallback_reason;
            }
            Err(why) => sandbox.tier = Err(why),
        }
        Ok(sandbox)
    }

    pub(crate) fn usable_tier(&self) -> Result<&Tier> {
        self.tier.as_ref().map_err(|why| {
            ErrorCode::Unavailable.with(format!(
                "Commands are off, because no sandbox works here. {why}"
            ))
        })
    }

    /// What the tier does not stop here, or cannot do.
    pub(crate) fn gaps(&self) -> Vec<String> {
        let Ok(tier) = &self.tier else {
            return Vec::new();
        };
        let mut gaps: Vec<_> = tier.gaps().into_iter().map(str::to_owned).collect();
        if let Some(why) = tier.why_no_proxy() {
            gaps.push(format!(
                "Commands share no loopback, and network \"hosts\" does not work, because {why}."
            ));
        } else if matches!(tier, Tier::Landlock(_)) {
            gaps.push(
                "Commands have no private loopback, so a dev server needs network \"full\"."
                    .to_owned(),
            );
            gaps.extend(self.proxy_gap().map(str::to_owned));
        }
        gaps
    }

    /// How a command on `network: "hosts"` can get round its proxy.
    pub(crate) fn proxy_gap(&self) -> Option<&'static str> {
        let knows_only_ports = matches!(self.tier, Ok(Tier::Landlock(_))) && self.gate.is_err();
        knows_only_ports.then_some(
            "Without the gate, a command on network \"hosts\" can reach any host \
             on its proxy's port number.",
        )
    }

    /// Whether commands may get a variable of this name, which has a small letter.
    pub(crate) fn exports(&self, name: &str) -> bool {
        self.environment.has(name) || proxy::LOWER_CASE_VARIABLES.contains(&name)
    }

    /// A private folder on disk, which is emptied at each start.
    pub(crate) fn scratch_folder(&self) -> &Path {
        self.scratch.folder()
    }

    /// This blocks while the folders that have changed are read.
    pub(crate) fn find_masks(
        &self,
        view: &View,
        command: &CommandSpec,
        cancel: &CancellationToken,
    ) -> Result<Masks> {
        let tier = self.usable_tier()?;
        if command.access == Access::Hidden || matches!(tier, Tier::None) {
            return Ok(Masks::default());
        }
        let has_mounts = matches!(tier, Tier::Bubblewrap(_));
        Masks::find(&self.index, view, command, has_mounts, cancel)
    }

    /// With a watcher, the command runs behind the write gate. This blocks.
    pub(crate) fn start(
        &self,
        view: &View,
        command: &CommandSpec,
        masks: &Masks,
        watcher: Option<Box<dyn Watcher>>,
    ) -> Result<Process> {
        let tier = self.usable_tier()?;
        let has_namespaces = matches!(tier, Tier::Bubblewrap(_));
        let folders = self
            .folders_for(command, has_namespaces)
            .map_err(failed_start)?;
        let spec = SandboxSpec {
            root: &self.root,
            host_mounts: &self.host_mounts,
            base: view.base(),
            command,
            masks,
            etc: &folders.etc,
            home: folders.home(),
            temporary: folders.temporary(),
            is_temporary_read_only: folders.is_temporary_read_only(),
        };
        let launched = self
            .launch(tier, view, &spec, watcher)
            .map_err(failed_start)?;
        let spare = has_namespaces.then(|| Arc::clone(&self.spare));
        let loopback = command.loopback.clone();
        Ok(Process::new(launched, spare, loopback, folders))
    }

    fn folders_for(
        &self,
        command: &CommandSpec,
        has_namespaces: bool,
    ) -> io::Result<CommandFolders> {
        let etc = self.current_etc(has_namespaces)?;
        let home = match &command.home {
            Some(name) => Some(self.scratch.home(name, &etc)?),
            None => None,
        };
        let of_conversation = match &command.conversation {
            Some(conversation) if home.is_some() => {
                Some(self.conversations.of(conversation, &self.scratch)?)
            }
            Some(conversation) => self.conversations.existing(conversation),
            None => None,
        };
        let throwaway = if !has_namespaces && (home.is_none() || of_conversation.is_none()) {
            Some(self.scratch.temporary()?)
        } else {
            None
        };
        Ok(CommandFolders {
            etc,
            home,
            of_conversation,
            throwaway,
        })
    }

    fn current_etc(&self, has_namespaces: bool) -> io::Result<Arc<Etc>> {
        let mut known = self.etc.lock();
        if let Some(etc) = known.as_ref().filter(|etc| etc.is_current()) {
            return Ok(Arc::clone(etc));
        }
        let etc = Etc::make(
            self.scratch.temporary()?,
            &self.root,
            &self.host_mounts,
            &self.git_excludes,
            has_namespaces,
        )?;
        Ok(Arc::clone(known.insert(etc.into())))
    }

    /// Removes the folders that no live token has, and those that have outgrown their limit. This
    /// blocks.
    pub(crate) fn tidy(&self, live: &[String]) {
        // An idle daemon keeps no second process.
        self.spare.dismiss();
        let max_bytes = megabytes(self.settings.max_home_mb);
        self.scratch.tidy_homes(live, max_bytes);
        self.conversations.tidy(live, max_bytes);
    }
}

pub(crate) fn failed_start(error: io::Error) -> ToolError {
    match error.kind() {
        io::ErrorKind::ArgumentListTooLong => ErrorCode::TooLarge
            .with("The command is too long for the kernel. Pass long text as stdin."),
        io::ErrorKind::Unsupported => ErrorCode::Unavailable.with(error.to_string()),
        kind => {
            tracing::error!(%error, "a command could not be started");
            ErrorCode::Unavailable.with(format!(
                "The command could not be started ({kind}). \
                 Ask the operator to run toolbooth doctor."
            ))
        }
    }
}
