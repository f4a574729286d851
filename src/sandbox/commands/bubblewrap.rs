//! The first tier: new namespaces, in which only what is allowed is mounted.

use std::io;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::helper::Confinement;
use super::scratch::{CLOSED_FOLDER, EMPTY_FOLDER};
use super::seccomp::{self, Restrictions};
use super::{Access, SandboxSpec};

/// Where a command finds its home.
pub(super) const HOME: &str = "/run/toolbooth-home";

#[derive(Debug)]
pub(crate) struct Bubblewrap {
    pub(super) program: PathBuf,
    /// It has `--bind-fd`, so a folder that is swapped for a link at the last moment cannot lead it astray.
    pub(super) binds_handles: bool,
}

impl Bubblewrap {
    /// The command up to its program.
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

        let empty = spec.etc.join(EMPTY_FOLDER);
        // Mounts allow no devices, so a masked file fails to open, and programs that look first see no file.
        let closed = spec.etc.join(CLOSED_FOLDER);
        let mask = |is_folder: bool| {
            if is_folder {
                closed.as_path()
            } else {
                Path::new("/dev/null")
            }
        };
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
            match hole.is_dir() {
                true => command.arg("--tmpfs").arg(hole),
                false => command.arg("--ro-bind").args([mask(false), hole]),
            };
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
        if !spec.masks.pinned.is_empty() {
            // A mount point cannot be renamed, even when it is covered. These are covered at once, so that
            // files can still be renamed into and out of the folders.
            bind(&mut command, "--ro-bind", spec.base)?;
            for folder in spec.masks.pinned.iter().rev() {
                command
                    .arg("--ro-bind")
                    .arg(&empty)
                    .arg(spec.root.absolute(folder));
            }
        }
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
        for path in spec
            .masks
            .read_only
            .iter()
            .map(|path| spec.root.absolute(path))
        {
            command.arg("--ro-bind").args([&path, &path]);
        }
        for (path, is_folder) in &spec.masks.hidden {
            command
                .arg("--ro-bind")
                .arg(mask(*is_folder))
                .arg(spec.root.absolute(path));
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
