//! `toolbooth init`

use std::io::Write;
use std::path::Path;

use super::settings::{DaemonArgs, SettingsArgs};
use super::{Result, output};
use crate::config::Settings;

const EXAMPLE: &str = include_str!("../../config/toolbooth.toml");

/// A key of the example file that a flag can set.
struct Override {
    table: &'static str,
    key: &'static str,
    value: Option<String>,
}

pub(super) fn init(settings: &SettingsArgs, args: &DaemonArgs) -> Result {
    let file = settings
        .config
        .clone()
        .or_else(Settings::default_file)
        .ok_or("there is no home folder; pass --config")?;
    let text = example_with(&overrides(settings, args)?);
    write_new(&file, &text).map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => {
            format!("{} exists already, and was left as it is", file.display())
        }
        _ => format!("{}: {error}", file.display()),
    })?;
    output::line(&format!(
        "Wrote {}. Edit it, then run \"toolbooth doctor\" and \"toolbooth serve\".",
        file.display()
    ))
}

fn overrides(settings: &SettingsArgs, args: &DaemonArgs) -> Result<[Override; 5]> {
    Ok([
        Override {
            table: "[server]",
            key: "listen",
            value: args.listen.map(|address| address.to_string()),
        },
        Override {
            table: "[server]",
            key: "data_dir",
            value: settings.data_dir.as_deref().map(absolute).transpose()?,
        },
        Override {
            table: "[workspace]",
            key: "root",
            value: args.workspace.as_deref().map(absolute).transpose()?,
        },
        Override {
            table: "[approvals]",
            key: "mode",
            value: args.mode.map(|mode| mode.to_string()),
        },
        Override {
            table: "[comfyui]",
            key: "url",
            value: args.comfyui_url.as_ref().map(|url| url.0.to_string()),
        },
    ])
}

fn absolute(path: &Path) -> std::io::Result<String> {
    Ok(std::path::absolute(path)?.display().to_string())
}

/// Each value takes the place of its key's commented line.
fn example_with(overrides: &[Override]) -> String {
    let mut table = "";
    let mut text = String::new();
    for line in EXAMPLE.lines() {
        if line.starts_with('[') {
            table = line;
        }
        let is_for_line =
            |it: &&Override| it.table == table && line.starts_with(&format!("#{} =", it.key));
        if let Some(Override { key, value, .. }) = overrides.iter().find(is_for_line)
            && let Some(value) = value
        {
            text += &format!("{key} = {}\n", toml::Value::from(value.as_str()));
        } else {
            text += &format!("{line}\n");
        }
    }
    text
}

fn write_new(file: &Path, text: &str) -> std::io::Result<()> {
    if let Some(folder) = file.parent() {
        std::fs::create_dir_all(folder)?;
    }
    std::fs::File::create_new(file)?.write_all(text.as_bytes())
}
