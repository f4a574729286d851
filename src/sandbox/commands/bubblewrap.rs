//! The first tier: new namespaces, in which only what is allowed is mounted.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::helper::Confinement;
use super::host_mounts::HostMounts;
use super::layout::{CLOSED_FILE, HOME};
use super::sandbox_spec::SandboxSpec;
use super::seccomp::{self, Restrictions};
use super::spec::Access;
use crate::contract::NetworkAccess;

#[derive(Debug)]
pub(crate) struct Bubblewrap {
    pub(super) program: PathBuf,
    /// This bubblewrap has `--bind-fd`, so a folder that is swapped for a link at the last moment
    /// cannot lead it astray.
    pub(super) binds_handles: bool,
    /// This bubblewrap has `--size`. Distributions have added that and `--bind-fd` separately.
    pub(super) can_limit_tmpfs: bool,
    /// It works inside a user namespace of its own making, so commands can share a network
    /// namespace.
    pub(super) can_nest: bool,
}

impl Bubblewrap {
    /// The command up to its program, which is only to be held while its network namespace is
    /// taken.
    pub(super) fn with_new_network(&self, host_mounts: &HostMounts) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir("/");
        command.args(["--unshare-user-try", "--unshare-net", "--die-with-parent"]);
        show_programs(&mut command, host_mounts);
        command.arg("--");
        command
    }

    /// The command up to its program. The workspace's masks are mounted later.
    pub(super) fn command(
        &self,
        spec: &SandboxSpec<'_>,
        max_memory: u64,
        confinement: &mut Confinement,
    ) -> io::Result<Command> {
        let mut command = Command::new(&self.program);
        command
            .current_dir("/")
            .args(["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]);
        if let Some(loopback) = &spec.command.loopback {
            confinement.network = Some(loopback.namespace.try_clone()?);
            command.arg("--share-net");
        } else if spec.command.network == NetworkAccess::Full {
            command.arg("--share-net");
        }
        // A session has a CPU priority that any member can lower, and the helper's outlasts the
        // command.
        confinement.own_session = true;
        let filter = seccomp::to_file(&seccomp::filter(Restrictions::IN_NAMESPACES)?)?;
        command.arg("--seccomp").arg(confinement.pass_on(filter));

        mount_own_folders(&mut command, spec);
        let above = folders_above_mounts_in_tmp(spec);
        for folder in &above {
            command.arg("--tmpfs").arg(folder);
        }
        command.arg("--ro-bind").arg(spec.etc.path()).arg("/etc");
        command.args(["--proc", "/proc", "--dev", "/dev"]);
        // Files in `/dev/shm` take memory that belongs to no process.
        if self.can_limit_tmpfs && spec.home.is_some() {
            command.arg("--size").arg(max_memory.to_string());
            command.args(["--tmpfs", "/dev/shm"]);
            command.args(["--remount-ro", "/dev"]);
        }
        show_programs(&mut command, spec.host_mounts);
        hide_holes(&mut command, spec);
        self.mount_workspace(&mut command, spec, confinement)?;

        // A write that would vanish with the sandbox must fail, or the command would report
        // success.
        for folder in above {
            command.arg("--remount-ro").arg(folder);
        }
        if spec.home.is_some() {
            command.args(["--remount-ro", "/"]);
        }
        command
            .arg("--chdir")
            .arg(spec.root.absolute(&spec.command.cwd))
            .arg("--");
        Ok(command)
    }

    fn mount_workspace(
        &self,
        command: &mut Command,
        spec: &SandboxSpec<'_>,
        confinement: &mut Confinement,
    ) -> io::Result<()> {
        let writable = spec.writable();
        let mut bind = |command: &mut Command, option: &str, folder: &Path| -> io::Result<()> {
            let handle = spec.root.handle_of(folder)?;
            let place = spec.root.absolute(folder);
            if self.binds_handles {
                command
                    .arg(format!("{option}-fd"))
                    .arg(confinement.pass_on(handle))
                    .arg(place);
            } else {
                command.arg(option).args([&place, &place]);
            }
            Ok(())
        };
        if spec.command.access == Access::Hidden {
            command
                .arg("--dir")
                .arg(spec.root.absolute(&spec.command.cwd));
        } else if writable != [spec.base] {
            bind(command, "--ro-bind", spec.base)?;
        }
        for folder in writable {
            bind(command, "--bind", folder)?;
        }
        Ok(())
    }
}

/// The command's `/tmp` and its home.
fn mount_own_folders(command: &mut Command, spec: &SandboxSpec<'_>) {
    let bind_temporary = if spec.is_temporary_read_only {
        "--ro-bind"
    } else {
        "--bind"
    };
    for (option, folder, place) in [
        (bind_temporary, spec.temporary, "/tmp"),
        ("--bind", spec.home, HOME),
    ] {
        match folder {
            Some(folder) => command.arg(option).arg(folder).arg(place),
            // The root is in memory and belongs to this command alone, so a plain folder in it is
            // private too.
            None => command.args(["--dir", place]),
        };
    }
}

fn hide_holes(command: &mut Command, spec: &SandboxSpec<'_>) {
    for hole in spec.host_mounts.holes(spec.root) {
        if hole.is_dir() {
            command.arg("--tmpfs").arg(hole);
        } else {
            let mask = spec.etc.path().join(CLOSED_FILE);
            command.arg("--ro-bind").arg(mask).arg(hole);
        }
    }
}

fn show_programs(command: &mut Command, host_mounts: &HostMounts) {
    for folder in &host_mounts.shown {
        command.arg("--ro-bind-try").args([folder, folder]);
    }
    for (link, target) in &host_mounts.links {
        // The stand-in for `/etc` has its links already, and a link at the top of `/tmp` would
        // outlast the command.
        if !link.starts_with("/etc") && link.parent() != Some("/tmp".as_ref()) {
            command.arg("--symlink").args([target, link]);
        }
    }
}

/// Each gets a mount of its own. Otherwise the way to what is mounted below it would be made in the
/// conversation's folder, where an earlier command could have put a link.
fn folders_above_mounts_in_tmp(spec: &SandboxSpec<'_>) -> BTreeSet<PathBuf> {
    if spec.temporary.is_none() {
        return BTreeSet::new();
    }
    let base = spec.root.absolute(spec.base);
    let is_top = |folder: &&Path| folder.parent() == Some("/tmp".as_ref());
    let mounts: Vec<_> = spec.host_mounts.places().chain([base.as_path()]).collect();
    let tops = mounts
        .iter()
        .filter_map(|place| place.ancestors().find(is_top));
    tops.filter(|top| !mounts.contains(top))
        .map(Path::to_owned)
        .collect()
}
