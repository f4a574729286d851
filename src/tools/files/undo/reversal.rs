//! Planning one change that reverses a run of journalled ones.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::rehearsal::{Obstacle, Rehearsal};
use crate::contract::{Call, Effect, Node, Plan, Result, Step, WorkspacePath, blocking};
use crate::sandbox::files::View;
use crate::store::ChangeFilter;
use crate::tools::text::{TextFile, unified_diff};
use crate::tools::workspace::PlannedStep;
use crate::tools::{Change, Workspace};

/// The preview shows the diffs of this many files, each of at most this size.
const PREVIEWED_FILES: usize = 20;
const PREVIEWED_BYTES: u64 = 1 << 20;

pub(in crate::tools::files) struct Reversal {
    pub change: Change,
    pub restored: Vec<String>,
    /// The rest of these are by call id.
    pub conflicts: Vec<(String, Obstacle)>,
    pub too_large: Vec<String>,
    /// With the call that undid each.
    pub already_undone: Vec<(String, String)>,
    /// All that the filter found in the journal.
    pub journalled: HashSet<String>,
}

/// Changes that conflict are left out of the plan. The caller decides whether to go on without them.
pub(super) async fn plan(
    workspace: &Workspace,
    call: &Call,
    filter: &ChangeFilter,
) -> Result<Plan<Reversal>> {
    let (journal, view) = (&workspace.journal, workspace.with_view(call, Ok).await?);
    // Which paths are involved is known only once the journal stands still.
    let lock = view.lock(&[view.base()]).await;
    let mut rehearsal = Rehearsal::new(view.clone(), call.clone());
    let (mut undoes, mut conflicts, mut too_large, mut already_undone) =
        (HashSet::new(), Vec::new(), Vec::new(), Vec::new());
    let mut journalled = HashSet::new();
    for change in journal.find(filter).await? {
        journalled.insert(change.call_id.clone());
        if !change.undoable {
            too_large.push(change.call_id);
        } else if let Some(undoer) = journal
            .undone_by(&change, |id| undoes.contains(&id))
            .await?
        {
            already_undone.push((change.call_id, undoer));
        } else {
            let steps = journal.steps(&change).await?;
            let played;
            (played, rehearsal) = blocking(move || (rehearsal.reverse(steps), rehearsal)).await;
            match played {
                Ok(()) => drop(undoes.insert(change.id)),
                Err(obstacle) => conflicts.push((change.call_id, obstacle)),
            }
        }
    }
    let steps = rehearsal.finish();

    let mut touched = BTreeMap::new();
    for planned in &steps {
        let moves_folder = matches!(&planned.step, Step::Move { node, .. } if node.is_folder());
        planned
            .step
            .paths()
            .for_each(|path| *touched.entry(path).or_default() |= moves_folder);
    }
    // A folder that is made or removed along with what it holds is not named by itself.
    let paths: Vec<_> = touched.into_iter().collect();
    let is_named = |index: usize| {
        paths[index].1
            || paths
                .get(index + 1)
                .is_none_or(|(next, _)| !next.starts_with(paths[index].0))
    };
    let named: Vec<(&Path, bool)> = (0..paths.len())
        .filter(|index| is_named(*index))
        .map(|index| paths[index])
        .collect();

    let restored: Vec<_> = named.iter().map(|(path, _)| view.show(path)).collect();
    let summary = match &restored[..] {
        [only] => format!("Undo the changes to {only}"),
        all => format!("Undo the changes to {} paths", all.len()),
    };
    let basis = blake3::hash(
        &serde_json::to_vec(
            &steps
                .iter()
                .map(|planned| &planned.step)
                .collect::<Vec<_>>(),
        )
        .unwrap_or_default(),
    );
    let mut plan = Plan::new(())
        .summary(summary)
        .based_on(basis.to_string())
        .diff(preview(workspace, &view, &steps).await?);
    for (path, recursive) in named {
        plan = plan.effect(Effect::Write {
            path: WorkspacePath::show(path, Path::new("")),
            recursive,
        });
    }
    let change =
        Change::new(view, lock, steps, journal.max_change()).undoing(undoes.into_iter().collect());
    plan = change.warning().into_iter().fold(plan, Plan::warning);
    Ok(plan.map(|()| Reversal {
        change,
        restored,
        conflicts,
        too_large,
        already_undone,
        journalled,
    }))
}

async fn preview(
    workspace: &Workspace,
    view: &View,
    steps: &[PlannedStep],
) -> Result<Option<String>> {
    let is_small = |node: &Node| {
        *node == Node::Absent
            || node
                .contents()
                .is_some_and(|(_, size)| size <= PREVIEWED_BYTES)
    };
    let small_files = steps.iter().filter_map(|planned| match &planned.step {
        Step::Replace {
            path,
            before,
            after,
        } if is_small(before) && is_small(after) => Some((path, before, after, &planned.seen)),
        _ => None,
    });
    let mut diff = String::new();
    for (path, before, after, seen) in small_files.take(PREVIEWED_FILES) {
        let from_journal = async |node: &Node| match node.contents() {
            Some((hash, _)) => workspace.journal.content(&hash).await.map(Some),
            None => Ok(None),
        };
        let (new, on_disk) = (
            from_journal(after).await?,
            seen.as_ref().map(|(_, place)| place.clone()),
        );
        let old = if on_disk.is_some() {
            None
        } else {
            from_journal(before).await?
        };
        let (root, path) = (
            Arc::clone(&view.root),
            WorkspacePath::checked(path.clone(), Path::new("")),
        );
        let file_diff = blocking(move || {
            let old = on_disk.map_or(Some(old), |place| {
                root.open_file(&place).ok()?.read_all().ok().map(Some)
            })?;
            let text = |bytes: Option<Vec<u8>>| {
                bytes
                    .map(|bytes| TextFile::decode(&bytes, None, &path).map(|file| file.text))
                    .transpose()
            };
            Some(unified_diff(
                &path.to_string(),
                text(old).ok()?.as_deref(),
                text(new).ok()?.as_deref(),
            ))
        });
        diff.extend(file_diff.await);
    }
    Ok(Some(diff).filter(|diff| !diff.is_empty()))
}
