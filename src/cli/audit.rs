//! `toolbooth audit`

use std::io::{IsTerminal, Write};

use reqwest::Method;

use super::{Remote, Result, output};
use crate::contract::text;
use crate::store::Verification;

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
        AuditCommand::Verify { head } => {
            let spinner = output::spinner("Checking the chain");
            let result: Verification = daemon
                .json(
                    daemon
                        .request(Method::GET, &["v1", "audit", "verify"])
                        .query(&[("head", head)]),
                )
                .await?;
            drop(spinner);
            remote.show(&result, |result| match result.valid {
                true => format!("The log is valid: {} records.\nHead: {}\nKeep the head elsewhere, and pass it as --head next time.", result.records, result.head),
                false => format!("The log is NOT valid. {} records were found whole.", result.records),
            })?;
            result.problem.map_or(Ok(()), |problem| Err(problem.into()))
        }
        AuditCommand::Export => {
            let mut response = daemon
                .send(daemon.request(Method::GET, &["v1", "audit"]))
                .await?;
            let is_shown = std::io::stdout().is_terminal();
            let (spinner, mut bytes) = ((!is_shown).then(|| output::spinner("Exporting")), 0);
            while let Some(chunk) = response
                .chunk()
                .await
                .map_err(|error| daemon.unreachable(&error))?
            {
                // A file must get the very bytes that were hashed.
                let shown = is_shown.then(|| text::visible(&String::from_utf8_lossy(&chunk)));
                std::io::stdout().write_all(shown.as_ref().map_or(&chunk, String::as_bytes))?;
                bytes += chunk.len() as u64;
                spinner.iter().for_each(|spinner| {
                    spinner.set_message(format!("Exported {}", indicatif::HumanBytes(bytes)))
                });
            }
            Ok(())
        }
    }
}
