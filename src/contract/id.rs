//! Identifiers.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{ErrorCode, ToolError, text};

/// Names one call in replies, events and the audit log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String)]
pub struct CallId(Uuid);

impl CallId {
    /// The last digits of an id are all random.
    const SHORT_FORM_DIGITS: usize = 8;

    /// What text replies give. A whole id would cost a model more tokens than most replies do.
    pub(crate) fn short_form_of(id: &str) -> &str {
        text::suffix(id, Self::SHORT_FORM_DIGITS)
    }

    pub(crate) fn is_short_form(id: &str) -> bool {
        id.len() == Self::SHORT_FORM_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// Ordered by time, so the log's index on it grows at one end.
    pub(crate) fn generate() -> Self {
        Self(Uuid::now_v7())
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for CallId {
    type Err = ToolError;

    fn from_str(id: &str) -> Result<Self, ToolError> {
        id.parse().map(Self).map_err(|_| {
            ErrorCode::NotFound.with(format!(
                "{} is not a call id. Use the call_id of an earlier reply.",
                text::quoted(id)
            ))
        })
    }
}

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel's random source works");
    bytes
}

/// An id short enough for a person to type and a model to copy, such as `apr_1f0c9a7be2d4`.
pub(crate) fn random_id(prefix: &str) -> String {
    format!("{prefix}_{:012x}", u64::from_le_bytes(random_bytes()) >> 16)
}
