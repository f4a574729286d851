//! The first tier: new namespaces, in which only what is allowed is mounted.

use std::io;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::helper::Confinement;
use super::scratch::CLOSED_FILE;
use super::seccomp::{self, Restrictions};
use super::spec::{Access, SandboxSpec};

/// Where a command finds its home.
pub(super) const HOME: &str = "/run/toolbooth-home";

#[derive(Debug)]
pub(crate) struct Bubblewrap {
    pub(super) program: PathBuf,
    /// It has `--bind-fd`, so a folder that is swapped for a link at the last moment cannot lead it astray.
    pub(super) binds_handles: bool,
}

impl Bubblewrap {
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
        if spec.command.network {
            command.arg("--share-net");
        }
        // A session has a CPU priority that any member can lower, and the helper's outlasts the command.
        confinement.own_session = true;
        let filter = seccomp::to_file(&seccomp::filter(Restrictions::IN_NAMESPACES)?)?;
        command.arg("--seccomp").arg(confinement.pass_on(filter));

        // The root is in memory and belongs to this command alone, so a plain folder in it is private too.
        for (folder, place) in [(spec.temporary, "/tmp"), (spec.home, HOME)] {
            match folder {
                Some(folder) => command.arg("--bind").arg(folder).arg(place),
                None => command.args(["--dir", place]),
            };
        }
        // For a workspace deep in `/tmp`, the folders above it get a mount of their own, to be made read-only.
        let base = spec.root.absolute(spec.base);
        let above = base
            .ancestors()
            .skip(1)
            .find(|folder| spec.home.is_some() && folder.parent() == Some("/tmp".as_ref()));
        if let Some(folder) = above {
            command.arg("--tmpfs").arg(folder);
        }
        command.arg("--ro-bind").arg(spec.etc).arg("/etc");
        for folder in &spec.host_mounts.shown {
            command.arg("--ro-bind-try").args([folder, folder]);
        }
        for (link, target) in &spec.host_mounts.links {
            command.arg("--symlink").args([target, link]);
        }
        command.args(["--proc", "/proc", "--dev", "/dev"]);
        // Files there take memory that belongs to no process. The option is older than `--bind-fd`.
        if self.binds_handles && spec.home.is_some() {
            command.arg("--size").arg(max_memory.to_string()).args([
                "--tmpfs",
                "/dev/shm",
                "--remount-ro",
                "/dev",
            ]);
        }
        for hole in spec.host_mounts.holes(spec.root) {
            if hole.is_dir() {
                command.arg("--tmpfs").arg(hole);
            } else {
                command
                    .arg("--ro-bind")
                    .args([&spec.etc.join(CLOSED_FILE), hole]);
            }
        }

        let writable = spec.writable();
        let mut bind = |command: &mut Command, option: &str, folder: &Path| -> io::Result<()> {
            let (handle, place) = (spec.root.handle_of(folder)?, spec.root.absolute(folder));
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
            bind(&mut command, "--ro-bind", spec.base)?;
        }
        for folder in writable {
            bind(&mut command, "--bind", folder)?;
        }
        // A write that would vanish with the sandbox must fail, or the command would report success.
        for folder in above.into_iter().chain(spec.home.map(|_| Path::new("/"))) {
            command.arg("--remount-ro").arg(folder);
        }
        command
            .arg("--chdir")
            .arg(spec.root.absolute(&spec.command.cwd))
            .arg("--");
        Ok(command)
    }
}
