//! From flags, the environment and the file to settings. A flag beats the environment, which beats
//! the file.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::config::{HttpUrl, Settings, SettingsError};
use crate::contract::Mode;
use crate::sandbox::host;

#[derive(clap::Args)]
pub(super) struct SettingsArgs {
    /// The settings file [default: ~/.config/toolbooth/config.toml, if it exists]
    #[arg(long, global = true, env = "TOOLBOOTH_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where the tokens, the audit log and the undo journal are kept [default: ~/.local/share/toolbooth]
    #[arg(long, global = true, env = "TOOLBOOTH_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

/// What the commands that act as the daemon take besides.
#[derive(clap::Args, Default)]
pub(super) struct DaemonArgs {
    /// The folder that agents work in [default: the current one]
    #[arg(long, env = "TOOLBOOTH_WORKSPACE", value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1:7420]
    #[arg(long, env = "TOOLBOOTH_LISTEN", value_name = "ADDR")]
    pub listen: Option<SocketAddr>,
    /// What runs unasked [default: ask]
    #[arg(long, env = "TOOLBOOTH_MODE")]
    pub mode: Option<Mode>,
    /// ComfyUI's address, such as http://127.0.0.1:8188. It turns the ComfyUI tools on
    #[arg(long, env = "TOOLBOOTH_COMFYUI_URL", value_name = "URL")]
    pub comfyui_url: Option<HttpUrl>,
}

impl SettingsArgs {
    /// This program's path, and the flags that lead it to the same daemon from any folder.
    pub(super) fn own_argv(&self) -> std::io::Result<Vec<String>> {
        let mut argv = vec![std::env::current_exe()?.display().to_string()];
        for (flag, path) in [("--config", &self.config), ("--data-dir", &self.data_dir)] {
            if let Some(path) = path {
                argv.extend([
                    flag.to_owned(),
                    std::path::absolute(path)?.display().to_string(),
                ]);
            }
        }
        Ok(argv)
    }

    /// [`Self::own_argv`], as a person would type it.
    pub(super) fn own_command(&self) -> super::Result<String> {
        let mut argv = self.own_argv()?;
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        if let Some(found) = host::find_in(std::env::split_paths(&search_path), "toolbooth")
            && let Ok(found) = found.canonicalize()
            && *found == *argv[0]
        {
            "toolbooth".clone_into(&mut argv[0]);
        }
        Ok(shlex::try_join(argv.iter().map(String::as_str))?)
    }

    pub(super) fn data_dir(&self) -> Result<PathBuf, SettingsError> {
        self.load(&DaemonArgs::default())?.data_dir()
    }

    pub(super) fn load(&self, daemon: &DaemonArgs) -> Result<Settings, SettingsError> {
        let file = self
            .config
            .clone()
            .or_else(|| Settings::default_file().filter(|file| file.exists()));
        let mut settings = file.map(Settings::load).transpose()?.unwrap_or_default();
        settings.server.data_dir = self.data_dir.clone().or(settings.server.data_dir);
        settings.workspace.root = daemon.workspace.clone().or(settings.workspace.root);
        settings.server.listen = daemon.listen.unwrap_or(settings.server.listen);
        settings.approvals.mode = daemon.mode.unwrap_or(settings.approvals.mode);
        settings.comfyui.url = daemon.comfyui_url.clone().or(settings.comfyui.url);
        Ok(settings)
    }
}
