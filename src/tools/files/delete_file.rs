//! `delete_file`

use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::deny_checks::refuse_link_to_denied;
use crate::contract::{
    Call, Effect, ErrorCode, Node, Plan, Result, Step, Tool, ToolSpec, WorkspacePath, blocking,
    stream,
};
use crate::sandbox::files::{Entry, Findings, Kind, LastLink, View, Walk, explain};
use crate::tools::text::{TextFile, unified_diff};
use crate::tools::workspace::Locked;
use crate::tools::workspace::{PlannedStep, read_whole};
use crate::tools::{Change, Workspace};

/// Each entry is a step that is held in memory.
const MAX_ENTRIES: usize = 500_000;

pub(super) struct DeleteFile(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// The file or folder to delete. A link is deleted itself.
    path: String,
    /// Needed for a folder that is not empty.
    #[serde(default)]
    recursive: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    path: String,
    /// Whether `undo_change` can bring it back.
    undoable: bool,
    /// Pass it to `undo_change` to reverse this.
    call_id: String,
}

impl Tool for DeleteFile {
    type Input = Input;
    type Output = Output;
    type Prepared = (Change, Output);

    fn spec(&self) -> ToolSpec {
        super::changing_tool(
            "delete_file",
            "Delete a file or folder. undo_change brings it back, unless it is very large.",
        )
        .text_form(super::plain::deleted)
        .example(json!({"path": "old-notes", "recursive": true}))
        .error(ErrorCode::NotFound, "The path does not exist.")
        .error(
            ErrorCode::Conflict,
            "The folder is not empty and `recursive` is not set.",
        )
        .error(
            ErrorCode::TooLarge,
            format!("The folder holds more than {MAX_ENTRIES} entries."),
        )
        .security(
            "A folder that holds a denied file is not deleted. \
             The preview warns when the contents are over `undo.max_change_mb`.",
        )
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let Locked {
            view,
            places: [place],
            lock,
        } = self.0.lock(call, [&input.path], LastLink::Keep).await?;
        let call = call.clone();
        let max_journalled = self.0.journal.max_change();
        blocking(move || {
            let is_folder = place.kind == Some(Kind::Directory);
            let path = view.check_exists(place)?.path;
            view.check_change(path.real(), is_folder)?;
            refuse_link_to_denied(&view, path.real())?;
            let steps = removals(&view, &call, &path, is_folder, input.recursive)?;
            let basis = hash_of_versions(&steps);
            let bytes: u64 = steps.iter().map(PlannedStep::old_size).sum();
            if bytes <= max_journalled {
                check_readable(&view, &steps)?;
            }
            let name = path.in_workspace();
            let summary = if is_folder {
                let entries = steps.len() - 1;
                format!("Delete the folder {name} ({entries} entries, {bytes} bytes)")
            } else {
                format!("Delete {name} ({bytes} bytes)")
            };
            let has_special = steps.iter().any(|planned| planned.step.deletes_special());
            let diff = removed_text(&view, &path, is_folder);
            let change = Change::new(view, lock, steps, max_journalled);
            let footprint = change.footprint();
            let output = Output {
                path: path.to_string(),
                undoable: footprint.fits,
                call_id: call.id.to_string(),
            };
            let plan = Plan::new((change, output))
                .effect(Effect::Write {
                    path: path.in_workspace(),
                    recursive: is_folder,
                })
                .footprint(footprint)
                .summary(summary)
                .diff(diff)
                .based_on(basis.to_string());
            if has_special {
                return Ok(plan.warning("Pipes, sockets and devices do not come back with undo."));
            }
            Ok(plan)
        })
        .await
    }

    async fn run(&self, call: &Call, (change, output): Self::Prepared) -> Result<Output> {
        change.commit(&self.0.journal, call).await?;
        Ok(output)
    }
}

/// The steps that delete `top`, each folder after its contents.
fn removals(
    view: &View,
    call: &Call,
    top: &WorkspacePath,
    is_folder: bool,
    recursive: bool,
) -> Result<Vec<PlannedStep>> {
    let mut paths = vec![top.real().to_owned()];
    if is_folder {
        paths.extend(contents(view, call, top, recursive)?);
    }
    let mut steps = Vec::with_capacity(paths.len());
    for path in paths.into_iter().rev() {
        let step = removal(view, call, &path).map_err(|error| explain(&view.show(&path), error))?;
        steps.push(step);
    }
    Ok(steps)
}

/// Changes if anything that the steps delete does.
fn hash_of_versions(steps: &[PlannedStep]) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for stamp in steps.iter().filter_map(|step| step.seen) {
        hasher.update(stamp.version().as_bytes());
    }
    hasher.finalize()
}

/// All below a folder, each folder before its contents.
fn contents(
    view: &View,
    call: &Call,
    folder: &WorkspacePath,
    recursive: bool,
) -> Result<Vec<PathBuf>> {
    // A denied entry is found as `None`.
    let visit = |entry: &Entry<'_>, findings: &mut Findings<Option<PathBuf>>| {
        findings.push(0, (!entry.denied).then(|| entry.path.to_owned()), 0);
    };
    let walk = Walk {
        max_items: if recursive { MAX_ENTRIES } else { 1 },
        ..Walk::everything(&view.root, folder.real(), &call.cancel)
    };
    let walked = walk.run(|| visit).map_err(|errno| explain(folder, errno))?;
    let folder = folder.quoted();
    if let Some((unreadable, _)) = walked.skipped.first() {
        return Err(explain(&view.show(unreadable), Errno::ACCESS));
    }
    let Some(entries) = walked.items.into_iter().collect::<Option<Vec<_>>>() else {
        return Err(ErrorCode::AccessDenied.with(format!(
            "{folder} holds something on the deny list. Delete the rest one by one, or ask the \
             operator."
        )));
    };
    if !recursive && !entries.is_empty() {
        return Err(ErrorCode::Conflict.with(format!(
            "{folder} is not empty. Set recursive to delete all that it holds."
        )));
    }
    if walked.next.is_some() {
        return Err(ErrorCode::TooLarge.with(format!(
            "{folder} holds more than {MAX_ENTRIES} entries. Delete it in parts."
        )));
    }
    Ok(entries)
}

fn removal(view: &View, call: &Call, path: &Path) -> io::Result<PlannedStep> {
    stream::check_wanted(&call.cancel)?;
    // Found now, a read-only folder refuses the whole call instead of stopping it halfway.
    if let Some(parent) = path.parent().filter(|parent| parent.file_name().is_some()) {
        view.root.check_write_permission(parent)?;
    }
    let found = view.root.inspect(path)?;
    if found.node == Node::Absent {
        return Err(Errno::STALE.into());
    }
    Ok(PlannedStep::replace(path, found, Node::Absent))
}

/// A file that the journal cannot read could not come back.
fn check_readable(view: &View, steps: &[PlannedStep]) -> Result<()> {
    for planned in steps {
        if let Step::Replace {
            path,
            before: Node::File { .. },
            ..
        } = &planned.step
        {
            let readable = view.root.check_read_permission(path);
            readable.map_err(|errno| explain(&view.show(path), errno))?;
        }
    }
    Ok(())
}

fn removed_text(view: &View, path: &WorkspacePath, is_folder: bool) -> Option<String> {
    if is_folder || view.root.kind(path.real()) != Ok(Some(Kind::RegularFile)) {
        return None;
    }
    let open = view.root.open_file(path.real()).ok()?;
    let bytes = read_whole(&view.root, &open, path).ok()?;
    let file = TextFile::decode(&bytes, None, path).ok()?;
    Some(unified_diff(&path.to_string(), Some(&file.text), None))
}
