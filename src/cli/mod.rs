//! The command line.

mod serve;
mod settings;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::settings::SettingsArgs;

type Result<T = (), E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon
    Serve(serve::ServeArgs),
}

/// The whole of the `toolbooth` program.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let run = || -> Result {
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(match cli.command {
            Command::Serve(args) => serve::serve(&cli.settings, args),
        });
        // Work that is stuck in a system call must not keep the process alive.
        runtime.shutdown_background();
        result
    };
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("toolbooth: {error}");
            ExitCode::FAILURE
        }
    }
}
