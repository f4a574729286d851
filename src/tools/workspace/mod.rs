//! The handle through which tools reach workspace files.
//!
//! - Planning a change: `locking`, `rewrite` for one file, `additions` for a tool's results, and
//!   the `planned` steps of a `change`.
//! - Making a change: `commit`, with `keep` for what it destroys, and `markers`.
//! - What commands change: `capture`. What a run of steps comes to: `net`.
//! - At the start: `recovery` and `ownership`.

mod additions;
mod capture;
mod change;
mod commit;
mod keep;
mod locking;
mod markers;
mod net;
mod ownership;
mod planned;
mod recovery;
mod rewrite;

use std::sync::Arc;

pub(crate) use capture::{Capture, Captures, NotKept, Turn};
pub use change::Change;
pub(crate) use locking::Locked;
pub(crate) use net::{Net, Row};
pub(crate) use ownership::current_path;
pub(crate) use planned::{Piece, PlannedStep};
pub(crate) use rewrite::LockedFile;

use crate::contract::{Call, ErrorCode, Plan, Result, ToolError, WorkspacePath, blocking};
use crate::sandbox::files::{LastLink, OpenFile, Place, Root, View, explain};
use crate::store::{Journal, MediaStore};

/// A tool's way to the workspace's files, under the same rules as the built-in tools. Cheap to clone.
#[derive(Clone)]
pub struct Workspace {
    pub(crate) root: Arc<Root>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) captures: Arc<Captures>,
    pub(crate) media: Arc<MediaStore>,
    /// What media links start with.
    pub(crate) public_url: Arc<str>,
}

impl Workspace {
    /// Checks a path that the agent gave. It need not exist.
    pub async fn resolve(&self, call: &Call, path: &str) -> Result<WorkspacePath, ToolError> {
        let (_, place) = self.locate(call, path).await?;
        Ok(place.path)
    }

    /// Reads a whole file, up to `workspace.max_file_size_mb`. Declare it with [`Plan::reads`].
    pub async fn read(&self, path: &WorkspacePath) -> Result<Vec<u8>, ToolError> {
        let (_, bytes) = self.open_and_read(path).await?;
        Ok(bytes)
    }

    pub(crate) async fn open_and_read(&self, path: &WorkspacePath) -> Result<(OpenFile, Vec<u8>)> {
        let root = Arc::clone(&self.root);
        let path = path.clone();
        blocking(move || {
            let open = root
                .open_file(path.real())
                .map_err(|errno| explain(&path, errno))?;
            let bytes = read_whole(&root, &open, &path)?;
            Ok((open, bytes))
        })
        .await
    }

    /// Plans to create or replace a file. `update` gets its present bytes, if it exists, and gives the new ones.
    ///
    /// No other call changes the file until the [`Change`] is applied or dropped.
    pub async fn plan_update(
        &self,
        call: &Call,
        path: &str,
        update: impl FnOnce(Option<&[u8]>) -> Result<Vec<u8>, ToolError> + Send + 'static,
    ) -> Result<Plan<Change>, ToolError> {
        let plan = self.with_existing(call, path, None, move |existing| {
            let content = update(existing.bytes()?)?;
            let diff = existing.diff_to_bytes(&content);
            Ok(existing.rewrite(content)?.diff(diff))
        });
        plan.await
    }

    /// Journals the change for undo, and then makes it, atomically and durably.
    ///
    /// A call may apply many changes, and one undo takes them all back. See [`Plan::and`].
    pub async fn apply(&self, call: &Call, change: Change) -> Result<(), ToolError> {
        change.check_granted(call)?;
        change.commit(&self.journal, call).await?;
        Ok(())
    }

    /// Runs blocking work on the caller's view of the workspace.
    pub(crate) async fn with_view<T: Send + 'static>(
        &self,
        call: &Call,
        work: impl FnOnce(View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let root = Arc::clone(&self.root);
        let context = Arc::clone(&call.context);
        blocking(move || work(View::of(&root, &context)?)).await
    }

    pub(crate) async fn locate(&self, call: &Call, path: &str) -> Result<(View, Place)> {
        let path = path.to_owned();
        self.with_view(call, move |view| {
            let place = view.resolve(&path, LastLink::Follow)?;
            Ok((view, place))
        })
        .await
    }

    /// For reading, so the only path that looks like the one given will do.
    pub(crate) async fn locate_existing(&self, call: &Call, path: &str) -> Result<(View, Place)> {
        let path = path.to_owned();
        self.with_view(call, move |view| {
            let place = view.resolve_existing(&path)?;
            Ok((view, place))
        })
        .await
    }

    pub(crate) async fn existing_file(&self, call: &Call, path: &str) -> Result<WorkspacePath> {
        if let Some(path) = View::cached_file(&self.root, &call.context, path) {
            return Ok(path);
        }
        let (_, place) = self.locate_existing(call, path).await?;
        Ok(place.file()?.path)
    }
}

pub(crate) fn too_large(root: &Root, path: &WorkspacePath, size: u64, advice: &str) -> ToolError {
    let limit = root.max_file_size >> 20;
    ErrorCode::TooLarge.with(format!(
        "{} takes {size} bytes, over the limit of {limit} MB \
         (workspace.max_file_size_mb). {advice}",
        path.quoted()
    ))
}

pub(crate) fn read_whole(root: &Root, open: &OpenFile, path: &WorkspacePath) -> Result<Vec<u8>> {
    if open.stamp.size() > root.max_file_size {
        return Err(too_large(
            root,
            path,
            open.stamp.size(),
            "Use a smaller file.",
        ));
    }
    open.read_all().map_err(|error| explain(path, error))
}
