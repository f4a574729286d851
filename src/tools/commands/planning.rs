//! Turning what a tool wants run into a plan that the registry can judge.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::invocation::Invocation;
use super::reveal;
use super::runner::Runner;
use super::shell::CommandLine;
use crate::contract::{
    Call, CommandEffect, Effect, ErrorCode, NetworkAccess, Permission, Plan, Result, blocking, text,
};
use crate::sandbox::commands::{Access, CommandSpec, Conversation, Tier};
use crate::sandbox::files::{LastLink, View};

const LISTED_TIME_LIMIT: Duration = Duration::from_secs(10);
/// In auto mode, a command asks unless the journal has this much room.
/// It takes more as it needs it.
const LEAST_ROOM_BYTES: u64 = 64 << 10;

/// What a tool wants run.
pub(super) struct Request<'a> {
    pub line: CommandLine,
    pub cwd: Option<&'a str>,
    pub stdin: Option<String>,
    pub timeout_secs: Option<u32>,
    pub background: bool,
    pub terminal: bool,
    pub network: NetworkAccess,
    pub may_write: bool,
    /// It is in `commands.allow`, so it runs unasked and read-only.
    pub is_listed: bool,
    pub undo: bool,
    pub reveal: Vec<String>,
}

/// Adds what the registry weighs of a command, and so also of input to it.
pub(super) fn with_risks<P>(plan: Plan<P>, effect: CommandEffect, warnings: &[String]) -> Plan<P> {
    let mut plan = asking_if_revealing(plan, &effect);
    for warning in warnings {
        plan = plan.warning(warning);
    }
    if effect.undoable {
        plan = plan.needs_room(LEAST_ROOM_BYTES);
    }
    plan.effect(Effect::Command(effect))
}

fn asking_if_revealing<P>(plan: Plan<P>, effect: &CommandEffect) -> Plan<P> {
    if effect.reveal.is_empty() {
        return plan;
    }
    let files: Vec<_> = effect
        .reveal
        .iter()
        .map(|path| text::quoted(path))
        .collect();
    plan.always_asking(format!(
        "It can read the secrets in {}. They are masked in its output, but it can copy or encode \
         them.",
        files.join(", ")
    ))
}

fn access_of(call: &Call, request: &Request<'_>) -> Access {
    let has = |permission| call.permissions.contains(&permission);
    if !has(Permission::Read) {
        Access::Hidden
    } else if has(Permission::Write) && request.may_write && !request.is_listed {
        Access::ReadWrite
    } else {
        Access::ReadOnly
    }
}

/// The denied files that the command is to be shown.
async fn locate_revealed(view: &View, asked: Vec<String>, access: Access) -> Result<Vec<PathBuf>> {
    if asked.is_empty() {
        return Ok(Vec::new());
    }
    if access == Access::Hidden {
        return Err(ErrorCode::AccessDenied
            .with("reveal needs the read permission, which this token lacks."));
    }
    let view = view.clone();
    blocking(move || reveal::locate(&view, &asked)).await
}

/// The conversation whose temporary folder the command gets.
///
/// A listed command could only read that folder. Unless its line names the folder, it gets an
/// empty one to write in.
fn conversation_of(call: &Call, line: &CommandLine, is_listed: bool) -> Option<Conversation> {
    let is_in_line = |name: &&str| line.text.contains(name);
    if is_listed && !["TMPDIR", "/tmp"].iter().any(is_in_line) {
        return None;
    }
    Some(Conversation {
        token: call.context.token.identity(),
        session: call.context.session.clone(),
    })
}

impl Runner {
    pub(super) async fn plan(&self, call: &Call, request: Request<'_>) -> Result<Plan<Invocation>> {
        let tier = self.sandbox.usable_tier()?;
        if request.network == NetworkAccess::Hosts
            && let Some(why) = tier.why_no_proxy()
        {
            return Err(ErrorCode::Unavailable.with(format!(
                "network \"hosts\" does not work here, because {why}. Call again with network \
                 \"full\"."
            )));
        }
        let mut invocation = self.invocation_for(call, request, tier).await?;

        let summary = invocation.summary();
        let warnings = invocation.find_warnings(&self.sandbox, tier);
        invocation.warnings.clone_from(&warnings);
        let effect = invocation.effect.clone();
        let is_listed = invocation.is_listed;
        let mut plan = with_risks(Plan::new(invocation), effect, &warnings);
        if is_listed {
            plan = plan.exempt("commands.allow");
        }
        Ok(plan.summary(summary))
    }

