//! Starting a planned command with all that watches over it, and winding that up at its end.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::changes::{Changes, loss_notice};
use super::git_guard::{GitGuard, OwnRepositories};
use super::invocation::Invocation;
use super::network::{Loopbacks, MAX_CONNECTIONS, Proxy, UnstartedProxy};
use super::watch::{Outcome, Watch};
use crate::contract::{
    AskingCommand, Call, NetChange, NetworkAccess, PerTokenLimit, Result, blocking, text,
};
use crate::sandbox::commands::{
    Access, CommandSandbox, CommandSpec, Masks, Process, Tier, Watcher, failed_start,
};
use crate::tools::Workspace;
use crate::upstream::web::Web;

const THREATS_IN_NOTE: usize = 5;

/// Starts commands, and holds what they share.
pub(super) struct Launcher {
    sandbox: Arc<CommandSandbox>,
    workspace: Workspace,
    own_repositories: Arc<OwnRepositories>,
    loopbacks: Loopbacks,
    web: Arc<Web>,
    /// The connections through the proxies of a token's commands.
    connections: PerTokenLimit,
}

/// A command whose process has started.
pub(super) struct Running {
    pub process: Process,
    /// For `network: "hosts"`.
    pub proxy: Option<Proxy>,
    /// Still to be sent.
    pub stdin: Option<String>,
    pub supervision: Arc<Supervision>,
}

/// What watches over a running command. Blocking threads share it.
pub(super) struct Supervision {
    pub sandbox: Arc<CommandSandbox>,
    pub invocation: Invocation,
    pub masks: Arc<Masks>,
    /// `None` if the command may not write, or the gate does not work here.
    pub watch: Option<Watch>,
    /// The invocation's, with what was added at the start.
    pub spec: CommandSpec,
}

impl Launcher {
    pub(super) fn new(sandbox: Arc<CommandSandbox>, workspace: Workspace, web: Arc<Web>) -> Self {
        Self {
            sandbox,
            own_repositories: Arc::new(OwnRepositories::new(&workspace.journal)),
            workspace,
            loopbacks: Loopbacks::default(),
            web,
            connections: PerTokenLimit::new(MAX_CONNECTIONS),
        }
    }

    /// This blocks.
    pub(super) fn start(&self, mut invocation: Invocation, call: &Call) -> Result<Running> {
        let sandbox = &self.sandbox;
        let view = &invocation.view;
        let mut spec = invocation.spec.clone();
        let has_gate = spec.access == Access::ReadWrite && sandbox.gate.is_ok();
        let token = call.context.token.identity();
        if has_gate {
            spec.own_repositories = self.own_repositories.of(&token)?;
        }
        if spec.network != NetworkAccess::Full {
            spec.loopback = self.loopbacks.of(call, sandbox)?;
        }
        let mut proxy = None;
        if spec.network == NetworkAccess::Hosts {
            let bound =
                UnstartedProxy::bind(spec.loopback.as_deref(), &self.web).map_err(failed_start)?;
            spec.proxy = Some(bound.address.clone());
            proxy = Some(bound);
        }
        let masks = Arc::new(sandbox.find_masks(view, &spec, &call.cancel)?);
        let watch = if has_gate {
            Some(self.new_watch(&invocation, &masks, call, token))
        } else {
            None
        };
        let watcher = watch
            .clone()
            .map(|watch| Box::new(watch) as Box<dyn Watcher>);
        let process = sandbox.start(view, &spec, &masks, watcher)?;
        let proxy = proxy.map(|proxy| {
            let command = AskingCommand::new(
                &invocation.line.text,
                &invocation.effect,
                invocation.stdin.as_deref(),
            );
            proxy.start(call, command, process.sockets(), &self.connections)
        });
        let stdin = invocation.stdin.take();
        let supervision = Arc::new(Supervision {
            sandbox: Arc::clone(sandbox),
            invocation,
            masks,
            watch,
            spec,
        });
        Ok(Running {
            process,
            proxy,
            stdin,
            supervision,
        })
    }

    fn new_watch(
        &self,
        invocation: &Invocation,
        masks: &Arc<Masks>,
        call: &Call,
        token: String,
    ) -> Watch {
        let view = &invocation.view;
        let has_mounts = matches!(self.sandbox.tier, Ok(Tier::Bubblewrap(_)));
        let guard = GitGuard::new(view, masks, has_mounts, &self.own_repositories, token);
        let capture = self
            .workspace
            .capture(call, view, invocation.effect.undoable);
        Watch::new(capture, masks, guard)
    }
}

impl Running {
    /// Reviews git's files and repairs the masks, at each tick. Says whether the command may go on.
    pub(super) async fn keep_guarded(&self) -> bool {
        if let Some(watch) = self.supervision.watch.clone() {
            blocking(move || watch.review_git()).await;
        }
        let supervision = Arc::clone(&self.supervision);
        self.process
            .repair_masks(move || supervision.masks_now())
            .await
    }

    /// For when the command has ended.
    pub(super) async fn finish(self) -> Outcome {
        let Self {
            process,
            proxy,
            supervision,
            ..
        } = self;
        if let Some(proxy) = proxy {
            proxy.finish().await;
        }
        blocking(move || {
            process.finish();
            let mut outcome = match &supervision.watch {
                Some(watch) => watch.finish(),
                None => Outcome {
                    change: supervision.invocation.unwatched_change(),
                    git_notes: Vec::new(),
                },
            };
            let threats = supervision.report_git_threats(&outcome.change);
            outcome.git_notes.extend(threats);
            outcome
        })
        .await
    }
}

impl Supervision {
    /// This blocks.
    pub(super) fn changes_so_far(&self) -> Changes {
        let net = match &self.watch {
            Some(watch) => watch.capture.net_change(),
            None => self.invocation.unwatched_change(),
        };
        Changes::of(&net, &self.invocation.view)
    }

    /// Names what the journal could not keep since this was last asked. This blocks.
    pub(super) fn take_loss_notice(&self) -> Option<String> {
        let lost = self.watch.as_ref()?.capture.take_losses()?;
        Some(loss_notice(&lost, &self.invocation.view))
    }

    fn masks_now(&self) -> Result<Masks> {
        self.sandbox
            .find_masks(&self.invocation.view, &self.spec, &CancellationToken::new())
    }

    /// What the gate did not see a command make may be the person's, so it is named and left alone.
    fn report_git_threats(&self, change: &NetChange) -> Option<String> {
        if change.is_known_to_be_nothing() {
            return None;
        }
        let view = &self.invocation.view;
        let later = if change.is_complete {
            None
        } else {
            self.masks_now().ok()
        };
        let threats = self.masks.new_git_threats(&view.root, later.as_ref());
        let named = threats.iter().take(THREATS_IN_NOTE);
        let named: Vec<_> = named.map(|path| text::quoted(&view.show(path))).collect();
        if named.is_empty() {
            return None;
        }
        tracing::warn!(paths = ?threats, "git hooks or config appeared while a command ran");
        Some(format!(
            "These appeared while the command ran, and can make git run a program as the \
             operator: {}. They were left as they are. Tell the operator.",
            named.join(", ")
        ))
    }
}
