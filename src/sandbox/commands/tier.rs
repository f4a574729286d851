//! The kinds of sandbox, and choosing one by trying it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::AsyncReadExt;

use super::bubblewrap::Bubblewrap;
use super::masks::Masks;
use super::{Access, CommandSandbox, CommandSpec, SandboxSpec, landlock};
use crate::config::SandboxChoice;
use crate::contract::text;
use crate::sandbox::host;

#[derive(Debug)]
pub(crate) enum Tier {
    Bubblewrap(Bubblewrap),
    /// With its ABI version.
    Landlock(u8),
    None,
}

impl Tier {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Bubblewrap(_) => "bubblewrap",
            Self::Landlock(_) => "landlock",
            Self::None => "none",
        }
    }

    /// What the tier does not stop.
    pub(crate) fn gaps(&self) -> Vec<&'static str> {
        match self {
            Self::Bubblewrap(_) => vec!["A denied file that appears while a command runs is not hidden from that command.", "Commands can read git's config and history, and so a denied file that was committed."],
            Self::Landlock(abi) => [
                Some("A command that may write can also read and change denied files such as .env, and the hooks and config in .git."),
                Some("A command that may write can change the mode and times of the user's files outside the workspace."),
                Some("A command sees the names of denied files, whether a file exists, and the arguments of the machine's processes, so keep tokens out of those. It shares /dev/shm with the machine."),
                (*abi < 6).then_some("A command can send signals to the user's other processes, and so can outlive its time limit."),
            ]
            .into_iter()
            .flatten()
            .collect(),
            Self::None => vec!["Commands are not confined at all: even listed ones can read the daemon's tokens, change any file, and use the network."],
        }
    }
}

pub(super) fn choose(sandbox: &CommandSandbox) -> Result<Tier, String> {
    let bubblewrap = || {
        let program = host::find_in(&sandbox.host_mounts.path, "bwrap")
            .ok_or("bubblewrap is not installed.")?;
        let with = |binds_handles| {
            trial(
                sandbox,
                Tier::Bubblewrap(Bubblewrap {
                    program: program.clone(),
                    binds_handles,
                }),
            )
        };
        with(true)
            .or_else(|_| with(false))
            .map_err(|cause| format!("bubblewrap fails ({cause}); user namespaces may be blocked."))
    };
    let landlock = || {
        let abi = landlock::kernel_abi().min(sandbox.settings.max_landlock_abi.unwrap_or(u8::MAX));
        if abi < 3 {
            return Err("Landlock needs ABI 3, which came with Linux 6.2.".to_owned());
        }
        if sandbox
            .host_mounts
            .private
            .iter()
            .any(|private| private.starts_with(sandbox.root.path()))
        {
            return Err("Landlock cannot hide the daemon's data directory or settings, which lie in the workspace; move them out.".to_owned());
        }
        if !Path::new("/proc/thread-self/children").exists() {
            return Err(
                "Landlock needs /proc/PID/children to end a command's processes.".to_owned(),
            );
        }
        trial(sandbox, Tier::Landlock(abi)).map_err(|cause| format!("Landlock fails ({cause})."))
    };
    let chosen = match sandbox.settings.sandbox {
        SandboxChoice::Auto => {
            bubblewrap().or_else(|first| landlock().map_err(|second| format!("{first} {second}")))
        }
        SandboxChoice::Bubblewrap => bubblewrap(),
        SandboxChoice::Landlock => landlock(),
        SandboxChoice::None => Ok(Tier::None),
    };
    chosen.map_err(|why| {
        format!(
            "{why} The operator can install bubblewrap, or change commands.sandbox; \"none\" runs commands unconfined."
        )
    })
}

fn trial(sandbox: &CommandSandbox, tier: Tier) -> Result<Tier, String> {
    let folder = sandbox
        .scratch
        .temporary()
        .map_err(|error| error.kind().to_string())?;
    let argv = ["/bin/sh", "-c", ":"].map(str::to_owned).to_vec();
    let spec = SandboxSpec {
        root: &sandbox.root,
        host_mounts: &sandbox.host_mounts,
        base: Path::new(""),
        command: &CommandSpec {
            argv,
            cwd: PathBuf::new(),
            access: Access::ReadOnly,
            network: false,
            home: None,
        },
        masks: &Masks::default(),
        etc: folder.path(),
        home: Some(folder.path()),
        temporary: Some(folder.path()),
    };
    let (mut child, mut errors) = (
        sandbox
            .launch(&tier, &spec)
            .map_err(|error| error.to_string())?,
        Vec::new(),
    );
    let ending = async {
        child.stderr.take()?.read_to_end(&mut errors).await.ok()?;
        child.wait().await
    };
    let ended = tokio::runtime::Handle::current()
        .block_on(async { tokio::time::timeout(Duration::from_secs(20), ending).await });
    match ended.map_err(|_| "it hangs")? {
        Some(0) => Ok(tier),
        _ => Err(text::shortened(String::from_utf8_lossy(&errors).trim(), 200).into_owned()),
    }
}
