//! Keeping the registry's list of each MCP server's tools current.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::registry::Registry;
use crate::tools::bridged_tools;
use crate::upstream::mcp::McpServer;

/// How long the start waits, so that a frontend's first list is whole. A slower server joins later.
const FIRST_ANSWER: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) async fn start(servers: &[Arc<McpServer>], registry: &Arc<Registry>) {
    let tried: Vec<_> = servers.iter().map(|_| CancellationToken::new()).collect();
    for (server, tried) in servers.iter().zip(&tried) {
        let server = Arc::clone(server);
        let registry = Arc::clone(registry);
        let tried = tried.clone();
        tokio::spawn(async move {
            registry
                .stopping
                .run_until_cancelled(follow(&server, &registry, tried))
                .await;
            server.disconnect().await;
        });
    }
    let all_tried = futures_util::future::join_all(tried.iter().map(CancellationToken::cancelled));
    drop(tokio::time::timeout(FIRST_ANSWER, all_tried).await);
}

/// `tried` is cancelled once the server's first listing has succeeded or failed.
async fn follow(server: &Arc<McpServer>, registry: &Registry, tried: CancellationToken) {
    let mut pause = Duration::from_secs(1);
    loop {
        pause = match server.tools().await {
            Ok(tools) => {
                registry
                    .tools
                    .bridge(&server.prefix, bridged_tools(server, tools));
                tried.cancel();
                server.changed.notified().await;
                Duration::from_millis(500)
            }
            Err(error) => {
                tried.cancel();
                tracing::warn!(error = error.detail, "an MCP server is away");
                (pause * 2).min(LONGEST_PAUSE)
            }
        };
        tokio::time::sleep(pause).await;
    }
}
