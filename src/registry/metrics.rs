//! Counts for Prometheus. They are kept on the call path, since a listener on the bus can miss
//! events.

use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use super::Registry;

// No label names a token, since every token may read the metrics.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ByOutcome {
    tool: String,
    outcome: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ByTool {
    tool: String,
}

pub(super) struct Metrics {
    calls: Family<ByOutcome, Counter>,
    refusals: Family<ByOutcome, Counter>,
    durations: Family<ByTool, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        let durations = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.0005, 4.0, 10))) as fn() -> _,
        );
        Self {
            calls: Family::default(),
            refusals: Family::default(),
            durations,
        }
    }
}

impl Metrics {
    /// `duration` is `None` for a call that did not run.
    pub(super) fn count(&self, tool: &str, outcome: &str, duration: Option<Duration>) {
        let labels = ByOutcome {
            tool: tool.to_owned(),
            outcome: outcome.to_owned(),
        };
        self.calls.get_or_create(&labels).inc();
        match duration {
            Some(duration) => self
                .durations
                .get_or_create(&ByTool { tool: labels.tool })
                .observe(duration.as_secs_f64()),
            None => drop(self.refusals.get_or_create(&labels).inc()),
        }
    }
}

impl Registry {
    /// In the OpenMetrics text format.
    pub(crate) fn metrics(&self) -> Result<String, std::fmt::Error> {
        let mut page = prometheus_client::registry::Registry::with_prefix("toolbooth");
        page.register(
            "calls",
            "Calls that were answered",
            self.metrics.calls.clone(),
        );
        page.register(
            "refusals",
            "Calls that were answered without running",
            self.metrics.refusals.clone(),
        );
        page.register(
            "call_duration_seconds",
            "From a call's arrival to its record, waiting included",
            self.metrics.durations.clone(),
        );
        let gauges = [
            (
                "pending_approvals",
                "Calls that wait for the operator",
                self.approvals.pending().len(),
            ),
            (
                "paused",
                "Whether the operator has paused all tools",
                self.policy().paused.into(),
            ),
            (
                "audit_failing",
                "Whether the audit log cannot be written",
                self.store.audit.failure().is_some().into(),
            ),
        ];
        for (name, help, value) in gauges {
            page.register(name, help, ConstGauge::new(value as i64));
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &page)?;
        Ok(text)
    }
}
