//! Stops an agent that repeats one call and keeps getting one result.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use blake3::Hash;
use parking_lot::Mutex;
use serde_json::Value;

use crate::contract::{ErrorCode, Result, ToolError};

const WINDOW: Duration = Duration::from_secs(60);

struct Streak {
    result: u64,
    count: u32,
    began: Instant,
}

pub(crate) struct LoopGuard {
    limit: u32,
    hasher: RandomState,
    streaks: Mutex<HashMap<Hash, Streak>>,
}

impl LoopGuard {
    pub(crate) fn new(limit: u32) -> Self {
        Self {
            limit,
            hasher: RandomState::new(),
            streaks: Mutex::default(),
        }
    }

    /// For a call that would act, and so must be judged before its result is known.
    pub(crate) fn check(&self, call: &Hash) -> Result<()> {
        self.streaks
            .lock()
            .get(call)
            .map_or(Ok(()), |streak| self.judge(streak))
    }

    fn judge(&self, streak: &Streak) -> Result<()> {
        if streak.count < self.limit {
            return Ok(());
        }
        let Some(wait) = WINDOW.checked_sub(streak.began.elapsed()) else {
            return Ok(());
        };
        let detail = format!(
            "This exact call gave the same result {} times within a minute. \
             Use that result, or try something else.",
            self.limit
        );
        Err(ErrorCode::LoopDetected.with(detail).retry_after(wait))
    }

    /// Counts a result, and refuses it if it is one too many. A new result always passes.
    pub(crate) fn observe(&self, call: Hash, result: Result<&Value, &ToolError>) -> Result<()> {
        let result = self
            .hasher
            .hash_one(result.map_err(|error| (error.code, &error.detail)));
        let fresh = || Streak {
            result,
            count: 0,
            began: Instant::now(),
        };
        let mut streaks = self.streaks.lock();
        let streak = streaks.entry(call).or_insert_with(fresh);
        if streak.result != result || streak.began.elapsed() >= WINDOW {
            *streak = fresh();
        }
        let verdict = self.judge(streak);
        streak.count = streak.count.saturating_add(1);
        verdict
    }

    pub(crate) fn sweep(&self) {
        self.streaks
            .lock()
            .retain(|_, streak| streak.began.elapsed() < WINDOW);
    }
}
