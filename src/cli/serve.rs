//! `toolbooth serve`

use std::io::{IsTerminal, Write};
use std::path::Path;

use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::Result;
use super::settings::{DaemonArgs, SettingsArgs};
use crate::contract::Mode;
use crate::daemon::Daemon;
use crate::sandbox::commands::Tier;
use crate::store::{BuiltIn, DataDir};

#[derive(clap::Args)]
pub(super) struct ServeArgs {
    #[command(flatten)]
    daemon: DaemonArgs,
    /// What to log, such as "debug" or "toolbooth=debug"
    #[arg(
        long,
        env = "TOOLBOOTH_LOG",
        value_name = "FILTER",
        default_value = "warn,toolbooth=info"
    )]
    log: String,
    /// How to write the log
    #[arg(
        long,
        env = "TOOLBOOTH_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn start_logging(args: &ServeArgs) -> Result {
    let filter = EnvFilter::try_new(&args.log).map_err(|error| format!("--log: {error}"))?;
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    match args.log_format {
        LogFormat::Text => logs
            .with_ansi(std::io::stderr().is_terminal())
            .with_target(false)
            .init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    Ok(())
}

pub(super) async fn serve(settings: &SettingsArgs, args: ServeArgs) -> Result {
    start_logging(&args)?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut signalled = async || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };

    crate::sandbox::system::allow_many_open_files();
    let daemon = Daemon::builder(settings.load(&args.daemon)?)
        .start()
        .await?;
    // A closed output is no reason to stop serving.
    drop(std::io::stdout().write_all(welcome(&daemon, settings)?.as_bytes()));
    drop(sd_notify::notify(&[NotifyState::Ready]));
    signalled().await;
    drop(sd_notify::notify(&[NotifyState::Stopping]));
    tracing::info!("stopping; a second signal ends the daemon at once");
    tokio::select! {
        () = daemon.stop() => Ok(()),
        () = signalled() => Err("stopped with calls under way".into()),
    }
}

fn welcome(daemon: &Daemon, settings: &SettingsArgs) -> Result<String> {
    let url = daemon.url();
    let folder = daemon.data_dir();
    let mut text = format!(
        "toolbooth {} is listening on {url}\n\n",
        env!("CARGO_PKG_VERSION")
    );
    text += &format!(
        "  Workspace       {}\n  Data            {}\n  API docs        {url}/docs\n",
        daemon.workspace().display(),
        folder.display()
    );
    text += &match daemon.sandbox() {
        Ok(Tier::Bubblewrap(_)) => "  Sandbox         bubblewrap\n".to_owned(),
        Ok(tier) => {
            format!(
                "  Sandbox         {}. {} See: toolbooth doctor\n",
                tier.name(),
                tier.gaps().first().unwrap_or(&"")
            )
        }
        Err(why) => format!("  Sandbox         none works, so commands are refused. {why}\n"),
    };
    text += match daemon.mode() {
        Mode::Ask => {
            "  Mode            ask. To ask only for what cannot be undone: toolbooth mode auto\n"
        }
        Mode::Auto => "  Mode            auto. Review what agents did with: toolbooth diff\n",
    };
    for (built_in, label) in [
        (BuiltIn::Agent, "Agent token   "),
        (BuiltIn::Operator, "Operator token"),
    ] {
        let shown = token_or_its_place(built_in, folder)?;
        text += &format!("  {label}  {shown}\n");
    }
    let program = settings.own_command()?;
    text += &format!(
        "\nGive the agent token to your frontend, and keep the operator token for approving. \
         Next:\n\n  \
         {program} console\n  \
         {program} connect open-webui     (or claude-desktop, cursor, curl, ...)\n\n"
    );
    Ok(text)
}

/// Tokens are shown only on a terminal, so that they end up in no service's log.
fn token_or_its_place(built_in: BuiltIn, folder: &Path) -> Result<String> {
    let stored = DataDir::read_line(folder, &built_in.file())?;
    if built_in.in_environment().is_some() {
        return Ok(format!("from {}", built_in.variable()));
    }
    Ok(match stored {
        Some(secret) if std::io::stdout().is_terminal() => secret,
        _ => format!("in {}", folder.join(built_in.file()).display()),
    })
}
