//! Giving one file new contents: what `write_file`, `edit_file` and embedded tools share.

use super::{Change, Piece, PlannedStep, Workspace, read_whole, too_large};
use crate::contract::{Call, Effect, ErrorCode, Node, Plan, Result, WorkspacePath, blocking};
use crate::sandbox::files::{Found, LastLink, OpenFile, PathLock, Stamp, View, explain};
use crate::tools::text::{self, TextFile};

/// A locked file, or the locked place for one, that the caller may write.
pub(crate) struct Existing {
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
    ) -> Result<Existing> {
        let (view, [place], lock) = self.lock(call, [path], LastLink::Follow).await?;
        if path.ends_with('/') {
            return Err(ErrorCode::InvalidArguments
                .with("The path ends in \"/\". Name a file; its folders are made as needed."));
        }
        let max_journalled = self.journal.max_change();
        let existing = blocking(move || {
            let exists = place.kind.is_some();
            let path = place.file()?.path;
            view.check_change(path.real(), false)?;
            let mut found = Found::ABSENT;
            let mut bytes = None;
            if exists {
                let root = &view.root;
                let failed = |errno| explain(&path, errno);
                root.check_write_permission(path.real()).map_err(failed)?;
                let OpenFile { file, stamp } = root.open_file(path.real()).map_err(failed)?;
                if stamp.size() <= root.max_file_size {
                    bytes = Some(read_whole(root, &OpenFile { file, stamp }, &path)?);
                }
                let node = Node::File {
                    hash: bytes.as_deref().map(blake3::hash),
                    size: stamp.size(),
                    attributes: Some(stamp.attributes()),
                };
                found = Found {
                    node,
                    stamp: Some(stamp),
                };
            }
            Result::<_>::Ok(Existing {
                view,
                lock,
                path,
                found,
                bytes,
                max_journalled,
            })
        })
        .await?;
        let expected_version = expected_version.filter(|version| !version.is_empty());
        if expected_version.is_some() && expected_version != existing.version() {
            return Err(ErrorCode::Conflict.with(format!(
                "{} has changed since the version given, so nothing was written. \
                 Read it again, and redo the change on what it holds now.",
                existing.path.quoted()
            )));
        }
        Ok(existing)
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

impl Existing {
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
        let Self {
            view,
            lock,
            path,
            found,
            bytes,
            max_journalled,
        } = self;
        if content.len() as u64 > view.root.max_file_size {
            return Err(too_large(
                &view.root,
                &path,
                content.len() as u64,
                "Split it into smaller files.",
            ));
        }
        let stamp = found.stamp;
        let summary = format!(
            "{} {} ({} bytes)",
            if stamp.is_some() { "Change" } else { "Create" },
            path.in_workspace(),
            content.len()
        );
        let mut steps = Vec::new();
        if bytes.as_ref() != Some(&content) {
            steps = PlannedStep::make_parents(&view, path.real())?;
            let step = PlannedStep::replace(path.real(), found, file_node(&content, stamp));
            steps.push(step.with_contents(pieces(bytes.as_deref(), content)));
        }
        let change = Change::new(view, lock, steps, max_journalled);
        let splits_link = !change.is_empty() && stamp.is_some_and(|stamp| stamp.hard_links() > 1);
        let footprint = change.footprint();
        let plan = Plan::new(change)
            .footprint(footprint)
            .effect(Effect::Write {
                path: path.in_workspace(),
                recursive: false,
            })
            .summary(summary)
            .based_on(stamp.map(|stamp| stamp.version()).unwrap_or_default());
        if splits_link {
            return Ok(plan
                .warning("The file has other hard links, and those names keep the old contents."));
        }
        Ok(plan)
    }
}
