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
enum RequestKind {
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
        self.admit_as(token, RequestKind::Call)
    }

    /// Admits a large request before it is read. The first call in it is not counted a second time.
    pub(crate) fn admit_large_body(&self, token: &str) -> Result<OwnedSemaphorePermit> {
        self.admit_as(token, RequestKind::LargeBody)
    }

    fn admit_as(&self, token: &str, kind: RequestKind) -> Result<OwnedSemaphorePermit> {
        let calls_per_minute = self.limits.calls_per_minute;
        let max_running = self.max_concurrent_calls();
        let mut tokens = self.tokens.lock();
        let allowance = tokens.entry(token.to_owned()).or_insert_with(|| Allowance {
            rate: RateLimiter::direct(Quota::per_minute(calls_per_minute)),
            running: Arc::new(Semaphore::new(max_running)),
            prepaid: 0,
        });
        let Ok(permit) = Arc::clone(&allowance.running).try_acquire_owned() else {
            let detail = format!(
                "This token already has {max_running} calls under way. Wait for one to end."
            );
            let wait = Duration::from_secs(1);
            return Err(ErrorCode::RateLimited.with(detail).retry_after(wait));
        };
        if kind == RequestKind::Call && allowance.prepaid > 0 {
            allowance.prepaid -= 1;
            return Ok(permit);
        }
        if let Err(refusal) = allowance.rate.check() {
            let detail = format!(
                "This token may make {calls_per_minute} calls a minute. \
                 Wait a moment, then go on more slowly."
            );
            let wait = refusal.wait_time_from(allowance.rate.clock().now());
            return Err(ErrorCode::RateLimited.with(detail).retry_after(wait));
        }
        if kind == RequestKind::LargeBody {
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
