//! Planning one change that reverses a run of journalled ones.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::later::LaterSteps;
use super::rehearsal::{Outcome, Rehearsal};
use super::selection::{Selection, Wanted};
use super::skips::{self, Skip, Skipped};
use super::unit::Unit;
use super::{actions, hard_links, merge, preview, ties, unsound};
use crate::contract::undo::UndoStep;
use crate::contract::{Call, Effect, ErrorCode, Plan, Result, WorkspacePath, blocking, json, text};
use crate::sandbox::files::{LastLink, PathLock, View};
use crate::store::{ChangeFilter, ContentsHold, Journal};
use crate::tools::workspace::PlannedStep;
use crate::tools::{Change, Workspace};

/// A call that is still at work can add paths between two readings of the journal.
const LOCKING_TRIES: usize = 8;
pub(super) const PATHS_IN_NOTE: usize = 5;

pub(in crate::tools::files) struct Reversal {
    pub change: Change,
    pub restored: Vec<String>,
    pub steps: Vec<UndoStep>,
    pub notes: Vec<String>,
    /// Newest first.
    pub skipped: Vec<Skipped>,
    /// After a conflict in an undo of some paths, the others that must go back with them.
    pub tied_paths: Vec<String>,
    /// The calls that the journal has.
    pub journalled: HashSet<String>,
    /// The calls that are taken back, each with the first few of its paths.
    pub reversed: BTreeMap<String, Vec<String>>,
    /// Equal for reversals that do the same.
    pub fingerprint: blake3::Hash,
}

/// What cannot be undone is left out of the plan. The caller decides whether to go on without it.
pub(super) async fn plan(
    workspace: &Workspace,
    call: &Call,
    changes: ChangeFilter,
    paths: Option<Vec<String>>,
    force: bool,
) -> Result<Plan<Reversal>> {
    let journal = Arc::clone(&workspace.journal);
    let captures = Arc::clone(&workspace.captures);
    let prepare = move |view: View| {
        let paths = resolve_paths(&view, paths)?;
        let open_files = captures.flush_all();
        let hold = journal.hold_contents()?;
        Ok((view, paths, open_files, hold))
    };
    let (view, paths, open_files, hold) = workspace.with_view(call, prepare).await?;
    let wanted = Wanted {
        changes,
        paths,
        force,
    };
    let in_use = skips::still_written(&view, &wanted, open_files);
    let (selection, lock) = select_and_lock(&workspace.journal, &view, wanted.clone()).await?;
    if let Some(path) = selection.unmatched.first()
        && in_use.is_empty()
    {
        return Err(ErrorCode::NotFound.with(format!(
            "None of the chosen calls has a change to {} that is left to undo, so nothing was \
             undone. If it came with a folder that was moved, name that folder.",
            text::quoted(&view.show(path))
        )));
    }
    let journal = Arc::clone(&workspace.journal);
    let call = call.clone();
    let plan_and_find_ties = move || -> Result<_> {
        let mut plan = plan_locked(&journal, view.clone(), &call, selection, lock, hold)?;
        if !wanted.paths.is_empty() && plan.prepared.skipped.iter().any(Skipped::is_conflict) {
            let all = Selection::read(&journal, &wanted.with_all_paths())?;
            let tied = ties::tied_to(&all, &wanted.paths);
            plan.prepared.tied_paths = tied.iter().map(|path| view.show(path)).collect();
        }
        Ok(plan)
    };
    let mut plan = blocking(plan_and_find_ties).await?;
    plan.prepared.skipped.extend(in_use);
    Ok(plan)
}

fn resolve_paths(view: &View, paths: Option<Vec<String>>) -> Result<Vec<PathBuf>> {
    if paths.as_ref().is_some_and(Vec::is_empty) {
        return Err(ErrorCode::InvalidArguments
            .with("paths is empty. Name at least one path, or leave it out to undo all."));
    }
    let resolve = |path: &String| match view.resolve(path, LastLink::Keep) {
        Ok(place) => Ok(place.path.real().to_owned()),
        // A command can change `.git`, make files with denied names, and put a file where a folder
        // was.
        Err(error) if matches!(error.code, ErrorCode::AccessDenied | ErrorCode::NotFound) => {
            view.named(path)
        }
        Err(error) => Err(error),
    };
    paths.iter().flatten().map(resolve).collect()
}

/// Locks only the paths that the changes touch. Which those are is certain only under the lock.
async fn select_and_lock(
    journal: &Arc<Journal>,
    view: &View,
    mut wanted: Wanted,
) -> Result<(Selection, PathLock)> {
    let read = |wanted: &Wanted| {
        let journal = Arc::clone(journal);
        let wanted = wanted.clone();
        blocking(move || Selection::read(&journal, &wanted))
    };
    let version = journal.version();
    let mut selection = read(&wanted).await?;
    // An agent that keeps working must not keep the undo from ever starting.
    wanted.changes.through = Some(selection.newest_change.unwrap_or(0));
    for _ in 0..LOCKING_TRIES {
        let lock = view.lock(&Vec::from_iter(selection.paths_to_lock())).await;
        if journal.version() == version {
            return Ok((selection, lock));
        }
        drop(selection);
        selection = read(&wanted).await?;
        if selection.paths_to_lock().all(|path| lock.covers(path)) {
            return Ok((selection, lock));
        }
    }
    Err(ErrorCode::Conflict
        .with("The calls to undo are still changing files. Wait for them to end, or pause."))
}

