//! The rules that decide a call. Nothing here does I/O.

mod approvals;
mod grants;
mod loops;
mod rate;
mod scope;
mod secret_formats;
mod secrets;
mod unasked;

pub(crate) use approvals::{ApprovalRequest, Approvals, Decision, Filed, Ticket};
pub(crate) use grants::{
    Grant, GrantedTool, Grants, in_words, suggested_grant, suggested_lasting_grant, unbound_limit,
};
pub(crate) use loops::LoopGuard;
pub(crate) use rate::RateGuard;
pub(crate) use scope::{Policy, PolicyChange, Scope, paused_error};
pub(crate) use secrets::Secrets;
pub(crate) use unasked::Unasked;
