//! How much runs unasked.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// In `auto`, a call runs unasked if it stays in the sandbox and can be undone.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    /// Changes and commands wait for the operator, unless a grant covers them
    #[default]
    Ask,
    /// Only what leaves the sandbox or cannot be undone waits
    Auto,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
