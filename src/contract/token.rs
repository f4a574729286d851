//! A token: the one boundary between callers.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::{ErrorCode, Mode, Permission, Result, Time, UserName};

/// Of one token, from one start of the daemon to the next.
const MAX_USERS: usize = 10_000;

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
    /// The person's clicks and shell in Open WebUI act unasked.
    pub pane: bool,
    /// Each user id that the frontend sends gets a folder, jobs, notes, undo, calls and events of its own.
    pub per_user: bool,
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
            pane: false,
            per_user: false,
        }
    }
}

impl TokenScope {
    /// The top of the token's workspace, from the workspace root. Empty if it has all of it.
    pub(crate) fn top_folder(&self) -> &Path {
        Path::new(self.root.as_deref().unwrap_or_default())
    }

    /// With `per_user`, where the users' folders are, from the workspace root.
    pub(crate) fn users_folder(&self) -> String {
        match &self.root {
            Some(root) => format!("{root}/users"),
            None => "users".to_owned(),
        }
    }
}

/// Each user of a `per_user` token acts by a token of their own, named `TOKEN/USER`. So all that
/// keeps tokens apart keeps users apart.
#[derive(Debug)]
pub(crate) struct Token {
    pub name: String,
    pub role: Role,
    pub scope: TokenScope,
    /// A name can be used again after it is revoked, so what is older belongs to another token.
    pub created: Time,
    pub expires: Option<Time>,
    pub revoked: CancellationToken,
    /// `None` follows the daemon's mode. A token shares it with its users.
    mode: Arc<RwLock<Option<Mode>>>,
    users: Mutex<HashMap<UserName, Arc<Token>>>,
}

impl Token {
    /// No name that the operator gives has this in it.
    pub(crate) const USER_MARK: char = '/';
    /// In an identity, what follows this is a part of the token, such as a user.
    const PART_MARK: char = '+';

    pub(crate) fn new(
        name: String,
        role: Role,
        scope: TokenScope,
        mode: Option<Mode>,
        created: Time,
        expires: Option<Time>,
    ) -> Arc<Self> {
        Arc::new(Self {
            name,
            role,
            scope,
            created,
            expires,
            revoked: CancellationToken::new(),
            mode: Arc::new(RwLock::new(mode)),
            users: Mutex::default(),
        })
    }

    /// The same value each time, since tokens are compared by address. It ends with this token.
    pub(crate) fn for_user(&self, user: UserName) -> Result<Arc<Self>> {
        let mut users = self.users.lock();
        if let Some(known) = users.get(&user) {
            return Ok(Arc::clone(known));
        }
        if users.len() >= MAX_USERS {
            return Err(ErrorCode::Unavailable.with(format!(
                "This token has served {MAX_USERS} users since the daemon started, which is the \
                 limit. Ask the operator to restart it."
            )));
        }
        let scope = TokenScope {
            root: Some(format!("{}/{}", self.scope.users_folder(), user.as_str())),
            per_user: false,
            ..self.scope.clone()
        };
        let token = Arc::new(Self {
            name: format!("{}{}{}", self.name, Self::USER_MARK, user.as_str()),
            role: self.role,
            scope,
            created: self.created,
            expires: self.expires,
            revoked: self.revoked.clone(),
            mode: Arc::clone(&self.mode),
            users: Mutex::default(),
        });
        users.insert(user, Arc::clone(&token));
        Ok(token)
    }

    pub(crate) fn is_of_user(&self) -> bool {
        self.name.contains(Self::USER_MARK)
    }

    /// Whether `name` is `chosen`, or names one of that token's users.
    pub(crate) fn name_covers(chosen: &str, name: &str) -> bool {
        name.strip_prefix(chosen)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(Self::USER_MARK))
    }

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
        match self.expires {
            Some(_) => self.is_live_at(Time::now()),
            None => !self.revoked.is_cancelled(),
        }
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
        let hash = blake3::hash(self.created.to_string().as_bytes()).to_hex();
        let hash = &hash[..8];
        match self.name.split_once(Self::USER_MARK) {
            Some((name, user)) => format!("{name}-{hash}{}{user}", Self::PART_MARK),
            None => format!("{}-{hash}", self.name),
        }
    }

    /// What the person's shell keeps its home and its temporary files under. If the model's
    /// commands shared those, they could plant a `.bashrc`.
    pub(crate) fn shell_identity(&self) -> String {
        format!("{}{}shell", self.identity(), Self::PART_MARK)
    }

    /// Whether `identity` is one of `tokens`, or a part of one.
    pub(crate) fn is_among(identity: &str, tokens: &[String]) -> bool {
        let whole = identity
            .split_once(Self::PART_MARK)
            .map_or(identity, |(whole, _)| whole);
        tokens.iter().any(|token| token == whole)
    }
}
