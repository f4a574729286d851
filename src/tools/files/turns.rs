//! One search keeps every core busy, so a token's further searches wait, instead of crowding out other tokens.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
pub(super) use tokio::sync::OwnedSemaphorePermit as Turn;
use tokio::sync::Semaphore;

use crate::contract::{Call, Result, ToolError};

/// More than one, so that a quick search need not wait for a slow one.
const SEARCHES_OF_A_TOKEN: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Turns(Arc<Mutex<HashMap<String, Arc<Semaphore>>>>);

impl Turns {
    /// Turns are given in the order of asking.
    pub(super) async fn take(&self, call: &Call) -> Result<Turn> {
        let token = call.context.token_name().to_owned();
        let turns =
            Arc::clone(self.0.lock().entry(token).or_insert_with(|| Semaphore::new(SEARCHES_OF_A_TOKEN).into()));
        turns.acquire_owned().await.map_err(ToolError::internal)
    }
}
