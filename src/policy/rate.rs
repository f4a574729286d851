//! How fast, and how many at once, each token may call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::LimitSettings;
use crate::contract::{ErrorCode, Result, Token};

pub(crate) struct RateGuard {
    limits: LimitSettings,
    tokens: Mutex<HashMap<String, Allowance>>,
}

struct Allowance {
    rate: DefaultDirectRateLimiter,
    running: Arc<Semaphore>,
    /// Calls that the rate has counted already, when their large bodies were let in.
    prepaid: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Entrant {
    Call,
    LargeBody,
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
        self.let_in(token, Entrant::Call)
    }

    /// Admits a large request before it is read. The first call in it is not counted a second time.
    pub(crate) fn admit_large_body(&self, token: &str) -> Result<OwnedSemaphorePermit> {
        self.let_in(token, Entrant::LargeBody)
    }

    fn let_in(&self, token: &str, entrant: Entrant) -> Result<OwnedSemaphorePermit> {
        let calls_per_minute = self.limits.calls_per_minute;
        let max_running = self.max_concurrent_calls();
        let mut tokens = self.tokens.lock();
        let allowance = tokens.entry(token.to_owned()).or_insert_with(|| Allowance {
            rate: RateLimiter::direct(Quota::per_minute(calls_per_minute)),
            running: Arc::new(Semaphore::new(max_running)),
            prepaid: 0,
        });
        let permit = Arc::clone(&allowance.running)
            .try_acquire_owned()
            .map_err(|_| {
                let detail = format!(
                    "This token already has {max_running} calls under way. Wait for one to end."
                );
                ErrorCode::RateLimited
                    .with(detail)
                    .retry_after(Duration::from_secs(1))
            })?;
        if entrant == Entrant::Call && allowance.prepaid > 0 {
            allowance.prepaid -= 1;
            return Ok(permit);
        }
        allowance.rate.check().map_err(|refusal| {
            let detail = format!(
                "This token may make {calls_per_minute} calls a minute. \
                 Wait a moment, then go on more slowly."
            );
            let wait = refusal.wait_time_from(allowance.rate.clock().now());
            ErrorCode::RateLimited.with(detail).retry_after(wait)
        })?;
        if entrant == Entrant::LargeBody {
            // Bodies that held no call must not add up to a burst.
            allowance.prepaid = max_running.min(allowance.prepaid + 1);
        }
        Ok(permit)
    }

    pub(crate) fn max_concurrent_calls(&self) -> usize {
        self.limits.max_concurrent_calls.get() as usize
    }

    pub(crate) fn forget(&self, token: &str) {
        self.tokens
            .lock()
            .retain(|name, _| !Token::name_covers(token, name));
    }
}
