//! What the daemon remembers of each chat's sidebar, until it stops.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::recent::Recent;
use super::waiting_calls::WaitingCalls;
use crate::config::ServerSettings;
use crate::contract::{Chat, ToolContext, blocking};
use crate::sandbox::files::{Kind, Root};

/// For each token. The chat that was used longest ago goes back to the top folder.
const MAX_CHATS: usize = 1000;

pub(in crate::server) struct Sidebars {
    /// The most entries of a folder that a browser gets.
    pub(super) max_rows: usize,
    /// By the token's identity, with the latest first.
    by_token: Mutex<HashMap<String, VecDeque<Arc<Sidebar>>>>,
}

pub(super) struct Sidebar {
    chat: Chat,
    /// From the workspace root. `None` for the top of the caller's workspace.
    pub folder: Mutex<Option<PathBuf>>,
    /// The lock is held during a move.
    pub last_move: tokio::sync::Mutex<Option<Move>>,
    /// By the hash of each file's path.
    opened: Mutex<Recent<()>>,
    pub waiting: WaitingCalls,
}

pub(super) struct Move {
    pub source: String,
    pub destination: String,
    pub at: Instant,
}

impl Sidebar {
    /// A new chat has no id until its first message, and the person may have browsed before that.
    /// So a sidebar starts as a copy of the same user's sidebar with no id, if `others` has one.
    fn new(caller: &ToolContext, others: &VecDeque<Arc<Self>>) -> Self {
        let unnamed = others
            .iter()
            .find(|other| other.chat.has_user_of(caller) && other.chat.session.is_none());
        let folder = unnamed.and_then(|sidebar| sidebar.folder.lock().clone());
        let opened = unnamed.map(|sidebar| sidebar.opened.lock().clone());
        Self {
            chat: Chat::of(caller),
            folder: Mutex::new(folder),
            last_move: tokio::sync::Mutex::default(),
            opened: Mutex::new(opened.unwrap_or_default()),
            waiting: WaitingCalls::default(),
        }
    }
}

impl Sidebars {
    pub(in crate::server) fn new(settings: &ServerSettings) -> Self {
        Self {
            max_rows: settings.max_sidebar_rows.get() as usize,
            by_token: Mutex::default(),
        }
    }

    pub(super) fn note_opened(&self, caller: &ToolContext, path: &str) {
        let hash = blake3::hash(path.as_bytes());
        self.of(caller).opened.lock().insert(hash, ());
    }

    pub(super) fn has_opened(&self, caller: &ToolContext, path: &str) -> bool {
        let hash = blake3::hash(path.as_bytes());
        self.of(caller).opened.lock().get(hash).is_some()
    }

    pub(super) fn of(&self, caller: &ToolContext) -> Arc<Sidebar> {
        let mut tokens = self.by_token.lock();
        let sidebars = tokens.entry(caller.token.identity()).or_default();
        let known = sidebars
            .iter()
            .position(|sidebar| sidebar.chat.is_of(caller));
        let known = known.and_then(|index| sidebars.remove(index));
        let sidebar = known.unwrap_or_else(|| Arc::new(Sidebar::new(caller, sidebars)));
        sidebars.push_front(Arc::clone(&sidebar));
        sidebars.truncate(MAX_CHATS);
        sidebar
    }

    /// The absolute path of the sidebar's folder or, if that is gone, of the nearest above it.
    pub(super) async fn existing_folder(
        &self,
        root: &Arc<Root>,
        caller: &ToolContext,
    ) -> Option<String> {
        let folder = self.of(caller).folder.lock().clone()?;
        let top = caller.token.scope.top_folder().to_owned();
        let root = Arc::clone(root);
        blocking(move || {
            let mut own = folder.ancestors().take_while(|path| *path != top);
            let existing = own.find(|path| root.kind(path) == Ok(Some(Kind::Directory)))?;
            root.absolute(existing).to_str().map(str::to_owned)
        })
        .await
    }
}
