//! Who is calling, and under which restrictions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Token, UserName};

/// Which routes a call came by. In Open WebUI the person and the model share one key, so only
/// this tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Origin {
    Api,
    /// The model's tools on Open WebUI's terminal connection.
    OpenWebuiModel,
    /// The sidebar, the dock and the shell there.
    OpenWebuiPage,
}

impl Origin {
    /// The `via` of a call that has an HTTP request to itself.
    pub(crate) fn door(self) -> &'static str {
        match self {
            Self::Api => "rest",
            Self::OpenWebuiModel => "open-webui",
            Self::OpenWebuiPage => "open-webui-page",
        }
    }
}

/// How a tool's output is put to an MCP client.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Replies {
    /// Structured, as the tools' output schemas say
    #[default]
    Json,
    /// Plain text for a model, with no output schemas
    Text,
}

/// The caller of a tool. The token sets it, and a request can only narrow it.
#[derive(Clone, Debug)]
pub struct ToolContext {
    pub(crate) token: Arc<Token>,
    pub(crate) origin: Origin,
    pub(crate) working_directory: Option<String>,
    pub(crate) username: Option<String>,
    /// By the frontend's id, which tells two users with one `username` apart.
    pub(crate) user: Option<UserName>,
    pub(crate) session: Option<String>,
    /// The request declared itself unattended.
    pub(crate) unattended: bool,
    pub(crate) allowed_tools: Option<Vec<String>>,
    pub(crate) disallowed_tools: Vec<String>,
    pub(crate) inline_media: bool,
    pub(crate) replies: Replies,
    /// For a client that would cut a longer reply itself. It can only lower the daemon's cap.
    pub(crate) max_reply_bytes: usize,
}

impl ToolContext {
    pub(crate) fn of(token: Arc<Token>) -> Self {
        Self {
            origin: Origin::Api,
            working_directory: None,
            username: token.scope.username.clone(),
            user: None,
            session: None,
            unattended: false,
            allowed_tools: None,
            disallowed_tools: Vec::new(),
            inline_media: token.scope.inline_media,
            replies: Replies::Json,
            max_reply_bytes: usize::MAX,
            token,
        }
    }

    /// The name of the caller's token.
    pub fn token_name(&self) -> &str {
        &self.token.name
    }

    /// The folder that relative paths start from, as the caller wrote it.
    pub fn working_directory(&self) -> &str {
        self.working_directory.as_deref().unwrap_or(".")
    }

    /// A label that the token's holder chose. It proves nothing.
    pub fn username(&self) -> Option<&str> {
        self.username.as_deref()
    }

    /// The conversation within the token; `None` for the token's default one.
    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    /// Whether no person at the frontend confirms this call.
    pub fn is_autonomous(&self) -> bool {
        self.unattended || !self.token.scope.interactive
    }

    /// Whether this is the person's own act in Open WebUI, and the token trusts that.
    pub(crate) fn acts_by_pane(&self) -> bool {
        self.origin == Origin::OpenWebuiPage && self.token.scope.pane && !self.unattended
    }

    /// Whether the tool passes the allowed and disallowed lists of both the token and the request.
    pub fn lists_allow(&self, tool: &str) -> bool {
        let scope = &self.token.scope;
        let names = |list: &Vec<String>| list.iter().any(|name| name == tool);
        scope.allowed_tools.as_ref().is_none_or(names)
            && self.allowed_tools.as_ref().is_none_or(names)
            && !names(&scope.disallowed_tools)
            && !names(&self.disallowed_tools)
    }
}