    /// Checks the request, and decides what the command may do. The warnings are left empty.
    async fn invocation_for(
        &self,
        call: &Call,
        request: Request<'_>,
        tier: &Tier,
    ) -> Result<Invocation> {
        let time_limit = self.time_limit(&request)?;
        let cwd = request.cwd.unwrap_or(".").to_owned();
        let (view, folder) = self
            .workspace
            .with_view(call, move |view| {
                let folder = view.check_exists(view.resolve(&cwd, LastLink::Follow)?)?;
                Ok((view, folder))
            })
            .await?;
        let folder = folder.folder()?;
        let access = access_of(call, &request);
        let revealed = locate_revealed(&view, request.reveal, access).await?;

        let is_online = request.network != NetworkAccess::None;
        let is_confined = !matches!(tier, Tier::None);
        let can_write = access == Access::ReadWrite || (!is_confined && !request.is_listed);
        let not_undoable = if can_write {
            self.why_not_undoable(request.undo)
        } else {
            None
        };
        let read_only = access != Access::ReadWrite && !is_online && is_confined;
        let line = request.line;
        let effect = CommandEffect {
            argv: line.argv.clone(),
            cwd: folder.in_workspace(),
            // Keys can start any program from a pager or an editor.
            shell: line.is_shell || (request.terminal && request.stdin.is_some()),
            input: request.stdin.is_some(),
            network: request.network,
            read_only,
            undoable: is_confined && !read_only && not_undoable.is_none(),
            reveal: revealed
                .iter()
                .map(|path| path.to_string_lossy().into_owned())
                .collect(),
        };
        let spec = CommandSpec {
            conversation: conversation_of(call, &line, request.is_listed),
            argv: line.argv.clone(),
            as_line: line.for_shell(),
            cwd: folder.real().to_owned(),
            access,
            network: request.network,
            proxy: None,
            loopback: None,
            terminal: request.terminal,
            is_user_shell: false,
            home: (!request.is_listed).then(|| call.context.token.identity()),
            git_use: line.use_of_git(),
            own_repositories: Arc::default(),
            revealed,
        };
        Ok(Invocation {
            view,
            spec,
            effect,
            line,
            time_limit,
            is_listed: request.is_listed,
            stdin: request.stdin,
            background: request.background,
            warnings: Vec::new(),
            not_undoable,
        })
    }

    fn time_limit(&self, request: &Request<'_>) -> Result<Duration> {
        let settings = &self.sandbox.settings;
        let most = settings.max_timeout_secs.get();
        if request.timeout_secs > Some(most) {
            return Err(ErrorCode::InvalidArguments.with(format!(
                "timeout_secs may be {most} at most (commands.max_timeout_secs)."
            )));
        }
        let secs = request.timeout_secs.unwrap_or(settings.timeout_secs.get());
        let limit = Duration::from_secs(secs.into());
        if request.is_listed {
            return Ok(limit.min(LISTED_TIME_LIMIT));
        }
        Ok(limit)
    }

    /// Where auto mode protects less on this machine, or still asks.
    pub(crate) fn auto_warnings(&self) -> Vec<String> {
        let tier = match &self.sandbox.tier {
            Ok(Tier::None) => {
                return vec!["Commands have no sandbox, so they still ask.".to_owned()];
            }
            Ok(tier) => tier,
            Err(_) => return vec!["No sandbox works, so commands are refused.".to_owned()],
        };
        let mut warnings = Vec::new();
        if let Some(why) = self.why_commands_are_not_kept() {
            warnings.push(format!(
                "Commands that may write still ask, since they cannot be undone: {why}."
            ));
        } else if matches!(tier, Tier::Landlock(_)) {
            warnings.push(
                "Commands run unasked under Landlock, which protects less than bubblewrap."
                    .to_owned(),
            );
            warnings.extend(tier.gaps().into_iter().map(str::to_owned));
        }
        if let Some(why) = tier.why_no_proxy() {
            warnings.push(format!(
                "An install needs the full network, which asks each time, because {why}."
            ));
        }
        warnings
    }

    fn why_commands_are_not_kept(&self) -> Option<&str> {
        match &self.sandbox.gate {
            Err(why) => Some(why),
            Ok(()) if !self.keeps_changes => Some("undo.commands is false"),
            Ok(()) => None,
        }
    }

    fn why_not_undoable(&self, is_wanted: bool) -> Option<String> {
        let why = match self.why_commands_are_not_kept() {
            Some(why) => why,
            None if !is_wanted => "it runs with undo: false",
            None => return None,
        };
        Some(format!(
            "What this command changes cannot be undone: {why}."
        ))
    }
}
