//! When to send a request again that a service was too busy for.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::Response;
use reqwest::header::{HeaderMap, RETRY_AFTER};

use crate::contract::random_bytes;

const ATTEMPTS: u32 = 5;
/// As in OpenAI's SDK. A service that asks for more is not tried again.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Retries {
    failures: u32,
}

impl Retries {
    /// How long to wait after this failure. `None` if it is final.
    pub(super) fn pause_after(&mut self, response: &Response) -> Option<Duration> {
        self.failures += 1;
        let is_transient = matches!(response.status().as_u16(), 408 | 429 | 500..);
        if !is_transient || self.failures >= ATTEMPTS {
            return None;
        }
        let jitter = u64::from(u8::from_le_bytes(random_bytes()));
        let backoff = Duration::from_millis((250 << self.failures) + jitter);
        let pause = asked_pause(response.headers()).unwrap_or(backoff);
        (pause <= LONGEST_PAUSE).then_some(pause)
    }
}

/// `Retry-After` has seconds, perhaps with a fraction, or a date.
fn asked_pause(headers: &HeaderMap) -> Option<Duration> {
    let asked = headers.get(RETRY_AFTER)?.to_str().ok()?;
    if let Ok(secs) = asked.parse() {
        return Duration::try_from_secs_f64(secs).ok();
    }
    let parser = jiff::fmt::rfc2822::DateTimeParser::new();
    let time = parser.parse_timestamp(asked).ok()?;
    let left = time.duration_since(Timestamp::now());
    Some(left.try_into().unwrap_or_default())
}
