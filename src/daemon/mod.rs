//! Builds everything from the settings, starts it, and stops it.

mod bridges;
pub(crate) mod checkup;
mod lifecycle;
mod notifier;
mod services;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::task::JoinHandle;

use self::lifecycle::Lifecycle;
use crate::config::{Settings, SettingsError};
use crate::contract::{AnyTool, Mode, Tool, ToolError, blocking};
use crate::policy::{Policy, Secrets};
use crate::registry::{Catalogue, Registry};
use crate::sandbox::commands::{CommandSandbox, Tier};
use crate::sandbox::files::Root;
use crate::server::{self, Listener};
use crate::store::{Author, BuiltIn, CallRecord, DataDir, Presence, Record, Store, StoreError};
use crate::tools::{self, Documents, Equipment, Runner, Uploads, Workspace};
use crate::upstream::install_crypto;

/// Why the daemon did not start. The message names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

impl From<SettingsError> for StartError {
    fn from(error: SettingsError) -> Self {
        Self(error.to_string())
    }
}

impl From<StoreError> for StartError {
    fn from(error: StoreError) -> Self {
        Self(error.to_string())
    }
}

impl From<ToolError> for StartError {
    fn from(error: ToolError) -> Self {
        Self(error.detail)
    }
}

type MakeTool = Box<dyn FnOnce(Workspace) -> AnyTool + Send>;

/// A daemon that has yet to start. Make one with [`Daemon::builder`].
#[must_use]
pub struct DaemonBuilder {
    settings: Settings,
    tools: Vec<MakeTool>,
}

/// A running daemon. Dropping it stops it without waiting; [`Daemon::stop`] waits.
pub struct Daemon {
    registry: Arc<Registry>,
    runner: Arc<Runner>,
    root: Arc<Root>,
    data_dir: Arc<DataDir>,
    address: SocketAddr,
    url: String,
    /// Serves, and after the signal to stop drains the calls and closes the log.
    task: JoinHandle<()>,
}

impl DaemonBuilder {
    /// Adds a tool beside the built-in ones. `make` is given the handle for workspace files.
    pub fn tool<T: Tool>(mut self, make: impl FnOnce(Workspace) -> T + Send + 'static) -> Self {
        self.tools
            .push(Box::new(|workspace| AnyTool::new(make(workspace))));
        self
    }

    /// Opens the workspace and the data directory, and starts to serve. It needs a Tokio runtime.
    pub async fn start(self) -> Result<Daemon, StartError> {
        let Self {
            settings,
            tools: added,
        } = self;
        install_crypto();
        let root = Arc::new(Root::open(&settings)?);
        let data_dir = Arc::new(DataDir::claim(&settings.data_dir()?)?);
        let listener = Listener::bind(&settings.server).await?;
        let address = listener.address;
        let url = listener.local_url();
        let public_url = settings
            .server
            .public_url
            .as_ref()
            .map_or(&*url, |url| url.0.as_str().trim_end_matches('/'));
        let store = Store::open(&data_dir, &settings, root.fingerprint()).await?;
        let sandbox = choose_sandbox(&settings, &root, &data_dir).await?;
        let workspace = Workspace {
            root: Arc::clone(&root),
            journal: Arc::clone(&store.journal),
            captures: Arc::default(),
            media: Arc::clone(&store.media),
            public_url: public_url.into(),
        };
        let cut_short = recover(&store, &workspace).await?;

        let mut secrets = Vec::new();
        for built_in in BuiltIn::ALL {
            secrets.extend(store.tokens.sync(built_in, &data_dir).await?);
        }
        let services = services::from_settings(&settings, root.path(), &mut secrets)?;
        let runner = Arc::new(Runner::new(
            sandbox,
            workspace.clone(),
            Arc::clone(&services.web),
            settings.undo.commands,
        ));
        let documents = Arc::new(Documents::new(
            settings.documents,
            data_dir.path().to_owned(),
        ));
        let uploads = Arc::new(Uploads::new(&settings, data_dir.path().to_owned()));
        let built_in = tools::built_in(&Equipment {
            settings: &settings,
            runner: &runner,
            workspace: &workspace,
            documents: &documents,
            uploads: &uploads,
            store: &store,
            services: &services,
        });
        let mut added: Vec<_> = added
            .into_iter()
            .map(|make| make(workspace.clone()))
            .collect();
        added.extend(tools::custom_tools(&settings.custom_tools, &runner)?);
        let mcp_servers = services.mcp_servers.iter();
        let mcp_prefixes = mcp_servers.map(|server| server.prefix.clone()).collect();
        let catalogue = Catalogue::new(built_in, added, mcp_prefixes, &settings.tools)?;

        let paused = store.is_paused().await?;
        if paused {
            tracing::warn!("all tools are paused; \"toolbooth resume\" ends that");
        }
        let tokens = Arc::clone(&store.tokens);
        let secrets = Secrets::new(secrets, move |text| tokens.find(text).is_some());
        let policy = Policy::at_start(&settings, paused, runner.auto_warnings());
        warn_of_auto_mode(&policy, &store);
        let registry = Arc::new(Registry::new(
            &settings,
            catalogue,
            store,
            secrets,
            policy,
            root.path(),
            public_url,
        )?);
        registry.load_lasting_grants().await?;
        for (author, paths) in cut_short {
            registry
                .record_changed(author.call_id, &author.token, &paths)
                .await?;
        }

        bridges::start(&services.mcp_servers, &registry).await;
        if listener.is_exposed_in_clear() {
            tracing::warn!(
                "listening on {address} without TLS: tokens and files cross the network in clear. \
                 Set server.tls_cert and server.tls_key, or use a reverse proxy"
            );
        }
        data_dir.announce(&Presence {
            url: url.clone(),
            pid: std::process::id(),
            workspace: root.path().display().to_string(),
            certificate: listener.certificate.map(|hash| hash.to_string()),
            sandbox: Some(checkup::report_on(&runner.sandbox, &settings)),
        })?;
        notifier::start(&settings.approvals, &registry, root.path());
        let front = server::front(
            &settings,
            Arc::clone(&registry),
            workspace,
            Arc::clone(&runner),
            Arc::clone(&uploads),
            services.model,
            public_url,
        );
        let lifecycle = Lifecycle {
            data_dir: Arc::clone(&data_dir),
            uploads,
            documents,
            runner: Arc::clone(&runner),
            registry: Arc::clone(&registry),
        };
        let task = tokio::spawn(lifecycle.run(listener, front));
        Ok(Daemon {
            registry,
            runner,
            root,
            data_dir,
            address,
            url,
            task,
        })
    }
}

