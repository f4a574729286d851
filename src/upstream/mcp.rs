//! Another MCP server, over stdio or HTTP. All that knows of rmcp's client is here.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, ProtocolVersion, ServerResult,
    SubscriptionFilter,
};
use rmcp::service::{
    ClientLifecycleMode, NotificationContext, PeerRequestOptions, RunningService,
    serve_client_with_lifecycle,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use tokio::sync::{Mutex, Notify};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::client_for;
use crate::config::{HostCommand, HttpUrl, McpServerSettings};
use crate::contract::schema::is_valid_name;
use crate::contract::{ErrorCode, Result, ToolError, text};
use crate::sandbox::commands::{Supervised, supervise};
use crate::sandbox::host;

/// A server that `npx` must first download takes a while.
const CONNECT_TIME: Duration = Duration::from_secs(60);
const PROBE_TIME: Duration = Duration::from_secs(5);
const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(10);
const MAX_MESSAGE_BYTES: usize = 64 << 20;
const DEFAULT_CALL_SECS: u32 = 300;

pub(crate) struct McpServer {
    /// What its tools' names start with.
    pub prefix: String,
    pub settings: McpServerSettings,
    /// Told when the tools may have changed.
    pub changed: Arc<Notify>,
    variables: Vec<(String, OsString)>,
    authorization: Option<HeaderValue>,
    workspace: PathBuf,
    connection: Mutex<Option<Arc<Connection>>>,
}

/// Dropping it ends the server's processes.
struct Connection {
    service: RunningService<RoleClient, Listener>,
    _process: Option<Supervised>,
    _subscription: Option<AbortOnDropHandle<()>>,
}

struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

/// From revision 2026-07-28 on, a server tells of changes only to a client that has subscribed.
async fn subscribe(server: Peer<RoleClient>, changed: Arc<Notify>) {
    let filter = SubscriptionFilter::builder().tools_list_changed().build();
    loop {
        if let Ok(mut subscription) = server.listen(filter.clone()).await {
            // The tools may have changed while nobody listened.
            changed.notify_one();
            while let Ok(Some(_)) = subscription.next().await {
                changed.notify_one();
            }
        }
        if server.is_transport_closed() {
            return;
        }
        tokio::time::sleep(RESUBSCRIBE_PAUSE).await;
    }
}

impl McpServer {
    pub(crate) fn new(
        settings: &McpServerSettings,
        authorization: Option<HeaderValue>,
        workspace: &Path,
    ) -> Result<Self, String> {
        let prefix = settings.name.to_lowercase().replace('-', "_");
        if !is_valid_name(&prefix) || prefix.len() > 24 {
            return Err(
                "name must be up to 24 letters, digits and underscores, starting with a letter"
                    .to_owned(),
            );
        }
        if settings.command.is_some() == settings.url.is_some() {
            return Err("set either command or url".to_owned());
        }
        let variables = match &settings.env {
            Some(env) => env.variables()?,
            None => Vec::new(),
        };
        Ok(Self {
            prefix,
            settings: settings.clone(),
            changed: Arc::default(),
            variables,
            authorization,
            workspace: workspace.to_owned(),
            connection: Mutex::default(),
        })
    }

    /// The values of those of its variables that are named like credentials.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        let is_key = |name: &str| {
            ["KEY", "TOKEN", "SECRET", "PASSWORD", "_PAT"]
                .iter()
                .any(|word| name.to_uppercase().ends_with(word))
        };
        self.variables
            .iter()
            .filter(move |(name, _)| is_key(name))
            .filter_map(|(_, value)| value.to_str())
    }

    fn failed(&self, what: impl std::fmt::Display) -> ToolError {
        ErrorCode::UpstreamError.with(format!(
            "The MCP server {} {what}. Try again, or ask the operator to run toolbooth doctor.",
            self.prefix
        ))
    }

    fn start_process(&self, command: &HostCommand) -> std::io::Result<Supervised> {
        let (program, arguments) = match command {
            // As in other programs' settings, `command` with `args` is a program.
            HostCommand::Line(program) if !self.settings.args.is_empty() => {
                (program.as_str(), Vec::new())
            }
            command => command.parts(),
        };
        let mut command = host::command(&self.workspace, program, &arguments)?;
        let inherited = ["HOME", "USER", "LANG", "TMPDIR"]
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        let path = std::env::join_paths(host::trusted_path(&self.workspace)).unwrap_or_default();
        command
            .args(&self.settings.args)
            .env_clear()
            .envs(inherited)
            .env("PATH", path)
            .envs(self.variables.iter().cloned());
        supervise(&command)
    }

    fn http_client(&self, url: &Url) -> Result<reqwest::Client> {
        let mut headers = HeaderMap::new();
        if let Some(authorization) = &self.authorization {
            headers.insert(AUTHORIZATION, authorization.clone());
        }
        let client = client_for(url).default_headers(headers).build();
        client.map_err(|error| self.failed(super::root_cause(&error)))
    }

    async fn open(&self, lifecycle: ClientLifecycleMode) -> Result<Connection> {
        let listener = Listener(Arc::clone(&self.changed));
        let (started, process) = if let Some(command) = &self.settings.command {
            let mut process = self.start_process(command).map_err(|error| {
                self.failed(format_args!("cannot be started ({})", error.kind()))
            })?;
            let pipes = process.stdout.take().zip(process.stdin.take());
            let (output, input) = pipes.ok_or_else(|| self.failed("has no pipes"))?;
            let transport =
                AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
            let started = serve_client_with_lifecycle(listener, transport, lifecycle).await;
            (started, Some(process))
        } else if let Some(HttpUrl(url)) = &self.settings.url {
            let transport = StreamableHttpClientTransport::with_client(
                self.http_client(url)?,
                StreamableHttpClientTransportConfig::with_uri(url.as_str()),
            );
            let started = serve_client_with_lifecycle(listener, transport, lifecycle).await;
            (started, None)
        } else {
            return Err(self.failed("has no address"));
        };
        // The cause may hold the URL, and a URL may hold a key.
        let service = started.map_err(|error| {
            tracing::debug!(server = self.prefix, %error, "no MCP handshake");
            self.failed(if error.is_authorization_required() {
                "refuses the credentials of authorization_env"
            } else {
                "is not running, or does not speak MCP"
            })
        })?;
        let needs_subscription = service.peer_info().is_some_and(|server| {
            let tools = server.capabilities.tools.as_ref();
            server.protocol_version >= ProtocolVersion::V_2026_07_28
                && tools.is_some_and(|tools| tools.list_changed == Some(true))
        });
        let subscription = needs_subscription.then(|| {
            let following = subscribe(service.peer().clone(), Arc::clone(&self.changed));
            AbortOnDropHandle::new(tokio::spawn(following))
        });
        Ok(Connection {
            service,
            _process: process,
            _subscription: subscription,
        })
    }

    /// Most servers know `initialize`, and some exit at any other first word, so it is tried first.
    async fn open_with_either_handshake(&self) -> Result<Connection> {
        let first_error = match self.open(ClientLifecycleMode::Initialize).await {
            Ok(connection) => return Ok(connection),
            Err(error) => error,
        };
        let discover = ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        };
        self.open(discover).await.map_err(|_| first_error)
    }

    async fn connection(&self) -> Result<Arc<Connection>> {
        let mut current = self.connection.lock().await;
        current.take_if(|connection| connection.service.is_transport_closed());
        if let Some(connection) = &*current {
            return Ok(Arc::clone(connection));
        }
        let opened = tokio::time::timeout(CONNECT_TIME, self.open_with_either_handshake()).await;
        let connection = match opened {
            Ok(connection) => connection?,
            Err(_) => return Err(self.failed("does not answer")),
        };
        Ok(Arc::clone(current.insert(connection.into())))
    }

    pub(crate) async fn disconnect(&self) {
        self.connection.lock().await.take();
    }

    /// The next call connects anew, unless another call has done so already.
    async fn forget(&self, broken: &Arc<Connection>) {
        let mut current = self.connection.lock().await;
        current.take_if(|current| Arc::ptr_eq(current, broken));
    }

    /// Forgets the connection, and fails the other calls that wait on it.
    async fn abort(&self, broken: &Arc<Connection>) {
        self.forget(broken).await;
        broken.service.cancellation_token().cancel();
        self.changed.notify_one();
    }

    /// Each tool as MCP describes it.
    pub(crate) async fn tools(&self) -> Result<Vec<Value>> {
        let connection = self.connection().await?;
        match tokio::time::timeout(CONNECT_TIME, connection.service.list_all_tools()).await {
            Ok(Ok(tools)) => Ok(tools.iter().map(|tool| json!(tool)).collect()),
            _ => {
                self.forget(&connection).await;
                Err(self.failed("does not list its tools"))
            }
        }
    }

    /// Gives the result as MCP describes it. A call is never sent twice, since it may have acted.
    pub(crate) async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        cancel: &CancellationToken,
    ) -> Result<Value> {
        let connection = self.connection().await?;
        let secs = self
            .settings
            .timeout_secs
            .map_or(DEFAULT_CALL_SECS, u32::from);
        let timeout = Duration::from_secs(secs.into());
        let params = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let exchange = connection.exchange(request, timeout, cancel);
        // Sending the request, or its cancellation, can hang too.
        let answer = tokio::time::timeout(timeout + PROBE_TIME, exchange)
            .await
            .unwrap_or(Err(ServiceError::Timeout { timeout }));
        match answer {
            Ok(ServerResult::CallToolResult(result)) => Ok(json!(result)),
            Ok(_) => Err(ErrorCode::ToolFailed.with(
                "The tool wants input or a task, which the bridge does not pass on. \
                 Use another tool.",
            )),
            Err(ServiceError::McpError(error)) => {
                Err(ErrorCode::ToolFailed.with(text::shortened(&error.message, 2000)))
            }
            Err(_) if cancel.is_cancelled() => Err(ErrorCode::Cancelled
                .with("The call was cancelled. It may have done part of its work.")),
            Err(ServiceError::Timeout { .. }) => {
                // One slow tool is no reason to restart a server that still answers.
                if !connection.answers_within(PROBE_TIME.min(timeout)).await {
                    self.abort(&connection).await;
                }
                Err(ErrorCode::Timeout.with(format!(
                    "The MCP server {} gave no result in {secs} s. \
                     The call may have acted, so look before you repeat it.",
                    self.prefix
                )))
            }
            Err(_) => {
                self.abort(&connection).await;
                Err(self.failed("went away during the call, which may have acted"))
            }
        }
    }
}

impl Connection {
    /// The server is told of a request that is cancelled or late. Either gives a timeout.
    async fn exchange(
        &self,
        request: ClientRequest,
        timeout: Duration,
        cancel: &CancellationToken,
    ) -> Result<ServerResult, ServiceError> {
        let options = PeerRequestOptions::no_options();
        let mut sent = self
            .service
            .send_cancellable_request(request, options)
            .await?;
        let waiting = tokio::time::timeout(timeout, &mut sent.rx);
        if let Some(Ok(answer)) = cancel.run_until_cancelled(waiting).await {
            return answer.unwrap_or(Err(ServiceError::TransportClosed));
        }
        sent.cancel(None).await?;
        Err(ServiceError::Timeout { timeout })
    }

    async fn answers_within(&self, timeout: Duration) -> bool {
        let listed = tokio::time::timeout(timeout, self.service.list_tools(None)).await;
        matches!(listed, Ok(Ok(_)))
    }
}
