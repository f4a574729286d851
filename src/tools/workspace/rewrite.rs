//! Giving one file new contents: what `write_file`, `edit_file` and embedded tools share.

use super::{Change, PlannedStep, Workspace, read_whole, too_large};
use crate::contract::{Call, Effect, ErrorCode, Node, Plan, Result, WorkspacePath, blocking};
use crate::sandbox::files::{Found, LastLink, PathLock, Stamp, View, explain};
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
            let (root, failed) = (&view.root, |error: std::io::Error| explain(&path, error));
            let (mut found, mut bytes) = (
                Found {
                    node: Node::Absent,
                    stamp: None,
                },
                None,
            );
            if exists {
                root.check_write_permission(path.real())
                    .map_err(|errno| failed(errno.into()))?;
                let open = root
                    .open_file(path.real())
                    .map_err(|errno| failed(errno.into()))?;
                if open.stamp.size() > root.max_file_size {
                    found = root.inspect(path.real(), max_journalled).map_err(failed)?;
                } else {
                    let content = bytes.insert(read_whole(root, &open, &path)?);
                    found = Found {
                        node: file_node(content, Some(open.stamp)),
                        stamp: Some(open.stamp),
                    };
                }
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
        match expected_version.filter(|version| !version.is_empty()) {
            Some(expected) if existing.version().as_ref() != Some(&expected) => Err(ErrorCode::Conflict.with(format!(
                "{} has changed since the version given, so nothing was written. Read it again, and redo the change on what it holds now.",
                existing.path.quoted()
            ))),
            _ => Ok(existing),
        }
    }
}

pub(super) fn file_node(content: &[u8], like: Option<Stamp>) -> Node {
    Node::File {
        hash: Some(blake3::hash(content)),
        size: content.len() as u64,
        attributes: like.map(|stamp| stamp.attributes()),
    }
}

impl Existing {
    pub(crate) fn exists(&self) -> bool {
        self.found.stamp.is_some()
    }

    pub(crate) fn version(&self) -> Option<String> {
        self.found.stamp.map(|stamp| stamp.version())
    }

    /// For a plan that is made before the new contents are known.
    pub(crate) fn warning(&self) -> Option<&'static str> {
        self.found
            .stamp
            .filter(|stamp| stamp.size() > self.max_journalled)
            .map(|_| super::change::NOT_UNDOABLE)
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
            steps.push(PlannedStep {
                content: Some(content),
                ..step
            });
        }
        let change = Change::new(view, lock, steps, max_journalled);
        let splits_link = (!change.is_empty() && stamp.is_some_and(|stamp| stamp.hard_links() > 1))
            .then_some("The file has other hard links, and those names keep the old contents.");
        let warnings = [change.warning(), splits_link];
        let plan = Plan::new(change)
            .effect(Effect::Write {
                path: path.in_workspace(),
                recursive: false,
            })
            .summary(summary)
            .based_on(stamp.map(|stamp| stamp.version()).unwrap_or_default());
        Ok(warnings.into_iter().flatten().fold(plan, Plan::warning))
    }
}
