//! A moment in time, as the API and the store write it.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

/// An RFC 3339 time. The daemon writes UTC with six decimals, so that text order is time order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub(crate) struct Time(Timestamp);

impl Time {
    pub(crate) const EPOCH: Self = Self(Timestamp::UNIX_EPOCH);

    pub(crate) fn now() -> Self {
        // Cut to what is written, so that a time compares the same before and after it is stored.
        let now = Timestamp::now();
        Self(Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now))
    }

    pub(crate) fn plus(self, span: Duration) -> Self {
        Self(self.0.checked_add(span).unwrap_or(Timestamp::MAX))
    }

    pub(crate) fn minus(self, span: Duration) -> Self {
        Self(self.0.checked_sub(span).unwrap_or(Timestamp::UNIX_EPOCH))
    }

    /// To the second, in this machine's time zone.
    pub(crate) fn local(self) -> String {
        self.0
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime("%F %T")
            .to_string()
    }

    /// How long until this time; zero when it has passed.
    pub(crate) fn remaining(self) -> Duration {
        self.0
            .duration_since(Timestamp::now())
            .try_into()
            .unwrap_or_default()
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        let since_epoch = time.0.duration_since(Timestamp::UNIX_EPOCH);
        Self::UNIX_EPOCH + Duration::try_from(since_epoch).unwrap_or_default()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.0)
    }
}

impl FromStr for Time {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        text.parse().map(Self)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
