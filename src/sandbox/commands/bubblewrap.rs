//! The first tier: new namespaces, in which only what is allowed is mounted.

use std::io;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::scratch::{CLOSED_FOLDER, EMPTY_FOLDER};
use super::seccomp::{self, Restrictions};
use super::supervisor::{Confinement, memory_file};
use super::{Access, Cell};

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
        cell: &Cell<'_>,
        max_memory: u64,
        confinement: &mut Confinement,
    ) -> io::Result<Command> {
        let mut command = Command::new(&self.program);
        command
            .current_dir("/")
            .args(["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]);
        if cell.spec.network {
            command.arg("--share-net");
        }
        // A session has a CPU priority that any member can lower, and the supervisor's outlasts the command.
        confinement.own_session = true;
        let filter = memory_file(&seccomp::to_bytes(&seccomp::filter(
            Restrictions::IN_NAMESPACES,
        )?))?;
        command.arg("--seccomp").arg(confinement.pass_on(filter));

        let empty = cell.etc.join(EMPTY_FOLDER);
        // Mounts allow no devices, so a masked file fails to open, and programs that look first see no file.
        let closed = cell.etc.join(CLOSED_FOLDER);
        let mask = |is_folder: bool| {
            if is_folder {
                closed.as_path()
            } else {
                Path::new("/dev/null")
            }
        };
        // The root is in memory and belongs to this command alone, so a plain folder in it is private too.
        for (folder, place) in [(cell.temporary, "/tmp"), (cell.home, HOME)] {
            match folder {
                Some(folder) => command.arg("--bind").arg(folder).arg(place),
                None => command.args(["--dir", place]),
            };
        }
        // For a workspace deep in `/tmp`, the folders above it get a mount of their own, to be made read-only.
        let base = cell.root.absolute(cell.base);
        let above = base
            .ancestors()
            .skip(1)
            .find(|folder| cell.home.is_some() && folder.parent() == Some("/tmp".as_ref()));
        if let Some(folder) = above {
            command.arg("--tmpfs").arg(folder);
        }
        command.arg("--ro-bind").arg(cell.etc).arg("/etc");
        for folder in &cell.exposure.shown {
            command.arg("--ro-bind-try").args([folder, folder]);
        }
        for (link, target) in &cell.exposure.links {
            command.arg("--symlink").args([target, link]);
        }
        command.args(["--proc", "/proc", "--dev", "/dev"]);
        // Files there take memory that belongs to no process. The option is older than `--bind-fd`.
        if self.binds_handles && cell.home.is_some() {
            command.arg("--size").arg(max_memory.to_string()).args([
                "--tmpfs",
                "/dev/shm",
                "--remount-ro",
                "/dev",
            ]);
        }
        for hole in cell.exposure.holes(cell.root) {
            match hole.is_dir() {
                true => command.arg("--tmpfs").arg(hole),
                false => command.arg("--ro-bind").args([mask(false), hole]),
            };
        }

        let writable = cell.writable();
        let mut bind = |command: &mut Command, option: &str, folder: &Path| -> io::Result<()> {
            let (handle, place) = (cell.root.handle_of(folder)?, cell.root.absolute(folder));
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
        if !cell.masks.pinned.is_empty() {
            // A mount point cannot be renamed, even when it is covered. These are covered at once, so that
            // files can still be renamed into and out of the folders.
            bind(&mut command, "--ro-bind", cell.base)?;
            for folder in cell.masks.pinned.iter().rev() {
                command
                    .arg("--ro-bind")
                    .arg(&empty)
                    .arg(cell.root.absolute(folder));
            }
        }
        if cell.spec.access == Access::Hidden {
            command.arg("--dir").arg(cell.root.absolute(&cell.spec.cwd));
        } else if writable != [cell.base] {
            bind(&mut command, "--ro-bind", cell.base)?;
        }
        for folder in writable {
            bind(&mut command, "--bind", folder)?;
        }
        for path in cell
            .masks
            .read_only
            .iter()
            .map(|path| cell.root.absolute(path))
        {
            command.arg("--ro-bind").args([&path, &path]);
        }
        for (path, is_folder) in &cell.masks.hidden {
            command
                .arg("--ro-bind")
                .arg(mask(*is_folder))
                .arg(cell.root.absolute(path));
        }
        // A write that would vanish with the sandbox must fail, or the command would report success.
        for folder in above.into_iter().chain(cell.home.map(|_| Path::new("/"))) {
            command.arg("--remount-ro").arg(folder);
        }
        command
            .arg("--chdir")
            .arg(cell.root.absolute(&cell.spec.cwd))
            .arg("--");
        Ok(command)
    }
}
