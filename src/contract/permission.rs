//! The kinds of access that tools need and tokens give.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A kind of access that a tool needs, and that the settings and the token must both give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Permission {
    /// Read files and other state.
    Read,
    /// Change files and other state.
    Write,
    /// Start programs.
    Execute,
    /// Contact other hosts and services.
    Network,
}

impl Permission {
    pub(crate) const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Execute, Self::Network];
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
