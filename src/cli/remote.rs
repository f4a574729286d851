//! How a client command finds the daemon, and which token it uses.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::settings::SettingsArgs;
use super::{Result, output};
use crate::config::HttpUrl;
use crate::store::{BuiltIn, DataDir};
use crate::upstream::daemon::{DaemonClient, Events};

#[derive(clap::Args)]
pub(super) struct Remote {
    #[command(flatten)]
    pub settings: SettingsArgs,
    /// The daemon to use, with TOOLBOOTH_TOKEN [default: the one of the data directory]
    #[arg(long, global = true, env = "TOOLBOOTH_URL")]
    pub url: Option<HttpUrl>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Remote {
    pub(super) fn operator(&self) -> Result<DaemonClient> {
        self.connect(BuiltIn::Operator)
    }

    pub(super) fn agent(&self) -> Result<DaemonClient> {
        self.connect(BuiltIn::Agent)
    }

    fn connect(&self, role: BuiltIn) -> Result<DaemonClient> {
        let given = std::env::var("TOOLBOOTH_TOKEN")
            .ok()
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty());
        if let Some(url) = &self.url {
            // This machine's tokens are never sent to another address.
            let secret = given.ok_or("--url needs a token in TOOLBOOTH_TOKEN")?;
            return Ok(DaemonClient::new(url.0.clone(), secret, None)?);
        }
        let folder = self.settings.data_dir()?;
        let daemon = DataDir::running(&folder).ok_or_else(|| {
            format!(
                "no daemon is running on {}. Start one with \"toolbooth serve\", or pass \
                 --data-dir or --url. If that folder was removed under a daemon, put it back or \
                 stop that daemon",
                folder.display()
            )
        })?;
        let secret = match given.or_else(|| role.in_environment()) {
            Some(secret) => secret,
            None => secret_in_data_dir(&folder, role)?,
        };
        let url = daemon.url.parse()?;
        Ok(DaemonClient::new(url, secret, daemon.certificate)?)
    }

    /// The local daemon's workspace, where no program that this command starts may come from.
    pub(super) fn workspace(&self) -> PathBuf {
        let daemon = self
            .settings
            .data_dir()
            .ok()
            .and_then(|folder| DataDir::running(&folder));
        daemon.map_or("/nonexistent".into(), |daemon| daemon.workspace.into())
    }

    /// Waits for a daemon that went away to come back. A refused token ends the wait.
    pub(super) async fn reconnect(&self) -> Result<(DaemonClient, Events)> {
        eprintln!("The daemon is gone; waiting for it.");
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let Ok(daemon) = self.operator() else {
                continue;
            };
            match daemon.events().await {
                Ok(events) => return Ok((daemon, events)),
                Err(error) if error.code.http_status() < 500 => return Err(error.into()),
                Err(_) => {}
            }
        }
    }

    /// Prints a reply as JSON if that was asked for, and otherwise as `describe` puts it.
    pub(super) fn show<T: Serialize>(
        &self,
        reply: &T,
        describe: impl FnOnce(&T) -> String,
    ) -> Result {
        let text = if self.json {
            serde_json::to_string(reply)?
        } else {
            describe(reply)
        };
        output::line(&text)
    }
}

fn secret_in_data_dir(folder: &Path, role: BuiltIn) -> Result<String> {
    let file = role.file();
    match DataDir::read_line(folder, &file)? {
        Some(secret) => Ok(secret),
        None => Err(format!("{} has no {}. Set TOOLBOOTH_TOKEN", folder.display(), file).into()),
    }
}
