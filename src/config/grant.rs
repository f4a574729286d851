//! A grant, as written in the settings or sent to the API.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ArgvPrefix;
use crate::contract::NetworkAccess;

/// Which calls run without asking. Each field that is set narrows it.
///
/// Once `paths`, `command_prefix` or `hosts` is set, only effects that one of them names are covered.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GrantRule {
    /// The tools that it covers.
    pub tools: Vec<String>,
    /// Only calls made with this token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// Only calls in this conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// How long it lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_secs: Option<u32>,
    /// Globs from the workspace root, such as `docs/**`. A plain path covers all below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<Vec<String>>,
    /// The first words of a plain command, such as `cargo test`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub command_prefix: Option<ArgvPrefix>,
    /// Host names, each with or without a port. `*.example.com` covers subdomains.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Vec<String>>,
    /// Commands that ask for the network are covered only when this is `full`.
    pub network: NetworkAccess,
}
