//! What let a call run or stopped it, as the `decided_by` of its record names that.

use std::borrow::Cow;

use crate::policy::Unasked;

/// An attempt notes each check before making it, so the record of a refusal names the check.
#[derive(Clone, Copy)]
pub(super) enum DecidedBy<'a> {
    RateGuard,
    Scope,
    Arguments,
    IdempotencyKey,
    /// The tool's own `plan` failed.
    Plan,
    /// The plan met a path or an address that is out of bounds.
    Sandbox,
    /// The settings refuse the command.
    CommandList,
    LoopGuard,
    /// Too many of the token's calls wait for the operator.
    ApprovalLimit,
    /// The request for approval that has this id.
    Approval(&'a str),
    /// A rule by which no person is asked.
    Rule(&'a Unasked),
}

impl DecidedBy<'_> {
    /// These strings are stored in the log and published, so they must not change.
    pub(super) fn render(self) -> Cow<'static, str> {
        match self {
            Self::RateGuard => "rate_guard".into(),
            Self::Scope => "scope".into(),
            Self::Arguments => "arguments".into(),
            Self::IdempotencyKey => "idempotency_key".into(),
            Self::Plan => "plan".into(),
            Self::Sandbox => "sandbox".into(),
            Self::CommandList => "command_list".into(),
            Self::LoopGuard => "loop_guard".into(),
            Self::ApprovalLimit => "approval_limit".into(),
            Self::Approval(id) => format!("approval:{id}").into(),
            Self::Rule(Unasked::ToolNeverAsks) => "level:never".into(),
            Self::Rule(Unasked::Exemption(rule)) => format!("rule:{rule}").into(),
            Self::Rule(Unasked::Pane) => "token:pane".into(),
            Self::Rule(Unasked::InteractiveToken) => "token:interactive".into(),
            Self::Rule(Unasked::Grant(grant)) => format!("grant:{}", grant.id).into(),
            Self::Rule(Unasked::AutoMode) => "mode:auto".into(),
        }
    }
}