impl Daemon {
    /// Begins a daemon with these settings.
    pub fn builder(settings: Settings) -> DaemonBuilder {
        DaemonBuilder {
            settings,
            tools: Vec::new(),
        }
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where programs on this machine reach it, such as `http://127.0.0.1:7420`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The folder that holds `agent.token`, `operator.token` and the log.
    pub fn data_dir(&self) -> &Path {
        self.data_dir.path()
    }

    pub(crate) fn sandbox(&self) -> &Result<Tier, String> {
        &self.runner.sandbox.tier
    }

    pub(crate) fn mode(&self) -> Mode {
        self.registry.policy().mode
    }

    pub(crate) fn workspace(&self) -> &Path {
        self.root.path()
    }

    /// Takes no more calls, gives those under way 20 seconds, and closes the log.
    pub async fn stop(mut self) {
        self.registry.stopping.cancel();
        if let Err(error) = (&mut self.task).await {
            tracing::error!(%error, "the daemon did not stop cleanly");
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.registry.stopping.cancel();
    }
}

async fn choose_sandbox(
    settings: &Settings,
    root: &Arc<Root>,
    data_dir: &DataDir,
) -> Result<CommandSandbox, StartError> {
    let settings = settings.clone();
    let root = Arc::clone(root);
    let folder = data_dir.path().to_owned();
    let sandbox = blocking(move || CommandSandbox::choose(&settings, root, &folder)).await?;
    if let Some(why) = &sandbox.fallback_reason {
        tracing::warn!("commands run under Landlock, which is weaker, because {why}");
    }
    Ok(sandbox)
}

/// The machine may have changed since auto mode was turned on.
fn warn_of_auto_mode(policy: &Policy, store: &Store) {
    let tokens = store.tokens.list();
    let has_auto_token = tokens.iter().any(|token| token.mode() == Some(Mode::Auto));
    if policy.mode == Mode::Auto || has_auto_token {
        for warning in &policy.auto_warnings {
            tracing::warn!("in auto mode: {warning}");
        }
    }
}

/// Closes the calls that a crash left open. Their files are tidied first, so a second crash loses
/// nothing. Gives the commands that the crash cut short, each with the paths that it had changed.
async fn recover(
    store: &Store,
    workspace: &Workspace,
) -> Result<Vec<(Author, Vec<PathBuf>)>, StartError> {
    let unfinished = store.calls.unfinished().await?;
    let ids = unfinished.iter().map(|call| call.call_id).collect();
    let cut_short = workspace.recover(ids).await?;
    for call in unfinished {
        tracing::warn!(
            call = %call.call_id,
            tool = call.tool,
            "this call was under way when the daemon last stopped"
        );
        let interrupted = CallRecord {
            outcome: CallRecord::INTERRUPTED.to_owned(),
            ..call
        };
        store.audit.append(&Record::Call(&interrupted)).await?;
    }
    Ok(cut_short)
}
