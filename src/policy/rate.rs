//! How fast, and how many at once, each token may call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::LimitSettings;
use crate::contract::{ErrorCode, Result};

pub(crate) struct RateGuard {
    limits: LimitSettings,
    tokens: Mutex<HashMap<String, (DefaultDirectRateLimiter, Arc<Semaphore>)>>,
}

impl RateGuard {
    pub(crate) fn new(limits: &LimitSettings) -> Self {
        Self {
            limits: limits.clone(),
            tokens: Mutex::default(),
        }
    }

    /// Admits a call. It counts as running until the permit is dropped.
    pub(crate) fn admit(&self, token: &str) -> Result<OwnedSemaphorePermit> {
        let LimitSettings {
            calls_per_minute,
            max_concurrent_calls,
            ..
        } = self.limits;
        let mut tokens = self.tokens.lock();
        let (rate, running) = tokens.entry(token.to_owned()).or_insert_with(|| {
            let running = Semaphore::new(max_concurrent_calls.get() as usize);
            (
                RateLimiter::direct(Quota::per_minute(calls_per_minute)),
                Arc::new(running),
            )
        });
        let permit = Arc::clone(running).try_acquire_owned().map_err(|_| {
            ErrorCode::RateLimited
                .with(format!("This token already has {max_concurrent_calls} calls under way. Wait for one to end."))
                .retry_after(Duration::from_secs(1))
        })?;
        rate.check().map_err(|refusal| {
            ErrorCode::RateLimited
                .with(format!(
                    "This token may make {calls_per_minute} calls a minute. Wait a moment, then go on more slowly."
                ))
                .retry_after(refusal.wait_time_from(rate.clock().now()))
        })?;
        Ok(permit)
    }

    pub(crate) fn max_concurrent_calls(&self) -> usize {
        self.limits.max_concurrent_calls.get() as usize
    }

    pub(crate) fn forget(&self, token: &str) {
        self.tokens.lock().remove(token);
    }
}
