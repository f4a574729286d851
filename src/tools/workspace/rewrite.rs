//! Giving one file new contents: what `write_file`, `edit_file` and embedded tools share.

use std::fs::File;
use std::os::unix::fs::FileExt;

use blake3::Hash;

use super::{Change, Locked, Piece, PlannedStep, Workspace, read_whole, too_large};
use crate::contract::{
    Call, Effect, ErrorCode, Node, Plan, Result, ToolError, WorkspacePath, blocking,
};
use crate::documents::Signature;
use crate::sandbox::files::{Found, LastLink, PathLock, Stamp, View, explain};
use crate::tools::text::{self, TextFile};

/// A larger upload is never in memory.
const MAX_UPLOAD_WITH_DIFF: u64 = 1 << 20;

/// A locked file, or the locked place for one, that the caller may write.
pub(crate) struct LockedFile {
    view: View,
    lock: PathLock,
    pub path: WorkspacePath,
    found: Found,
    /// `None` for a file that is missing or over the size limit.
    bytes: Option<Vec<u8>>,
    max_journalled: u64,
}

impl Workspace {
    pub(crate) async fn open_for_rewrite(
        &self,
        call: &Call,
        path: &str,
        expected_version: Option<String>,
    ) -> Result<LockedFile> {
        self.with_existing(call, path, expected_version, Ok).await
    }

    /// Locks and reads the file, and runs `work` on the same blocking thread.
    pub(crate) async fn with_existing<T: Send + 'static>(
        &self,
        call: &Call,
        path: &str,
        expected_version: Option<String>,
        work: impl FnOnce(LockedFile) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let names_folder = path.ends_with('/');
        let max_journalled = self.journal.max_change();
        let open_and_work = move |locked| {
            if names_folder {
                return Err(ErrorCode::InvalidArguments
                    .with("The path ends in \"/\". Name a file; its folders are made as needed."));
            }
            let existing = LockedFile::open(locked, max_journalled)?;
            existing.check_version(expected_version)?;
            work(existing)
        };
        self.with_lock(call, [path], LastLink::Follow, open_and_work)
            .await
    }
}

pub(super) fn file_node(content: &[u8], like: Option<Stamp>) -> Node {
    Node::File {
        hash: Some(blake3::hash(content)),
        size: content.len() as u64,
        attributes: like.map(|stamp| stamp.attributes()),
    }
}

/// An append is spelled as one, so that the journal keeps only the old length.
fn pieces(old: Option<&[u8]>, mut content: Vec<u8>) -> Vec<Piece> {
    match old {
        Some(old) if content.starts_with(old) => {
            let added = content.split_off(old.len());
            vec![Piece::Existing(old.len() as u64), Piece::Bytes(added)]
        }
        _ => vec![Piece::Bytes(content)],
    }
}

impl LockedFile {
    /// This blocks.
    fn open(locked: Locked<1>, max_journalled: u64) -> Result<Self> {
        let Locked {
            view,
            places: [place],
            lock,
        } = locked;
        let exists = place.kind.is_some();
        let path = place.file()?.path;
        view.check_change(path.real(), false)?;
        let mut found = Found::ABSENT;
        let mut bytes = None;
        if exists {
            let root = &view.root;
            let failed = |errno| explain(&path, errno);
            root.check_write_permission(path.real()).map_err(failed)?;
            let open = root.open_file(path.real()).map_err(failed)?;
            if open.stamp.size() <= root.max_file_size {
                bytes = Some(read_whole(root, &open, &path)?);
            }
            let node = Node::File {
                hash: bytes.as_deref().map(blake3::hash),
                size: open.stamp.size(),
                attributes: Some(open.stamp.attributes()),
            };
            found = Found {
                node,
                stamp: Some(open.stamp),
            };
        }
        Ok(Self {
            view,
            lock,
            path,
            found,
            bytes,
            max_journalled,
        })
    }

    fn check_version(&self, expected: Option<String>) -> Result<()> {
        let expected = expected.filter(|version| !version.is_empty());
        if expected.is_some() && expected != self.version() {
            return Err(ErrorCode::Conflict.with(format!(
                "{} has changed since the version given, so nothing was written. \
                 Read it again, and redo the change on what it holds now.",
                self.path.quoted()
            )));
        }
        Ok(())
    }

