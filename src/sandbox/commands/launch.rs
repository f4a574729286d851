//! Starting one command in a tier: the helper runs it, the gate opens, and the masks are mounted.
//!
//! A token's loopback is made here too, since that also takes a run of bubblewrap.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::process::Command;

use super::bubblewrap::Bubblewrap;
use super::environment::Folders;
use super::gate::filter::Held;
use super::gate::{Area, Gate, Watcher};
use super::handshake::Handshake;
use super::helper::{self, Confinement, Supervised};
use super::loopback::Loopback;
use super::masks::MountedMasks;
use super::pty::Pty;
use super::sandbox_spec::SandboxSpec;
use super::spec::{Access, CommandSpec};
use super::{CommandSandbox, Tier, failed_start, landlock, layout};
use crate::config::megabytes;
use crate::sandbox::files::View;

pub(super) struct Launched {
    pub child: Supervised,
    pub gate: Option<Gate>,
    pub mounted: Option<MountedMasks>,
}

impl CommandSandbox {
    pub(super) fn launch(
        &self,
        tier: &Tier,
        view: &View,
        spec: &SandboxSpec<'_>,
        watcher: Option<Box<dyn Watcher>>,
    ) -> io::Result<Launched> {
        let mut confinement = Confinement::with_limits(&self.settings);
        let is_held_to_port = matches!(tier, Tier::Landlock(_)) && spec.command.proxy.is_some();
        let held = Held {
            writes: watcher.is_some(),
            tcp_sockets: is_held_to_port && self.gate.is_ok(),
        };
        let has_gate = held.writes || held.tcp_sockets;
        confinement.gate = has_gate.then_some(held);
        if spec.command.terminal {
            confinement.pty = Some(Pty::open()?);
        }
        let mut argv = self.executable_form(spec.command);
        let mut handshake = None;
        let command = match tier {
            Tier::Bubblewrap(bubblewrap) => {
                if spec.command.terminal {
                    argv = self.with_setsid(argv)?;
                }
                if !spec.masks.is_empty() {
                    let (ours, waiting) = Handshake::prepare(&argv, &mut confinement)?;
                    handshake = Some(ours);
                    argv = waiting;
                }
                let max_memory = megabytes(self.settings.max_memory_mb);
                let mut command = bubblewrap.command(spec, max_memory, &mut confinement)?;
                let folders = Folders {
                    home: Path::new(layout::HOME),
                    temporary: Path::new("/tmp"),
                };
                self.environment.apply(&mut command, spec, &folders);
                command.args(&argv);
                command
            }
            Tier::Landlock(abi) => {
                landlock::confine(*abi, spec, &mut confinement)?;
                self.plain_command(spec, &argv)
            }
            Tier::None => self.plain_command(spec, &argv),
        };
        let mut child = helper::confine(&command, confinement, &self.spare)?;

        // bubblewrap's own set-up passes the gate too, so the gate opens before the handshake.
        let mut gate = None;
        if has_gate {
            let listener = child.listener.take().ok_or(io::ErrorKind::NotConnected)?;
            let area = Area {
                root: Arc::clone(&self.root),
                writable: spec.writable().into_iter().map(Path::to_owned).collect(),
                is_built_by_bubblewrap: matches!(tier, Tier::Bubblewrap(_)),
            };
            gate = Some(Gate::open(listener, area, watcher)?);
        }
        let mounted = match handshake {
            Some(handshake) => {
                // Only the gate can replace an index that a copy is mounted over.
                let may_disguise = spec.command.access != Access::ReadWrite || gate.is_some();
                let disguises = may_disguise.then(|| Arc::clone(&spec.etc.disguises));
                MountedMasks::mount(handshake, child.mounter(), view, spec.masks, disguises)?
            }
            None => None,
        };
        Ok(Launched {
            child,
            gate,
            mounted,
        })
    }

    /// A program that may not be there is started by a shell, which then fails with the usual words
    /// and code.
    fn executable_form(&self, command: &CommandSpec) -> Vec<String> {
        if self.environment.find(&command.argv[0]).is_some() {
            return command.argv.clone();
        }
        if let Some(line) = &command.as_line {
            return self.shell.running(line);
        }
        let shell = ["/bin/sh", "-c", "exec \"$@\"", "sh"].map(str::to_owned);
        [&shell, &command.argv[..]].concat()
    }

    /// If bubblewrap itself had the terminal, Ctrl-C would end the sandbox and not just interrupt
    /// the program.
    fn with_setsid(&self, argv: Vec<String>) -> io::Result<Vec<String>> {
        let missing =
            "A terminal needs the program setsid. Ask the operator to install util-linux.";
        let setsid = self.environment.find("setsid");
        let setsid = setsid.ok_or_else(|| io::Error::new(io::ErrorKind::Unsupported, missing))?;
        let start = vec![
            setsid.to_string_lossy().into_owned(),
            "-c".to_owned(),
            "--".to_owned(),
        ];
        Ok([start, argv].concat())
    }

    /// For the tiers in which a command shares the machine's view of files.
    fn plain_command(&self, spec: &SandboxSpec<'_>, argv: &[String]) -> Command {
        let mut command = Command::new(&argv[0]);
        let folders = Folders {
            home: spec.home.unwrap_or(spec.etc.path()),
            temporary: spec.temporary.unwrap_or(spec.etc.path()),
        };
        self.environment.apply(&mut command, spec, &folders);
        let cwd = self.root.absolute(&spec.command.cwd);
        command.args(&argv[1..]).env("PWD", &cwd).current_dir(cwd);
        command
    }

    /// `None` unless the tier has loopbacks. This blocks.
    pub(crate) fn new_loopback(&self) -> crate::contract::Result<Option<Loopback>> {
        match &self.tier {
            Ok(Tier::Bubblewrap(bubblewrap)) if bubblewrap.can_nest => {
                let loopback = self.make_loopback(bubblewrap).map_err(failed_start)?;
                Ok(Some(loopback))
            }
            _ => Ok(None),
        }
    }

    /// bubblewrap makes the namespace, since some systems let no other program make a user
    /// namespace. This blocks.
    pub(super) fn make_loopback(&self, bubblewrap: &Bubblewrap) -> io::Result<Loopback> {
        let mut confinement = Confinement::default();
        let (handshake, waiting) = Handshake::prepare(&[], &mut confinement)?;
        let mut command = bubblewrap.with_new_network(&self.host_mounts);
        command.args(waiting);
        let mut child = helper::confine(&command, confinement, &self.spare)?;
        let namespace = handshake.namespace("net")?;
        drop(handshake);
        tokio::runtime::Handle::current().block_on(child.wait());
        self.spare.keep(child);
        let namespace =
            namespace.ok_or_else(|| io::Error::other("bubblewrap made no network namespace"))?;
        Ok(Loopback::new(namespace))
    }
}
