//! `toolbooth audit`

use std::io::{IsTerminal, Write};

use reqwest::Method;

use super::{Remote, Result, output};
use crate::contract::text;
use crate::store::Verification;
use crate::upstream::daemon::DaemonClient;

#[derive(clap::Subcommand)]
pub(super) enum AuditCommand {
    /// Check the hash chain, and print its head
    Verify {
        /// A head from an earlier check, which the log must still hold
        #[arg(long, value_name = "HASH")]
        head: Option<String>,
    },
    /// Print every record as JSON Lines
    Export,
}

pub(super) async fn run(remote: &Remote, command: AuditCommand) -> Result {
    let daemon = remote.operator()?;
    match command {
        AuditCommand::Verify { head } => verify(remote, &daemon, head).await,
        AuditCommand::Export => export(&daemon).await,
    }
}

async fn verify(remote: &Remote, daemon: &DaemonClient, head: Option<String>) -> Result {
    let spinner = output::spinner("Checking the chain");
    let request = daemon.request(Method::GET, &["v1", "audit", "verify"]);
    let result: Verification = daemon.json(request.query(&[("head", head)])).await?;
    drop(spinner);
    remote.show(&result, describe)?;
    match result.problem {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}

fn describe(result: &Verification) -> String {
    if result.valid {
        format!(
            "The log is valid: {} records.\n\
             Head: {}\n\
             Keep the head elsewhere, and pass it as --head next time.",
            result.records, result.head
        )
    } else {
        format!(
            "The log is NOT valid. {} records were found whole.",
            result.records
        )
    }
}

async fn export(daemon: &DaemonClient) -> Result {
    let request = daemon.request(Method::GET, &["v1", "audit"]);
    let mut response = daemon.send(request).await?;
    let mut stdout = std::io::stdout();
    let is_terminal = stdout.is_terminal();
    let spinner = (!is_terminal).then(|| output::spinner("Exporting"));
    let mut bytes = 0;
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| daemon.unreachable(&error))?
    {
        if is_terminal {
            stdout.write_all(text::visible(&String::from_utf8_lossy(&chunk)).as_bytes())?;
        } else {
            // A file must get the very bytes that were hashed.
            stdout.write_all(&chunk)?;
        }
        bytes += chunk.len() as u64;
        if let Some(spinner) = &spinner {
            spinner.set_message(format!("Exported {}", indicatif::HumanBytes(bytes)));
        }
    }
    Ok(())
}
