//! The bodies of uploads. Each is received whole, into a file with no name, before its call is
//! judged. So one that breaks off leaves nothing behind, and an approval is for known bytes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use blake3::{Hash, Hasher};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;

use crate::config::{Settings, megabytes};
use crate::contract::{ErrorCode, PerTokenLimit, Result, Token, ToolContext, blocking};
use crate::sandbox::files::explain;

/// For each token. Further uploads wait.
const RECEIVED_AT_ONCE: usize = 4;
/// What is written in one trip to a blocking thread.
const BATCH_BYTES: usize = 1 << 20;

pub(crate) struct Uploads {
    folder: PathBuf,
    max_bytes: u64,
    /// A body is kept as long as its approval can wait, so that `resume_call` finds it.
    kept_for: Duration,
    max_kept: usize,
    limit: PerTokenLimit,
    /// Newest first.
    bodies: Mutex<Vec<Arc<UploadBody>>>,
}

pub(crate) struct UploadBody {
    pub file: File,
    pub size: u64,
    pub hash: Hash,
    token: Arc<Token>,
    /// As the caller wrote it.
    path: String,
    received: Instant,
}

impl Uploads {
    pub(crate) fn new(settings: &Settings, folder: PathBuf) -> Self {
        Self {
            folder,
            max_bytes: megabytes(settings.workspace.max_upload_mb),
            kept_for: Duration::from_secs(settings.approvals.expire_secs.get().into()),
            max_kept: settings.approvals.max_pending.get() as usize,
            limit: PerTokenLimit::new(RECEIVED_AT_ONCE),
            bodies: Mutex::default(),
        }
    }

    pub(crate) fn check_size(&self, size: u64) -> Result<()> {
        if size > self.max_bytes {
            return Err(ErrorCode::TooLarge.with(format!(
                "The upload is over the limit of {} MB (workspace.max_upload_mb), \
                 and nothing was written.",
                self.max_bytes >> 20
            )));
        }
        Ok(())
    }

    /// The body is not dropped for lack of room while the caller holds it.
    pub(crate) async fn receive(
        &self,
        caller: &ToolContext,
        path: &str,
        mut chunks: impl Stream<Item = Result<impl AsRef<[u8]>>> + Unpin,
    ) -> Result<Arc<UploadBody>> {
        let _permit = self.limit.take(caller).await?;
        let failed = |error: io::Error| explain(&path, error);
        let folder = self.folder.clone();
        let file = blocking(move || tempfile::tempfile_in(folder)).await;
        let mut writer = Writer {
            file: file.map_err(failed)?,
            hasher: Hasher::new(),
            batch: Vec::new(),
        };
        let mut size = 0;
        while let Some(chunk) = chunks.next().await.transpose()? {
            let chunk = chunk.as_ref();
            size += chunk.len() as u64;
            self.check_size(size)?;
            writer.batch.extend_from_slice(chunk);
            if writer.batch.len() >= BATCH_BYTES {
                writer = writer.flush().await.map_err(failed)?;
            }
        }
        let writer = writer.flush().await.map_err(failed)?;
        let body = Arc::new(UploadBody {
            file: writer.file,
            size,
            hash: writer.hasher.finalize(),
            token: Arc::clone(&caller.token),
            path: path.to_owned(),
            received: Instant::now(),
        });
        self.bodies.lock().insert(0, Arc::clone(&body));
        self.tidy().await;
        Ok(body)
    }

    pub(super) fn find(
        &self,
        caller: &ToolContext,
        path: &str,
        hash: &str,
    ) -> Result<Arc<UploadBody>> {
        let bodies = self.bodies.lock();
        let is_wanted = |body: &&Arc<UploadBody>| {
            Arc::ptr_eq(&body.token, &caller.token)
                && body.path == path
                && body.hash.to_hex() == *hash
        };
        bodies.iter().find(is_wanted).cloned().ok_or_else(|| {
            ErrorCode::Unavailable.with("The upload's bytes are no longer kept. Send it again.")
        })
    }

    /// Drops the body, and its equals from earlier tries, unless a call still holds them.
    pub(crate) async fn release(&self, body: Arc<UploadBody>) {
        let token = Arc::clone(&body.token);
        let path = body.path.clone();
        let hash = body.hash;
        drop(body);
        self.remove(|body| {
            Arc::ptr_eq(&body.token, &token) && body.path == path && body.hash == hash
        })
        .await;
    }

    /// What a token has waiting may together be as large as one upload. Beyond that, the oldest go.
    pub(crate) async fn tidy(&self) {
        let mut totals = HashMap::<String, (usize, u64)>::new();
        self.remove(|body| {
            let (count, bytes) = totals.entry(body.token.identity()).or_default();
            *count += 1;
            *bytes += body.size;
            let fits = *count <= self.max_kept && *bytes <= self.max_bytes;
            !fits || !body.token.is_live() || body.received.elapsed() > self.kept_for
        })
        .await;
    }

    async fn remove(&self, mut is_unwanted: impl FnMut(&UploadBody) -> bool) {
        let can_go = |body: &mut Arc<UploadBody>| {
            // `is_unwanted` may keep totals, so it must see the bodies that are held too.
            if !is_unwanted(body) {
                return false;
            }
            Arc::strong_count(body) == 1
        };
        let removed: Vec<_> = self.bodies.lock().extract_if(.., can_go).collect();
        if !removed.is_empty() {
            // Freeing a gigabyte takes the kernel a while.
            blocking(move || drop(removed)).await;
        }
    }
}

struct Writer {
    file: File,
    hasher: Hasher,
    batch: Vec<u8>,
}

impl Writer {
    async fn flush(mut self) -> io::Result<Self> {
        blocking(move || {
            self.hasher.update(&self.batch);
            self.file.write_all(&self.batch)?;
            self.batch.clear();
            Ok(self)
        })
        .await
    }
}
