//! `run_shell_command` for the person: it starts their shell.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use crate::config::Unlisted;
use crate::contract::{Call, ErrorCode, NetworkAccess, Permission, Plan, Result, Tool, ToolSpec};
use crate::sandbox::commands::{Conversation, GitUse, Tier};
use crate::tools::NoArguments;
use crate::tools::commands::invocation::Invocation;
use crate::tools::commands::job::Job;
use crate::tools::commands::planning::Request;
use crate::tools::commands::shell::CommandLine;
use crate::tools::commands::{Runner, command_tool};

const TIME_LIMIT: Duration = Duration::from_secs(7 * 86_400);
/// A shell that no socket takes within this time is ended.
const ATTACH_TIME: Duration = Duration::from_secs(30);

pub(in crate::tools::commands) struct OpenShell(pub Arc<Runner>);

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::commands) struct Output {
    id: String,
}

impl Tool for OpenShell {
    type Input = NoArguments;
    type Output = Output;
    type Prepared = Invocation;

    fn spec(&self) -> ToolSpec {
        command_tool("run_shell_command", "Open the user's own shell.")
    }

    async fn plan(&self, call: &Call, _: NoArguments) -> Result<Plan<Invocation>> {
        // One approval or grant would otherwise stand for all that is typed afterwards.
        if !call.context.acts_by_pane() {
            return Err(ErrorCode::ToolNotAllowed.with(
                "The shell needs a token with pane. \
                 The operator can make one with: toolbooth token create NAME --pane",
            ));
        }
        let sandbox = &self.0.sandbox;
        let tier = sandbox.usable_tier()?;
        let line = CommandLine::of_words(sandbox.shell.interactive())?;
        if sandbox.settings.unlisted == Unlisted::Deny
            || line.denied_by(&sandbox.settings.deny).is_some()
        {
            return Err(ErrorCode::CommandNotAllowed
                .with("The operator allows no shell (commands.unlisted, commands.deny)."));
        }
        let has_hosts =
            call.permissions.contains(&Permission::Network) && tier.why_no_proxy().is_none();
        let request = Request {
            line,
            cwd: None,
            stdin: None,
            timeout_secs: None,
            background: true,
            terminal: true,
            network: if has_hosts {
                NetworkAccess::Hosts
            } else {
                NetworkAccess::None
            },
            may_write: true,
            is_listed: false,
            undo: true,
            reveal: Vec::new(),
        };
        let mut plan = self.0.plan(call, request).await?.open_ended();
        let owner = call.context.token.shell_identity();
        let invocation = &mut plan.prepared;
        invocation.time_limit = TIME_LIMIT;
        invocation.spec.is_user_shell = true;
        invocation.spec.git_use = GitUse::AmongOthers;
        invocation.spec.home = Some(owner.clone());
        invocation.spec.conversation = Some(Conversation {
            token: owner,
            session: call.context.session.clone(),
        });
        if matches!(tier, Tier::None) {
            plan = plan.always_asking("With no sandbox, this shell has all of your own rights.");
        }
        Ok(plan.summary("Open the user's own shell in Open WebUI"))
    }

    async fn run(&self, call: &Call, invocation: Invocation) -> Result<Output> {
        let job = self.0.start_user_shell(call, invocation).await?;
        let id = job.id.clone();
        tokio::spawn(stop_unless_attached(job));
        Ok(Output { id })
    }
}

async fn stop_unless_attached(job: Arc<Job>) {
    let has_ended = tokio::time::timeout(ATTACH_TIME, job.ended()).await.is_ok();
    if !has_ended && !job.is_attached_to_browser() {
        job.stop.cancel();
    }
}
