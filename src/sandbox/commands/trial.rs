//! Choosing the tier, and finding out whether the gate works, by running a command.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::io::AsyncReadExt;

use super::bubblewrap::Bubblewrap;
use super::etc::Etc;
use super::gate::{HeldCall, Verdict, Watcher};
use super::masks::Masks;
use super::sandbox_spec::SandboxSpec;
use super::{Access, CommandSandbox, CommandSpec, Tier, landlock};
use crate::config::SandboxChoice;
use crate::contract::text;
use crate::sandbox::files::View;
use crate::sandbox::host;

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// A tier that works, and whether the gate works in it or why not.
pub(super) struct Choice {
    pub tier: Tier,
    pub gate: Result<(), String>,
    /// Why a stronger tier, which was tried first, is not used.
    pub fallback_reason: Option<String>,
}

pub(super) fn choose(sandbox: &CommandSandbox) -> Result<Choice, String> {
    let chosen = match sandbox.settings.sandbox {
        SandboxChoice::Auto => try_each_tier(sandbox),
        SandboxChoice::Bubblewrap => try_bubblewrap(sandbox),
        SandboxChoice::Landlock => try_landlock(sandbox),
        SandboxChoice::None => Ok(Choice {
            tier: Tier::None,
            fallback_reason: None,
            gate: Err(
                "commands run with no sandbox (commands.sandbox), and can change any file"
                    .to_owned(),
            ),
        }),
    };
    chosen.map_err(|why| {
        format!(
            "{why} The operator can install bubblewrap, or change commands.sandbox; \
             \"none\" runs commands unconfined."
        )
    })
}

/// The stronger tier comes first.
fn try_each_tier(sandbox: &CommandSandbox) -> Result<Choice, String> {
    let why_no_bubblewrap = match try_bubblewrap(sandbox) {
        Ok(choice) => return Ok(choice),
        Err(why) => why,
    };
    match try_landlock(sandbox) {
        Ok(choice) => Ok(Choice {
            fallback_reason: Some(why_no_bubblewrap),
            ..choice
        }),
        Err(why_no_landlock) => Err(format!("{why_no_bubblewrap} {why_no_landlock}")),
    }
}

fn try_bubblewrap(sandbox: &CommandSandbox) -> Result<Choice, String> {
    let program =
        host::find_in(&sandbox.host_mounts.path, "bwrap").ok_or("bubblewrap is not installed.")?;
    // Each ability is tried before its lack, and the first set that works is taken.
    let mut cause = String::new();
    for can_nest in [true, false] {
        for binds_handles in [true, false] {
            for can_limit_tmpfs in [true, false] {
                let bubblewrap = Bubblewrap {
                    program: program.clone(),
                    binds_handles,
                    can_limit_tmpfs,
                    can_nest,
                };
                match try_tier(sandbox, Tier::Bubblewrap(bubblewrap)) {
                    Ok(choice) => return Ok(choice),
                    Err(why) => cause = why,
                }
            }
        }
    }
    Err(explain_bubblewrap_failure(sandbox, &cause))
}

fn explain_bubblewrap_failure(sandbox: &CommandSandbox, cause: &str) -> String {
    let read_paths = sandbox.settings.read_paths.iter();
    let names_read_path = read_paths
        .filter_map(|path| path.canonicalize().ok())
        .any(|path| cause.contains(&*path.to_string_lossy()));
    if names_read_path {
        format!("bubblewrap fails ({cause}), on a path of commands.read_paths.")
    } else {
        format!("bubblewrap fails ({cause}); user namespaces may be blocked.")
    }
}

fn try_landlock(sandbox: &CommandSandbox) -> Result<Choice, String> {
    let abi = landlock::kernel_abi().min(sandbox.settings.max_landlock_abi.unwrap_or(u8::MAX));
    if abi < 3 {
        return Err("Landlock needs ABI 3, which came with Linux 6.2.".to_owned());
    }
    let mut private = sandbox.host_mounts.private.iter();
    if private.any(|private| private.starts_with(sandbox.root.path())) {
        let why = "Landlock cannot hide the daemon's data directory or settings, \
                   which lie in the workspace; move them out.";
        return Err(why.to_owned());
    }
    if !Path::new("/proc/thread-self/children").exists() {
        return Err("Landlock needs /proc/PID/children to end a command's processes.".to_owned());
    }
    try_tier(sandbox, Tier::Landlock(abi)).map_err(|cause| format!("Landlock fails ({cause})."))
}

