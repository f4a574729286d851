//! The temporary folder of each conversation, which lasts from one command to the next.

use std::collections::HashMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::scratch::Scratch;
use super::spec::Conversation;
use super::temporary::Temporary;
use crate::contract::Token;
use crate::sandbox::system::size_of_tree;

/// Nothing says when a conversation is over.
const IDLE_TIME: Duration = Duration::from_secs(24 * 3600);
const MAX_FOR_EACH_TOKEN: usize = 256;

#[derive(Clone)]
struct Entry {
    /// A running command holds a clone.
    folder: Arc<Temporary>,
    used: Instant,
    /// `None` if it was used since it was measured.
    bytes: Option<u64>,
}

impl Entry {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.folder) == 1
    }
}

/// All of this blocks.
#[derive(Default)]
pub(super) struct ConversationFolders(Mutex<HashMap<Conversation, Entry>>);

impl ConversationFolders {
    pub(super) fn existing(&self, conversation: &Conversation) -> Option<Arc<Temporary>> {
        let mut entries = self.0.lock();
        let entry = entries.get_mut(conversation)?;
        // A command may have closed it, or the operator removed it.
        std::fs::set_permissions(entry.folder.path(), Permissions::from_mode(0o700)).ok()?;
        entry.used = Instant::now();
        entry.bytes = None;
        Some(Arc::clone(&entry.folder))
    }

    pub(super) fn of(
        &self,
        conversation: &Conversation,
        scratch: &Scratch,
    ) -> io::Result<Arc<Temporary>> {
        if let Some(folder) = self.existing(conversation) {
            return Ok(folder);
        }
        let new = Entry {
            folder: scratch.temporary()?.into(),
            used: Instant::now(),
            bytes: None,
        };
        let mut entries = self.0.lock();
        let evicted = match to_evict(&entries, &conversation.token) {
            Some(oldest) => entries.remove(&oldest),
            None => None,
        };
        // Another command of the conversation may have come first.
        let entry = entries
            .entry(conversation.clone())
            .or_insert_with(|| new.clone());
        if !entry.folder.path().exists() {
            *entry = new;
        }
        let folder = Arc::clone(&entry.folder);
        drop(entries);
        drop(evicted);
        Ok(folder)
    }

    /// Of a token whose folders are over `max_bytes` together, the least recently used go.
    pub(super) fn tidy(&self, live: &[String], max_bytes: u64) {
        self.measure();
        let mut entries = self.0.lock();
        let mut newest_first: Vec<_> = entries.iter().collect();
        newest_first.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.used));
        let mut totals: HashMap<&str, u64> = HashMap::new();
        let mut over = Vec::new();
        for (conversation, entry) in newest_first {
            let total = totals.entry(&conversation.token).or_default();
            let bytes = entry.bytes.unwrap_or_default();
            let is_wanted = Token::is_among(&conversation.token, live)
                && entry.used.elapsed() < IDLE_TIME
                && *total + bytes <= max_bytes;
            if is_wanted || !entry.is_idle() {
                *total += bytes;
            } else {
                over.push(conversation.clone());
            }
        }
        let removed: Vec<_> = over
            .iter()
            .map(|conversation| entries.remove(conversation))
            .collect();
        // Dropping an entry removes its folder, which takes a while, so the lock goes first.
        drop(entries);
        drop(removed);
    }

    fn measure(&self) {
        let unmeasured: Vec<_> = {
            let entries = self.0.lock();
            let unmeasured = entries
                .iter()
                .filter(|(_, entry)| entry.bytes.is_none() && entry.is_idle());
            unmeasured
                .map(|(conversation, entry)| (conversation.clone(), entry.clone()))
                .collect()
        };
        for (conversation, measured) in unmeasured {
            let bytes = size_of_tree(measured.folder.path());
            if let Some(entry) = self.0.lock().get_mut(&conversation)
                && entry.used == measured.used
            {
                entry.bytes = Some(bytes);
            }
        }
    }
}

/// The token's least recently used conversation, if it has no room for another.
fn to_evict(entries: &HashMap<Conversation, Entry>, token: &str) -> Option<Conversation> {
    let of_token = entries.iter().filter(|(other, _)| other.token == token);
    if of_token.clone().count() < MAX_FOR_EACH_TOKEN {
        return None;
    }
    let (oldest, _) = of_token.min_by_key(|(_, entry)| entry.used)?;
    Some(oldest.clone())
}
