//! What a started daemon does until it has stopped: serving, upkeep, and draining its calls.

use std::sync::Arc;
use std::time::Duration;

use crate::registry::Registry;
use crate::server::{Front, Listener};
use crate::store::DataDir;
use crate::tools::{Documents, Runner, Uploads};

/// How long calls under way get to finish when the daemon stops.
const GRACE: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_secs(2);
const TIDY_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Lifecycle {
    pub data_dir: Arc<DataDir>,
    pub uploads: Arc<Uploads>,
    pub documents: Arc<Documents>,
    pub runner: Arc<Runner>,
    pub registry: Arc<Registry>,
}

impl Lifecycle {
    pub(super) async fn run(self, listener: Listener, front: Front) {
        let stopping = &self.registry.stopping;
        tokio::join!(
            self.serve(listener, front),
            self.keep_ticking(),
            stopping.run_until_cancelled(self.keep_tidying()),
            stopping.run_until_cancelled(self.keep_pruning_log()),
            stopping.run_until_cancelled(self.keep_sweeping_journal()),
            self.drain_when_stopping(),
        );
        self.registry.tick().await;
        self.registry.store.close().await;
    }

    async fn serve(&self, listener: Listener, front: Front) {
        let stopping = &self.registry.stopping;
        if let Err(error) = listener.serve(front, stopping.clone(), GRACE).await {
            tracing::error!(%error, "the server failed");
        }
        stopping.cancel();
    }

    /// A stop ends the sleep, but never a tick that is under way.
    async fn keep_ticking(&self) {
        let stopping = &self.registry.stopping;
        while let Some(()) = stopping.run_until_cancelled(tokio::time::sleep(TICK)).await {
            self.registry.tick().await;
        }
    }

    async fn keep_tidying(&self) {
        let store = &self.registry.store;
        loop {
            if let Err(error) = store.tidy().await {
                tracing::warn!(%error, "old records could not be dropped");
            }
            self.documents.tidy();
            self.uploads.tidy().await;
            self.runner.tidy(store.owners()).await;
            tokio::time::sleep(TIDY_EVERY).await;
        }
    }

    async fn keep_pruning_log(&self) {
        let store = &self.registry.store;
        loop {
            tokio::time::sleep(TICK).await;
            store.check_for_damage().await;
            if let Err(error) = store.prune().await {
                tracing::warn!(%error, "the audit log could not be pruned");
                tokio::time::sleep(TIDY_EVERY).await;
            }
        }
    }

    async fn keep_sweeping_journal(&self) {
        loop {
            tokio::time::sleep(TICK).await;
            if let Err(error) = self.registry.store.sweep_journal().await {
                tracing::warn!(%error, "evicted changes could not be removed from the journal");
                tokio::time::sleep(TIDY_EVERY).await;
            }
        }
    }

    async fn drain_when_stopping(&self) {
        self.registry.stopping.cancelled().await;
        self.data_dir.withdraw();
        drop(tokio::time::timeout(GRACE, self.runner.drain()).await);
        self.registry.drain(GRACE).await;
    }
}
