//! toolbooth gives remote AI agents approved, sandboxed and recorded tools on your machine.
//!
//! The library is for embedding the daemon with tools of your own. Implement [`Tool`], and register it:
//!
//! ```no_run
//! # async fn embed<T: toolbooth::Tool>(my_tool: T) -> Result<(), Box<dyn std::error::Error>> {
//! use toolbooth::{Daemon, Settings};
//!
//! let settings = Settings::default().with_workspace("notes");
//! let daemon = Daemon::builder(settings).tool(|_workspace| my_tool).start().await?;
//! tokio::signal::ctrl_c().await?;
//! daemon.stop().await;
//! # Ok(())
//! # }
//! ```
//!
//! The tool gets what the built-in ones have: schemas, validation, approvals, the audit log, and every
//! frontend. `examples/custom_tool.rs` is a whole program.

mod agent;
mod cli;
mod config;
mod contract;
mod daemon;
mod documents;
mod oauth;
mod policy;
mod registry;
mod sandbox;
mod server;
mod store;
mod tools;
mod upstream;

#[doc(hidden)]
pub use cli::main;
pub use config::{Settings, SettingsError};
pub use contract::{
    Approval, Call, CallId, ErrorCode, Permission, Plan, Tool, ToolContext, ToolError, ToolSpec,
    WorkspacePath,
};
pub use daemon::{Daemon, DaemonBuilder, StartError};
pub use tools::{Change, Workspace};
