//! How much of one kind of work each token may have under way.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
pub(crate) use tokio::sync::OwnedSemaphorePermit as Permit;
use tokio::sync::Semaphore;

use super::{Result, ToolContext, ToolError};

#[derive(Clone)]
pub(crate) struct PerTokenLimit {
    for_each_token: usize,
    tokens: Arc<Mutex<HashMap<String, Arc<Semaphore>>>>,
}

impl PerTokenLimit {
    pub(crate) fn new(for_each_token: usize) -> Self {
        Self {
            for_each_token,
            tokens: Arc::default(),
        }
    }

    /// Waits for a permit. They are given in the order of asking.
    pub(crate) async fn take(&self, caller: &ToolContext) -> Result<Permit> {
        self.semaphore_of(caller)
            .acquire_owned()
            .await
            .map_err(ToolError::internal)
    }

    pub(crate) fn take_if_free(&self, caller: &ToolContext) -> Option<Permit> {
        self.semaphore_of(caller).try_acquire_owned().ok()
    }

    fn semaphore_of(&self, caller: &ToolContext) -> Arc<Semaphore> {
        let fresh = || Semaphore::new(self.for_each_token).into();
        let mut tokens = self.tokens.lock();
        let entry = tokens.entry(caller.token_name().to_owned());
        Arc::clone(entry.or_insert_with(fresh))
    }
}
