//! What to run, and what it may reach.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::loopback::Loopback;
use super::proxy::ProxyAddress;
use crate::contract::NetworkAccess;

/// The commands of one conversation share a temporary folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Conversation {
    /// The token's identity.
    pub token: String,
    pub session: Option<String>,
}

/// What a command may do with the workspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Access {
    #[default]
    Hidden,
    ReadOnly,
    ReadWrite,
}

/// Whether a command runs git. A listed one sees `.git` only for that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum GitUse {
    #[default]
    None,
    /// Nothing else in it can read a file.
    Alone,
    AmongOthers,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct CommandSpec {
    pub argv: Vec<String>,
    /// The line that `argv` was read from, if the shell is skipped only to save time.
    pub as_line: Option<String>,
    /// From the workspace root.
    pub cwd: PathBuf,
    pub access: Access,
    pub network: NetworkAccess,
    /// With `NetworkAccess::Hosts`, its only way out.
    pub proxy: Option<ProxyAddress>,
    /// Without one, an offline command under bubblewrap has a loopback to itself.
    pub loopback: Option<Arc<Loopback>>,
    pub terminal: bool,
    /// A person is at its terminal, and wants colours, a pager and a history.
    pub is_user_shell: bool,
    /// Names a home that lasts. Without one, the home is empty and is thrown away.
    pub home: Option<String>,
    /// Whose temporary folder it gets. It can write there if it has a lasting home.
    pub conversation: Option<Conversation>,
    pub git_use: GitUse,
    /// The fingerprints of the git directories that the token made. They get no mounts, so that it
    /// can remove them.
    pub own_repositories: Arc<HashSet<String>>,
    /// Denied files that it may read, from the workspace root.
    pub revealed: Vec<PathBuf>,
}
