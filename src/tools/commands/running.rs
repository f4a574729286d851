//! Starting a planned command with all that watches over it, and winding that up at its end.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::changes::{Changes, loss_notice};
use super::git_guard::GitGuard;
use super::network::{Proxy, UnstartedProxy};
use super::planning::Invocation;
use super::runner::Runner;
use super::watch::Watch;
use crate::contract::{Call, NetChange, NetworkAccess, Result, blocking, text};
use crate::sandbox::commands::{Access, CommandSpec, Masks, Process, Tier, Watcher, failed_start};

const THREATS_IN_NOTE: usize = 5;

pub(super) struct Running {
    pub process: Process,
    /// For `network: "hosts"`.
    pub proxy: Option<Proxy>,
    /// Still to be sent.
    pub stdin: Option<String>,
    pub oversight: Arc<Oversight>,
}

pub(super) struct Oversight {
    pub runner: Arc<Runner>,
    pub invocation: Invocation,
    pub masks: Arc<Masks>,
    /// `None` if the command may not write, or the gate does not work here.
    pub watch: Option<Watch>,
    /// The invocation's, with what was added at the start.
    pub spec: CommandSpec,
}

impl Running {
    /// This blocks.
    pub(super) fn start(
        runner: Arc<Runner>,
        mut invocation: Invocation,
        call: &Call,
    ) -> Result<Self> {
        let sandbox = &runner.sandbox;
        let view = &invocation.view;
        let mut spec = invocation.spec.clone();
        let has_gate = spec.access == Access::ReadWrite && sandbox.gate.is_ok();
        let token = call.context.token.identity();
        if has_gate {
            spec.own_repositories = runner.own_repositories.of(&token)?;
        }
        if spec.network != NetworkAccess::Full {
            spec.loopback = runner.loopbacks.of(call, sandbox)?;
        }
        let mut proxy = None;
        if spec.network == NetworkAccess::Hosts {
            let bound = UnstartedProxy::bind(spec.loopback.as_deref(), &runner.web)
                .map_err(failed_start)?;
            spec.proxy = Some(bound.address.clone());
            proxy = Some(bound);
        }
        let masks = Arc::new(sandbox.find_masks(view, &spec, &call.cancel)?);
        let watch = has_gate.then(|| {
            let has_mounts = matches!(sandbox.tier, Ok(Tier::Bubblewrap(_)));
            let guard = GitGuard::new(view, &masks, has_mounts, &runner.own_repositories, token);
            let capture = runner
                .workspace
                .capture(call, view, invocation.effect.undoable);
            Watch::new(capture, &masks, guard)
        });
        let watcher = watch
            .clone()
            .map(|watch| Box::new(watch) as Box<dyn Watcher>);
        let process = sandbox.start(view, &spec, &masks, watcher)?;
        let proxy = proxy.map(|proxy| proxy.start(&runner, &invocation, call, process.sockets()));
        let stdin = invocation.stdin.take();
        let oversight = Arc::new(Oversight {
            runner,
            invocation,
            masks,
            watch,
            spec,
        });
        Ok(Self {
            process,
            proxy,
            stdin,
            oversight,
        })
    }

    /// For each tick. Says whether the command may go on.
    pub(super) async fn keep_guarded(&self) -> bool {
        if let Some(watch) = self.oversight.watch.clone() {
            blocking(move || watch.review_git()).await;
        }
        let oversight = Arc::clone(&self.oversight);
        self.process
            .repair_masks(move || oversight.masks_now())
            .await
    }

    /// For when it has ended. Gives its change, and notes on git.
    pub(super) async fn finish(self) -> (NetChange, Vec<String>) {
        let Self {
            process,
            proxy,
            oversight,
            ..
        } = self;
        if let Some(proxy) = proxy {
            proxy.finish().await;
        }
        blocking(move || {
            process.finish();
            let (change, mut notes) = match &oversight.watch {
                Some(watch) => watch.finish(),
                None => (oversight.invocation.unwatched_change(), Vec::new()),
            };
            notes.extend(oversight.report_git_threats(&change));
            (change, notes)
        })
        .await
    }
}

impl Oversight {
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
        self.runner
            .sandbox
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
            "These appeared while the command ran, and can make git run a program as the operator: {}. \
             They were left as they are. Tell the operator.",
            named.join(", ")
        ))
    }
}
