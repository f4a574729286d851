//! A token: the one boundary between callers.

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::{Mode, Permission, Time};

/// The operator approves and administers. Agents only call tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Operator,
    Agent,
}

/// What a token may do.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct TokenScope {
    /// Recorded with calls that name no user.
    pub username: Option<String>,
    /// The frontend asks a person itself, so tools at the `autonomous` level run unasked.
    pub interactive: bool,
    pub permissions: Vec<Permission>,
    /// When set, the only tools that the token may call.
    pub allowed_tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    /// A folder of the workspace that is the token's whole world.
    pub root: Option<String>,
    /// Images in replies carry a `data_url`.
    pub inline_media: bool,
}

impl Default for TokenScope {
    fn default() -> Self {
        Self {
            username: None,
            interactive: false,
            permissions: Permission::ALL.to_vec(),
            allowed_tools: None,
            disallowed_tools: Vec::new(),
            root: None,
            inline_media: false,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Token {
    pub name: String,
    pub role: Role,
    pub scope: TokenScope,
    /// A name can be used again after it is revoked, so what is older belongs to another token.
    pub created: Time,
    pub expires: Option<Time>,
    pub revoked: CancellationToken,
    /// `None` follows the daemon's mode.
    pub mode: RwLock<Option<Mode>>,
}

impl Token {
    pub(crate) fn is_operator(&self) -> bool {
        self.role == Role::Operator
    }

    pub(crate) fn mode(&self) -> Option<Mode> {
        *self.mode.read()
    }

    pub(crate) fn set_mode(&self, mode: Option<Mode>) {
        *self.mode.write() = mode;
    }

    pub(crate) fn is_live(&self) -> bool {
        self.is_live_at(Time::now())
    }

    pub(crate) fn is_live_at(&self, time: Time) -> bool {
        !self.revoked.is_cancelled() && self.expires.is_none_or(|expires| time < expires)
    }

    /// Whether what was recorded under `name` at `time` is this token's.
    pub(crate) fn owns(&self, name: &str, time: Time) -> bool {
        name == self.name && time >= self.created
    }

    /// Resolves when the token is revoked or expires.
    pub(crate) async fn ended(&self) {
        match self.expires {
            Some(expires) => {
                drop(tokio::time::timeout(expires.remaining(), self.revoked.cancelled()).await)
            }
            None => self.revoked.cancelled().await,
        }
    }

    /// Tells this token from earlier and later ones of the same name. Safe as a file name.
    pub(crate) fn identity(&self) -> String {
        format!(
            "{}-{}",
            self.name,
            &blake3::hash(self.created.to_string().as_bytes()).to_hex()[..8]
        )
    }
}