    /// Plans on a blocking thread. If the call gives up meanwhile, the file is unlocked at once.
    pub(crate) async fn plan<P: Send + 'static>(
        self,
        work: impl FnOnce(Self) -> Result<Plan<P>> + Send + 'static,
    ) -> Result<Plan<P>> {
        let unlock = self.lock.release_guard();
        let plan = blocking(move || work(self)).await;
        unlock.disarm();
        plan
    }

    pub(crate) fn exists(&self) -> bool {
        self.found.stamp.is_some()
    }

    pub(crate) fn version(&self) -> Option<String> {
        self.found.stamp.map(|stamp| stamp.version())
    }

    /// The error for a call that needs the file to exist. This blocks.
    pub(crate) fn not_found(&self) -> ToolError {
        self.view.not_found(self.path.real())
    }

    /// Whether it is a PDF or an Office file. One over the size limit is taken at its name.
    pub(crate) fn is_document(&self) -> bool {
        let name = self.path.file_name();
        match &self.bytes {
            Some(bytes) => Signature::is_document(&name, bytes),
            None => self.exists() && Signature::is_named_as_document(&name),
        }
    }

    /// For a plan that is made before the new contents are known.
    pub(crate) fn fits_journal(&self) -> bool {
        self.found.node.size() <= self.max_journalled
    }

    pub(crate) fn max_size(&self) -> u64 {
        self.view.root.max_file_size
    }

    /// `None` when there is no file yet.
    pub(crate) fn bytes(&self) -> Result<Option<&[u8]>> {
        match (&self.bytes, self.found.stamp) {
            (None, Some(stamp)) => Err(too_large(
                &self.view.root,
                &self.path,
                stamp.size(),
                "Change it with a command instead.",
            )),
            (bytes, _) => Ok(bytes.as_deref()),
        }
    }

    /// `None` unless both sides are text.
    pub(super) fn diff_to_bytes(&self, content: &[u8]) -> Option<String> {
        let decode = |bytes| TextFile::decode(bytes, None, &self.path).ok();
        let old = match self.bytes().ok()? {
            Some(bytes) => Some(decode(bytes)?.text),
            None => None,
        };
        Some(text::unified_diff(
            &self.path.to_string(),
            old.as_deref(),
            Some(&decode(content)?.text),
        ))
    }

    /// The plan's warnings are also for the reply. A file that would not change is left untouched.
    pub(crate) fn rewrite(self, content: Vec<u8>) -> Result<Plan<Change>> {
        let size = content.len() as u64;
        if size > self.max_size() {
            let advice = "Split it into smaller files.";
            return Err(too_large(&self.view.root, &self.path, size, advice));
        }
        if self.bytes.as_ref() == Some(&content) {
            return self.plan_step(None, size);
        }
        let after = file_node(&content, self.found.stamp);
        let step = PlannedStep::replace(self.path.real(), self.found.clone(), after);
        let step = step.with_contents(pieces(self.bytes.as_deref(), content));
        self.plan_step(Some(step), size)
    }

    /// Like [`Self::rewrite`], for contents of any size in a file that nothing else can change.
    pub(crate) fn rewrite_from(self, source: &File, size: u64, hash: Hash) -> Result<Plan<Change>> {
        let failed = |error| explain(&self.path, error);
        if size <= MAX_UPLOAD_WITH_DIFF.min(self.max_size()) {
            let mut content = vec![0; size as usize];
            source.read_exact_at(&mut content, 0).map_err(failed)?;
            let diff = self.diff_to_bytes(&content);
            return Ok(self.rewrite(content)?.diff(diff));
        }
        if self.found.node.hash() == Some(hash) {
            return self.plan_step(None, size);
        }
        let after = Node::File {
            hash: Some(hash),
            size,
            attributes: self.found.stamp.map(|stamp| stamp.attributes()),
        };
        let step = PlannedStep {
            upload: Some(source.try_clone().map_err(failed)?),
            ..PlannedStep::replace(self.path.real(), self.found.clone(), after)
        };
        self.plan_step(Some(step), size)
    }

    fn plan_step(self, step: Option<PlannedStep>, size: u64) -> Result<Plan<Change>> {
        let Self {
            view,
            lock,
            path,
            found,
            max_journalled,
            ..
        } = self;
        let stamp = found.stamp;
        let verb = if stamp.is_some() { "Change" } else { "Create" };
        let summary = format!("{verb} {} ({size} bytes)", path.in_workspace());
        let mut steps = Vec::new();
        if let Some(step) = step {
            steps = PlannedStep::make_parents(&view, path.real())?;
            steps.push(step);
        }
        let look_alike = match steps.first() {
            Some(first) if stamp.is_none() => view.look_alike_warning(first.step.target()),
            _ => None,
        };
        let change = Change::new(view, lock, steps, max_journalled);
        let splits_link = !change.is_empty() && stamp.is_some_and(|stamp| stamp.hard_links() > 1);
        let footprint = change.footprint();
        let mut plan = Plan::new(change)
            .footprint(footprint)
            .effect(Effect::Write {
                path: path.in_workspace(),
                recursive: false,
            })
            .summary(summary)
            .based_on(stamp.map(|stamp| stamp.version()).unwrap_or_default());
        if let Some(warning) = look_alike {
            plan = plan.warning(warning);
        }
        if splits_link {
            plan = plan
                .warning("The file has other hard links, and those names keep the old contents.");
        }
        Ok(plan)
    }
}
