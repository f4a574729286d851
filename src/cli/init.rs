//! `toolbooth init`

use std::io::Write;
use std::path::PathBuf;

use super::settings::{DaemonArgs, SettingsArgs};
use super::{Result, output};
use crate::config::Settings;

const EXAMPLE: &str = include_str!("../../config/toolbooth.toml");

pub(super) fn init(settings: &SettingsArgs, args: &DaemonArgs) -> Result {
    let file = settings
        .config
        .clone()
        .or_else(Settings::default_file)
        .ok_or("there is no home folder; pass --config")?;
    let absolute = |path: &Option<PathBuf>| {
        path.as_ref()
            .map(|path| std::path::absolute(path).map(|path| path.display().to_string()))
            .transpose()
    };
    let given = [
        (
            "[server]",
            "listen",
            args.listen.map(|address| address.to_string()),
        ),
        ("[server]", "data_dir", absolute(&settings.data_dir)?),
        ("[workspace]", "root", absolute(&args.workspace)?),
        (
            "[approvals]",
            "mode",
            args.mode.map(|mode| mode.to_string()),
        ),
        (
            "[comfyui]",
            "url",
            args.comfyui_url.as_ref().map(|url| url.0.to_string()),
        ),
    ];
    let (mut table, mut text) = ("", String::new());
    for line in EXAMPLE.lines() {
        table = if line.starts_with('[') { line } else { table };
        let set = given
            .iter()
            .find(|(owner, key, _)| *owner == table && line.starts_with(&format!("#{key} =")));
        text += &match set {
            Some((_, key, Some(value))) => {
                format!("{key} = {}\n", toml::Value::from(value.as_str()))
            }
            _ => format!("{line}\n"),
        };
    }
    let write = || {
        file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::File::create_new(&file)?.write_all(text.as_bytes())
    };
    write().map_err(|error| match error.kind() {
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
