//! The words that every other module shares.

mod any_tool;
mod call;
mod change;
mod changes;
mod chat;
mod command_end;
mod context;
mod effect;
mod error;
mod form;
mod hosts;
mod id;
pub(crate) mod json;
pub(crate) mod look_alikes;
mod mode;
mod path;
mod path_map;
mod per_token_limit;
pub(crate) mod plain;
mod plan;
pub(crate) mod review;
pub(crate) mod schema;
pub(crate) mod stream;
pub(crate) mod text;
mod time;
mod token;
mod tool;
pub(crate) mod undo;
mod user;

pub(crate) use any_tool::{AnyTool, Run};
pub use call::Call;
pub(crate) use call::{Observer, Progress};
pub(crate) use change::{Attributes, FileTime, Gaps, Inode, Kept, Node, PackSlot, Step, raw_path};
pub(crate) use changes::{ChangedPath, NetChange, PathChange, Refused};
pub(crate) use chat::Chat;
pub(crate) use command_end::{CommandEnd, JobEnd};
pub use context::ToolContext;
pub(crate) use context::{Origin, Replies};
pub(crate) use effect::{CommandEffect, CommandPart, Effect, GrantLimit, NetworkAccess, Preview};
pub(crate) use error::Result;
pub use error::{ErrorCode, ToolError};
pub(crate) use form::ToolForm;
pub(crate) use hosts::{
    ApprovalStatus, AskingCommand, HostApproval, HostRecord, HostVerdict, denied_host_note,
};
pub use id::CallId;
pub(crate) use id::{random_bytes, random_id};
pub(crate) use mode::Mode;
pub use path::WorkspacePath;
pub(crate) use path_map::PathMap;
pub(crate) use per_token_limit::{PerTokenLimit, Permit};
pub use plan::Plan;
pub(crate) use plan::{Footprint, Intent};
pub(crate) use time::Time;
pub(crate) use token::{Role, Token, TokenScope};
pub use tool::{Approval, Permission, Tool, ToolSpec};
pub(crate) use user::UserName;

/// Runs blocking work off the async threads. A panic in it resumes in the caller.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // Only a runtime that is shutting down cancels blocking work, and it drops this task too.
        Err(_) => std::future::pending().await,
    }
}
