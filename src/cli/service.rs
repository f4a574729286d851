//! `toolbooth service`

use std::path::Path;

use super::settings::{DaemonArgs, SettingsArgs};
use super::{Result, output};
use crate::config::Settings;

/// The system unit is the one source of the hardening. Its lines after this mark are for it alone.
const SYSTEM_UNIT: &str = include_str!("../../config/toolbooth.service");
const SYSTEM_ONLY: &str = "# For a system service:";

#[derive(clap::Subcommand)]
pub(super) enum ServiceCommand {
    /// Write a systemd user unit that runs the daemon with these flags
    Install {
        #[command(flatten)]
        daemon: DaemonArgs,
        /// Print the unit instead of writing it
        #[arg(long)]
        print: bool,
    },
}

/// One word of a unit file, in which `%` would be a specifier.
fn quoted(word: &str) -> String {
    serde_json::Value::from(word).to_string().replace('%', "%%")
}

pub(super) fn run(
    settings: &SettingsArgs,
    ServiceCommand::Install { daemon, print }: ServiceCommand,
) -> Result {
    let loaded = settings.load(&daemon)?;
    let root = loaded
        .workspace
        .root
        .as_ref()
        .ok_or("name the folder that agents work in, with --workspace or workspace.root")?;
    let root = root
        .canonicalize()
        .map_err(|error| format!("the workspace {}: {error}", root.display()))?;
    let unit = user_unit(&serve_argv(settings, &daemon, &root)?);
    if print {
        return output::line(&unit);
    }
    install(&unit)
}

/// The command that serves with the flags that were given.
fn serve_argv(settings: &SettingsArgs, daemon: &DaemonArgs, root: &Path) -> Result<Vec<String>> {
    let mut argv = settings.own_argv()?;
    argv.push("serve".to_owned());
    let mut add_flag = |flag: &str, value: String| argv.extend([flag.to_owned(), value]);
    if daemon.workspace.is_some() {
        add_flag("--workspace", root.display().to_string());
    }
    if let Some(address) = daemon.listen {
        add_flag("--listen", address.to_string());
    }
    if let Some(mode) = daemon.mode {
        add_flag("--mode", mode.to_string());
    }
    if let Some(url) = &daemon.comfyui_url {
        add_flag("--comfyui-url", url.0.to_string());
    }
    Ok(argv)
}

fn user_unit(argv: &[String]) -> String {
    let words: Vec<_> = argv
        .iter()
        .map(|word| quoted(word).replace('$', "$$"))
        .collect();

    let mut unit = SYSTEM_UNIT
        .find("[Unit]")
        .zip(SYSTEM_UNIT.find(SYSTEM_ONLY))
        .map_or("", |(from, to)| &SYSTEM_UNIT[from..to])
        .to_owned();
    unit += &format!(
        "ExecStart={}\n# Commands find the toolchains that the installing shell found.\n",
        words.join(" ")
    );
    for name in ["PATH", "XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
        if let Ok(value) = std::env::var(name) {
            unit += &format!("Environment={}\n", quoted(&format!("{name}={value}")));
        }
    }
    unit += "\n[Install]\nWantedBy=default.target\n";
    unit
}

fn install(unit: &str) -> Result {
    let folder = Settings::config_home()
        .ok_or("there is no home folder to put the unit in")?
        .join("systemd/user");
    let file = folder.join("toolbooth.service");
    std::fs::create_dir_all(&folder)
        .and_then(|()| std::fs::write(&file, unit))
        .map_err(|error| format!("{}: {error}", file.display()))?;
    output::line(&format!(
        "Wrote {}. Next:\n\n  \
         systemctl --user daemon-reload\n  \
         systemctl --user enable --now toolbooth\n  \
         loginctl enable-linger     (to keep it running while you are logged out)",
        file.display()
    ))
}