fn plan_locked(
    journal: &Journal,
    view: View,
    call: &Call,
    selection: Selection,
    lock: PathLock,
    hold: ContentsHold,
) -> Result<Plan<Reversal>> {
    let Selection {
        units,
        calls: journalled,
        gaps,
        ..
    } = selection;
    let units = unsound::set_aside(units, &view.root, journal, call)?;
    let mut rehearsal = Rehearsal::new(&view, call, journal, LaterSteps::new(journal, &units));
    let skips = skips::rehearse(&mut rehearsal, call, &units);
    let Outcome {
        mut steps,
        folders_in_use,
        indexes_left,
    } = rehearsal.finish();
    let mut skipped = skips::describe(&view, call, &units, &skips);
    let reversed = first_paths_by_call(&view, &units, &skips);
    drop(units);

    merge::merge(&mut steps);
    merge::renew_times(&view.root, &mut steps);
    let not_kept: BTreeSet<_> = gaps.iter().flat_map(|(_, gaps)| &gaps.skipped).collect();
    let not_kept: Vec<_> = not_kept.into_iter().map(PathBuf::from).collect();
    let copies = hard_links::relink(&view, call, &mut steps);
    let notes = [
        note(
            &view,
            "These folders stay, since they hold other files",
            &folders_in_use,
        ),
        note(
            &view,
            "These come back as copies, no longer joined to their other hard links",
            &copies,
        ),
        note(
            &view,
            "What commands changed in these folders was not kept (undo.skip), and stays",
            &not_kept,
        ),
        note(
            &view,
            "Something else was staged in git since, so these stay as they are",
            &indexes_left,
        ),
    ];
    for (call_id, gaps) in gaps {
        if let Some(reason) = gaps.unseen {
            skipped.push(Skipped::unseen(call_id, reason));
        }
    }

    let fingerprint = fingerprint(&steps);
    let actions = actions::describe(&view, steps.iter().map(|planned| &planned.step));
    let touched = actions::touched(steps.iter().map(|planned| &planned.step));
    let restored: Vec<_> = touched
        .iter()
        .map(|touched| view.show(touched.path))
        .collect();
    let mut plan = Plan::new(())
        .summary(summary(&restored))
        .based_on(fingerprint.to_string())
        .diff(preview::diff(&view.root, journal, &steps));
    for touched in touched {
        plan = plan.effect(Effect::Write {
            path: WorkspacePath::show(touched.path, Path::new("")),
            recursive: touched.is_moved_folder,
        });
    }
    let change = Change::new(view, lock, steps, journal.max_change()).holding(hold);
    Ok(plan.footprint(change.footprint()).map(|()| Reversal {
        change,
        restored,
        steps: actions,
        notes: notes.into_iter().flatten().collect(),
        skipped,
        tied_paths: Vec::new(),
        journalled,
        reversed,
        fingerprint,
    }))
}

fn summary(restored: &[String]) -> String {
    match restored {
        [only] => format!("Undo the changes to {only}"),
        all => format!("Undo the changes to {} paths", all.len()),
    }
}

fn first_paths_by_call(
    view: &View,
    units: &[Unit],
    skips: &[Option<Skip>],
) -> BTreeMap<String, Vec<String>> {
    let mut by_call = BTreeMap::<String, Vec<String>>::new();
    for (unit, skip) in units.iter().zip(skips) {
        if skip.is_some() || unit.is_undone {
            continue;
        }
        let paths = by_call.entry(unit.call_id.clone()).or_default();
        let steps = unit.steps.iter().filter(|stored| !stored.undone);
        let room = PATHS_IN_NOTE - paths.len();
        for stored in steps.take(room) {
            paths.push(view.show(stored.step.target()));
        }
    }
    by_call
}

/// A sentence that names the first few of `paths`. `None` if there are none.
fn note(view: &View, words: &str, paths: &[PathBuf]) -> Option<String> {
    if paths.is_empty() {
        return None;
    }
    let named = paths.iter().take(PATHS_IN_NOTE);
    let mut named: Vec<_> = named.map(|path| text::quoted(&view.show(path))).collect();
    if paths.len() > PATHS_IN_NOTE {
        named.push(format!("and {} more", paths.len() - PATHS_IN_NOTE));
    }
    Some(format!("{words}: {}.", named.join(", ")))
}

fn fingerprint(steps: &[PlannedStep]) -> blake3::Hash {
    let steps: Vec<_> = steps
        .iter()
        .map(|planned| (&planned.step, &planned.reverses))
        .collect();
    json::hash(&steps)
}

impl Reversal {
    /// Refuses a reversal that is not the one whose preview the caller saw.
    pub(super) fn check_expected(expected: Option<&str>, plan: &str) -> Result<()> {
        if expected.is_some_and(|expected| expected.trim() != plan) {
            return Err(ErrorCode::Conflict.with(
                "The undo would no longer do what its preview showed, so nothing was undone. \
                 Preview it again.",
            ));
        }
        Ok(())
    }
}
