//! The rules that decide a call. Nothing here does I/O.

mod approvals;
mod grants;
mod likeness;
mod loops;
mod rate;
mod scope;
mod secrets;

pub(crate) use approvals::{ApprovalRequest, Approvals, Decision, Ticket};
pub(crate) use grants::{Grant, Grants};
pub(crate) use likeness::rule_for_the_like;
pub(crate) use loops::LoopGuard;
pub(crate) use rate::RateGuard;
pub(crate) use scope::{Policy, PolicyChange, Scope, paused_error};
pub(crate) use secrets::Secrets;
