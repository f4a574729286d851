//! Telling the operator that a call waits: `approvals.notify_url` and `approvals.notify_command`.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::sync::broadcast::error::RecvError;
use tokio::task::JoinSet;

use crate::config::{ApprovalSettings, HostCommand};
use crate::contract::json::items_of;
use crate::contract::plain::name_of;
use crate::registry::Registry;
use crate::sandbox::host;
use crate::upstream::webhook::{Notice, Webhook};

const COMMAND_TIME: Duration = Duration::from_secs(30);
const MAX_CONCURRENT_NOTICES: usize = 8;

pub(super) fn start(settings: &ApprovalSettings, registry: &Registry, workspace: &Path) {
    if settings.notify_url.is_none() && settings.notify_command.is_none() {
        return;
    }
    let notifier = Arc::new(Notifier {
        hook: settings
            .notify_url
            .as_ref()
            .map(|url| Webhook::new(url, settings.notify_service)),
        command: settings.notify_command.clone(),
        workspace: workspace.to_owned(),
    });
    let mut requests = registry.events.subscribe_to_requests();
    let watching = registry.events.watch();
    let notifying = async move {
        let _watching = watching;
        let mut sending = JoinSet::new();
        loop {
            match requests.recv().await {
                Ok(event) => {
                    let request = serde_json::from_str(&event.data).unwrap_or_default();
                    sending.spawn(Arc::clone(&notifier).send(request));
                }
                Err(RecvError::Lagged(missed)) => {
                    tracing::warn!(missed, "some notifications were dropped");
                }
                Err(RecvError::Closed) => return,
            }
            if sending.len() >= MAX_CONCURRENT_NOTICES {
                sending.join_next().await;
            }
        }
    };
    let stopping = registry.stopping.clone();
    tokio::spawn(stopping.run_until_cancelled_owned(notifying));
}

struct Notifier {
    hook: Option<Webhook>,
    command: Option<HostCommand>,
    workspace: PathBuf,
}

impl Notifier {
    async fn send(self: Arc<Self>, request: Value) {
        let warnings = items_of(&request["preview"]["warnings"]);
        let notice = Notice {
            approval_id: name_of(&request["id"]),
            url: name_of(&request["approval_url"]),
            tool: name_of(&request["tool"]),
            token: name_of(&request["token"]),
            summary: name_of(&request["preview"]["summary"]),
            warnings: warnings.iter().map(name_of).collect(),
        };
        let as_json = notice.to_json();
        let (posted, ran) = tokio::join!(self.post(&notice), self.run(&as_json));
        if let Err(error) = posted {
            tracing::warn!(error = error.detail, "approvals.notify_url failed");
        }
        if let Err(error) = ran {
            tracing::warn!(%error, "approvals.notify_command failed");
        }
    }

    async fn post(&self, notice: &Notice) -> crate::contract::Result<()> {
        match &self.hook {
            Some(hook) => hook.post(notice).await,
            None => Ok(()),
        }
    }

    /// The notice goes in by the environment and the input, so none of it can become a word of the
    /// command.
    async fn run(&self, notice: &Value) -> std::io::Result<()> {
        let Some((program, arguments)) = self.command.as_ref().map(HostCommand::parts) else {
            return Ok(());
        };
        let mut command = host::command(&self.workspace, program, &arguments)?;
        for (name, field) in [
            ("ID", "approval_id"),
            ("URL", "url"),
            ("TOOL", "tool"),
            ("SUMMARY", "summary"),
            ("TEXT", "text"),
        ] {
            command.env(
                format!("TOOLBOOTH_APPROVAL_{name}"),
                notice[field].as_str().unwrap_or_default(),
            );
        }
        let mut child = command.stdin(Stdio::piped()).kill_on_drop(true).spawn()?;
        let finish = async {
            if let Some(mut input) = child.stdin.take() {
                // The command need not read its input.
                drop(input.write_all(format!("{notice}\n").as_bytes()).await);
            }
            child.wait().await
        };
        let status = tokio::time::timeout(COMMAND_TIME, finish).await??;
        if !status.success() {
            return Err(std::io::Error::other(status.to_string()));
        }
        Ok(())
    }
}
