//! A grant, as written in the settings or sent to the API.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ArgvPrefix;
use crate::contract::NetworkAccess;

/// Which calls run without asking. Each field that is set narrows it.
///
/// Once `paths`, `command_prefix`, `hosts` or `methods` is set, only effects that they name are covered.
/// A limit that cannot bind is refused, such as `paths` on a command.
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
    /// It is kept across restarts, for the workspace in which it was made.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lasting: bool,
    /// Globs from the workspace root, such as `docs/**`. A plain path covers all below it. A whole
    /// folder is deleted or moved only under a plain path, or a glob that ends in `/**`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<Vec<String>>,
    /// The first words of a plain command, such as `cargo test`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub command_prefix: Option<ArgvPrefix>,
    /// `command_prefix` is the whole command: no further arguments, and no input.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact_command: bool,
    /// Only commands that run in this folder, from the workspace root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// Host names, each with or without a port. `*.example.com` covers subdomains.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Vec<String>>,
    /// The HTTP methods that `http_fetch` may use, such as `GET`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub methods: Option<Vec<String>>,
    /// Commands that ask for the full network are covered only when this is `full`. With `hosts`,
    /// the list `hosts` covers the connections of commands, and lets no command run.
    pub network: NetworkAccess,
    /// Only calls whose changes can all be undone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub undoable_only: bool,
}

impl GrantRule {
    /// Whether it covers only the effects that it names.
    pub(crate) fn names_effects(&self) -> bool {
        self.command_prefix.is_some() || self.limits_files_or_requests()
    }

    pub(crate) fn names_hosts_for_commands(&self) -> bool {
        self.network == NetworkAccess::Hosts && self.hosts.is_some()
    }

    /// A connection is not looked into, so a rule with any further limit covers none.
    pub(crate) fn covers_connections(&self) -> bool {
        self.names_hosts_for_commands()
            && self.methods.is_none()
            && self.command_prefix.is_none()
            && !self.undoable_only
    }

    pub(crate) fn limits_files_or_requests(&self) -> bool {
        self.paths.is_some() || self.hosts.is_some() || self.methods.is_some()
    }
}
