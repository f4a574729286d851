//! Programs that the operator chose, run outside the sandbox as the operator would run them.

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

pub(super) fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

pub(super) fn login_name() -> String {
    std::env::var("USER").unwrap_or_else(|_| "toolbooth".to_owned())
}

/// The first executable of that name in these folders.
pub(crate) fn find_in(
    folders: impl IntoIterator<Item = impl AsRef<Path>>,
    program: &str,
) -> Option<PathBuf> {
    folders
        .into_iter()
        .map(|folder| folder.as_ref().join(program))
        .find(|path| is_executable(path))
}

/// The folders of `PATH` where an agent cannot have put a program: none in the workspace, and none
/// relative.
pub(crate) fn trusted_path(workspace: &Path) -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let is_trusted = |folder: &PathBuf| {
        folder.is_absolute()
            && folder
                .canonicalize()
                .is_ok_and(|real| !real.starts_with(workspace))
    };
    std::env::split_paths(&path).filter(is_trusted).collect()
}

/// A program of the operator's, with no input, and without the daemon's tokens in its environment.
pub(crate) fn command(
    workspace: &Path,
    program: &str,
    arguments: &[impl AsRef<OsStr>],
) -> io::Result<tokio::process::Command> {
    let path = trusted_path(workspace);
    let missing = || {
        io::Error::new(
            io::ErrorKind::NotFound,
            format!("{program} is not installed"),
        )
    };
    let mut command = tokio::process::Command::new(find_in(&path, program).ok_or_else(missing)?);
    command
        .args(arguments)
        .current_dir("/")
        .env("PATH", std::env::join_paths(path).unwrap_or_default());
    command
        .env_remove("TOOLBOOTH_OPERATOR_TOKEN")
        .env_remove("TOOLBOOTH_AGENT_TOKEN")
        .env_remove("TOOLBOOTH_TOKEN");
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    Ok(command)
}

/// Hands a URL or a file to the desktop. An opener that is still there after a moment has become
/// the viewer.
pub(crate) async fn open_on_desktop(workspace: &Path, target: &OsStr) -> io::Result<()> {
    let mut opener = command(workspace, "xdg-open", &[target])?
        .process_group(0)
        .spawn()?;
    match tokio::time::timeout(std::time::Duration::from_secs(1), opener.wait()).await {
        Ok(Ok(status)) if !status.success() => {
            Err(io::Error::other(format!("xdg-open failed ({status})")))
        }
        _ => Ok(()),
    }
}