/// Finds out whether held calls can be looked into. `None` until one has come.
#[derive(Clone, Default)]
struct Probe(Arc<Mutex<Option<Result<(), Errno>>>>);

impl Probe {
    /// After a command has run: whether the gate works, or why not.
    fn outcome(&self) -> Result<(), String> {
        match *self.0.lock() {
            Some(Ok(())) => Ok(()),
            Some(Err(errno)) => Err(format!(
                "the daemon may not read a command's memory ({}); \
                 kernel.yama.ptrace_scope must be 0 or 1",
                errno.kind()
            )),
            None => Err("the kernel holds no system call for the daemon".to_owned()),
        }
    }
}

impl Watcher for Probe {
    fn hold(&mut self, call: &HeldCall<'_>) -> Verdict {
        // The last call is the shell's own. Those before it are bubblewrap's.
        *self.0.lock() = Some(call.operation().map(drop));
        Verdict::Continue
    }
}

fn try_tier(sandbox: &CommandSandbox, tier: Tier) -> Result<Choice, String> {
    let probe = Probe::default();
    let gate = match run(sandbox, &tier, Some(Box::new(probe.clone()))) {
        Ok(()) => probe.outcome(),
        Err(error) => {
            // The gate is to blame only if the tier works without it.
            run(sandbox, &tier, None).map_err(|error| error.to_string())?;
            Err(explain_refused_listener(&error))
        }
    };
    Ok(Choice {
        tier,
        gate,
        fallback_reason: None,
    })
}

fn explain_refused_listener(error: &io::Error) -> String {
    if error.kind() == io::ErrorKind::ResourceBusy {
        let why = "the daemon itself runs under a seccomp listener, as in some WSL set-ups, \
                   and Linux allows only one";
        return why.to_owned();
    }
    format!("the kernel refuses a seccomp listener ({error})")
}

fn run(sandbox: &CommandSandbox, tier: &Tier, watcher: Option<Box<dyn Watcher>>) -> io::Result<()> {
    let folder = sandbox.scratch.temporary()?;
    let etc = Etc::for_trial(sandbox.scratch.temporary()?, &sandbox.host_mounts)?;
    let loopback = match tier {
        Tier::Bubblewrap(bubblewrap) if bubblewrap.can_nest => {
            Some(Arc::new(sandbox.make_loopback(bubblewrap)?))
        }
        _ => None,
    };
    let command = CommandSpec {
        loopback,
        argv: ["/bin/sh", "-c", "cd && : > probe"]
            .map(str::to_owned)
            .to_vec(),
        access: Access::ReadOnly,
        ..CommandSpec::default()
    };
    let spec = SandboxSpec {
        root: &sandbox.root,
        host_mounts: &sandbox.host_mounts,
        base: Path::new(""),
        command: &command,
        masks: &Masks::for_trial(),
        etc: &etc,
        is_temporary_read_only: false,
        home: Some(folder.path()),
        temporary: Some(folder.path()),
    };
    let mut launched = sandbox.launch(tier, &View::whole(&sandbox.root), &spec, watcher)?;
    let child = &mut launched.child;
    let mut errors = Vec::new();
    let ending = async {
        child.stderr.take()?.read_to_end(&mut errors).await.ok()?;
        child.wait().await
    };
    let ended = tokio::runtime::Handle::current()
        .block_on(async { tokio::time::timeout(TIME_LIMIT, ending).await });
    match ended {
        Ok(Some(0)) => Ok(()),
        Ok(_) => Err(io::Error::other(text::shortened(
            String::from_utf8_lossy(&errors).trim(),
            200,
        ))),
        Err(_) => Err(io::Error::other("it hangs")),
    }
}
