//! `toolbooth service`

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
    let flags = [
        (
            "--workspace",
            daemon.workspace.map(|_| root.display().to_string()),
        ),
        ("--listen", daemon.listen.map(|address| address.to_string())),
        ("--mode", daemon.mode.map(|mode| mode.to_string())),
        (
            "--comfyui-url",
            daemon.comfyui_url.map(|url| url.0.to_string()),
        ),
    ];
    let mut argv = settings.own_argv()?;
    argv.push("serve".to_owned());
    argv.extend(
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value?]))
            .flatten(),
    );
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
        unit.extend(
            std::env::var(name)
                .map(|value| format!("Environment={}\n", quoted(&format!("{name}={value}")))),
        );
    }
    unit += "\n[Install]\nWantedBy=default.target\n";
    if print {
        return output::line(&unit);
    }
    let folder = Settings::config_home()
        .ok_or("there is no home folder to put the unit in")?
        .join("systemd/user");
    let file = folder.join("toolbooth.service");
    std::fs::create_dir_all(&folder)
        .and_then(|()| std::fs::write(&file, unit))
        .map_err(|error| format!("{}: {error}", file.display()))?;
    output::line(&format!(
        "Wrote {}. Next:\n\n  systemctl --user daemon-reload\n  systemctl --user enable --now toolbooth\n  loginctl enable-linger     (to keep it running while you are logged out)",
        file.display()
    ))
}
