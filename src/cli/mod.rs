//! The command line. Apart from `serve`, `init`, `doctor` and `service`, the commands are clients
//! of the daemon.

mod approvals;
mod audit;
mod calls;
mod connect;
mod console;
mod diff;
mod doctor;
mod grants;
mod init;
mod jobs;
mod mcp;
mod mode;
mod output;
mod prompt;
mod remote;
mod run;
mod serve;
mod service;
mod settings;
mod tokens;
mod tools;
mod undo;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::remote::Remote;
use self::settings::DaemonArgs;
use crate::contract::text;

type Result<T = (), E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

#[derive(Parser)]
#[command(
    version,
    about,
    after_help = "Client commands take their token from TOOLBOOTH_TOKEN, \
                  or else from the data directory."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Common options")]
    remote: Remote,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon
    Serve(serve::ServeArgs),
    /// Write a commented settings file
    Init(DaemonArgs),
    /// Check the settings, the data, the sandbox and each service
    Doctor(DaemonArgs),
    /// Open the console in a browser, signed in
    Console(console::ConsoleArgs),
    /// Print the settings that a frontend needs
    Connect(connect::ConnectArgs),
    /// List the tools that the agent token may call
    Tools,
    /// Call a tool with the agent token
    Call(tools::CallArgs),
    /// Give a task to the model of the settings, with the agent token's tools
    Run(run::RunArgs),
    /// Serve MCP on standard input and output, for desktop clients
    Mcp(mcp::McpArgs),
    /// Show the calls that wait for approval
    Approvals {
        /// Keep showing new ones. On a terminal, decide each as it comes
        #[arg(long)]
        watch: bool,
    },
    /// Let a waiting call run, or a command reach a host, once
    Approve(approvals::ApproveArgs),
    /// Refuse a waiting call
    Deny {
        id: String,
        /// It reaches the agent
        #[arg(long)]
        reason: Option<String>,
    },
    /// Let tools run unasked
    Grant(grants::GrantArgs),
    /// List the grants
    Grants,
    /// Take a grant back
    Revoke { id: String },
    /// Show or switch the mode. In auto, only what cannot be undone asks
    Mode(mode::ModeArgs),
    /// Refuse all calls, and stop those under way and their jobs
    Pause,
    /// End a pause
    Resume,
    /// List the commands that agents have left running, and tail, stop or open one
    Jobs {
        #[command(subcommand)]
        command: Option<jobs::JobCommand>,
    },
    /// List recorded calls
    Calls(calls::CallsArgs),
    /// Review the net change of a conversation, a token or a span of time
    Diff(diff::DiffArgs),
    /// Undo the file changes of a call, a conversation or a token
    Undo(undo::UndoArgs),
    /// Verify or export the audit log
    #[command(subcommand)]
    Audit(audit::AuditCommand),
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(tokens::TokenCommand),
    /// Run the daemon as a systemd service
    #[command(subcommand)]
    Service(service::ServiceCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

async fn dispatch(Cli { command, remote }: Cli) -> Result {
    let remote = &remote;
    let settings = &remote.settings;
    match command {
        Command::Serve(args) => serve::serve(settings, args).await,
        Command::Init(args) => init::init(settings, &args),
        Command::Doctor(args) => doctor::doctor(remote, &args).await,
        Command::Console(args) => console::console(remote, args).await,
        Command::Connect(args) => connect::connect(remote, args),
        Command::Tools => tools::list(remote).await,
        Command::Call(args) => tools::call(remote, args).await,
        Command::Run(args) => run::run(remote, args).await,
        Command::Mcp(args) => mcp::bridge(remote, args).await,
        Command::Approvals { watch: false } => approvals::list(remote).await,
        Command::Approvals { watch: true } => approvals::watch(remote).await,
        Command::Approve(args) => approvals::approve(remote, args).await,
        Command::Deny { id, reason } => approvals::deny(remote, &id, reason).await,
        Command::Grant(args) => grants::grant(remote, args).await,
        Command::Grants => grants::list(remote).await,
        Command::Revoke { id } => grants::revoke(remote, &id).await,
        Command::Mode(args) => mode::run(remote, args).await,
        Command::Pause => grants::set_paused(remote, true).await,
        Command::Resume => grants::set_paused(remote, false).await,
        Command::Jobs { command } => jobs::run(remote, command).await,
        Command::Calls(args) => calls::list(remote, args).await,
        Command::Diff(args) => diff::diff(remote, args).await,
        Command::Undo(args) => undo::undo(remote, args).await,
        Command::Audit(command) => audit::run(remote, command).await,
        Command::Token(command) => tokens::run(remote, command).await,
        Command::Service(command) => service::run(settings, command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "toolbooth", &mut script);
            output::line(&String::from_utf8(script)?)
        }
    }
}

/// One core is left to the log's thread, to file work and to commands. An async thread for it
/// would find little to do, and waking it would slow each call.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        builder.worker_threads(cores.max(2) - 1);
    }
    builder.enable_all().build()
}

fn run_to_end(cli: Cli) -> Result {
    crate::sandbox::name_service::keep_to_built_in_sources();
    let runtime = runtime()?;
    let result = runtime.block_on(dispatch(cli));
    // Work that is stuck in a system call must not keep the process alive.
    runtime.shutdown_background();
    result
}

/// The whole of the `toolbooth` program.
pub fn main() -> ExitCode {
    let Err(error) = run_to_end(Cli::parse()) else {
        return ExitCode::SUCCESS;
    };
    // A reader such as `head` has had enough.
    if let Some(error) = error.downcast_ref::<std::io::Error>()
        && error.kind() == std::io::ErrorKind::BrokenPipe
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("toolbooth: {}", text::visible(&error.to_string()));
    ExitCode::FAILURE
}
