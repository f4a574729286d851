//! The documents that were read last, so that paging through one does not parse it again.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::Document;
use crate::contract::Result;
use crate::documents::Signature;

const KEPT_FOR: Duration = Duration::from_secs(1800);
/// Each document holds a file descriptor.
const MAX_DOCUMENTS: usize = 64;
/// Of Markdown, which is on the disk.
const MAX_BYTES: u64 = 1 << 30;

/// All tokens share the cache. Only a call that has opened the file can make its key.
#[derive(PartialEq)]
pub(super) struct Key {
    pub path: PathBuf,
    pub version: String,
    pub signature: Signature,
}

/// Empty while the document is being converted, and if that failed.
type Slot = Arc<OnceCell<Arc<Document>>>;

struct Entry {
    key: Key,
    used: Instant,
    slot: Slot,
}

/// The last used comes first.
#[derive(Default)]
pub(super) struct Cache(Mutex<VecDeque<Entry>>);

impl Cache {
    /// Calls that come at once share one conversion.
    pub(super) async fn get_or_convert(
        &self,
        key: Key,
        convert: impl Future<Output = Result<Document>>,
    ) -> Result<Arc<Document>> {
        let slot = self.slot(key);
        let convert = async || convert.await.map(Arc::new);
        let document = slot.get_or_try_init(convert).await.cloned();
        drop(slot);
        self.tidy();
        document
    }

    fn slot(&self, key: Key) -> Slot {
        let mut entries = self.0.lock();
        let known = entries.iter().find(|entry| entry.key == key);
        let slot = known.map_or_else(Slot::default, |entry| Arc::clone(&entry.slot));
        // An older version of the file goes too.
        entries.retain(|entry| entry.key.path != key.path);
        entries.push_front(Entry {
            key,
            used: Instant::now(),
            slot: Arc::clone(&slot),
        });
        slot
    }

    pub(super) fn tidy(&self) {
        let mut count = 0;
        let mut bytes = 0;
        self.0.lock().retain(|entry| {
            let Some(document) = entry.slot.get() else {
                // An empty slot stays only while a call is converting into it.
                return Arc::strong_count(&entry.slot) > 1;
            };
            count += 1;
            bytes += document.markdown.stamp.size();
            let fits = count == 1 || (count <= MAX_DOCUMENTS && bytes <= MAX_BYTES);
            fits && entry.used.elapsed() < KEPT_FOR
        });
    }
}
