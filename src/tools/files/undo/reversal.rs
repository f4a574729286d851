//! Planning one change that reverses a run of journalled ones.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dependencies::Dependencies;
use super::later::LaterSteps;
use super::rehearsal::{Obstacle, Outcome, Rehearsal};
use super::selection::{Barrier, Selection, Unit, Wanted};
use super::{hard_links, merge, preview, ties, verbs};
use crate::contract::undo::UndoStep;
use crate::contract::{Call, Effect, ErrorCode, Plan, Result, WorkspacePath, blocking, json, text};
use crate::sandbox::files::{LastLink, PathLock, View};
use crate::store::{Author, ChangeFilter, ContentsHold, Journal};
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

/// A change, or a part of one, that is left as it is.
pub(in crate::tools::files) struct Skipped {
    pub call_id: String,
    pub paths: Vec<String>,
    pub cause: Cause,
}

pub(in crate::tools::files) enum Cause {
    /// It, or a change that it depends on, would overwrite later work.
    Conflict(Obstacle),
    /// It, or a change that it depends on, cannot be undone at all. This is the reason.
    NotUndoable(String),
}

/// Why a unit is not played.
enum Skip {
    Barred(Barrier),
    Conflict(Obstacle),
    /// It depends on this unit, which is barred or in conflict.
    DependsOn(usize),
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
        Ok((view, paths, captures.flush_all(), journal.hold_contents()?))
    };
    let (view, paths, open_files, hold) = workspace.with_view(call, prepare).await?;
    let wanted = Wanted {
        changes,
        paths,
        force,
    };
    let in_use = still_written(&view, &wanted, open_files);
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
        let is_conflict = |skipped: &Skipped| matches!(skipped.cause, Cause::Conflict(_));
        if !wanted.paths.is_empty() && plan.prepared.skipped.iter().any(is_conflict) {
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

/// What a running command still writes has no step yet, and must not be passed over in silence.
fn still_written(
    view: &View,
    wanted: &Wanted,
    open_files: Vec<(Author, Vec<PathBuf>)>,
) -> Vec<Skipped> {
    let is_wanted = |path: &&PathBuf| {
        wanted.paths.is_empty() || wanted.paths.iter().any(|top| path.starts_with(top))
    };
    let mut skipped = Vec::new();
    for (author, paths) in open_files {
        let paths: Vec<_> = paths
            .iter()
            .filter(is_wanted)
            .map(|path| view.show(path))
            .collect();
        let Some(path) = paths
            .first()
            .cloned()
            .filter(|_| wanted.changes.admits(&author))
        else {
            continue;
        };
        let cause = ErrorCode::Conflict.with(format!(
            "{} is still being written by that command. Stop its job first.",
            text::quoted(&path)
        ));
        skipped.push(Skipped {
            call_id: author.call_id.to_string(),
            paths,
            cause: Cause::Conflict(Obstacle { path, cause }),
        });
    }
    skipped
}

fn resolve_paths(view: &View, paths: Option<Vec<String>>) -> Result<Vec<PathBuf>> {
    if paths.as_ref().is_some_and(Vec::is_empty) {
        return Err(ErrorCode::InvalidArguments
            .with("paths is empty. Name at least one path, or leave it out to undo all."));
    }
    let resolve = |path: &String| match view.resolve(path, LastLink::Keep) {
        Ok(place) => Ok(place.path.real().to_owned()),
        // A command can change `.git`, make files with denied names, and put a file where a folder was.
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
    mut selection: Selection,
    lock: PathLock,
    hold: ContentsHold,
) -> Result<Plan<Reversal>> {
    selection.set_aside_unsound(&view.root, journal, call)?;
    let Selection {
        units,
        calls: journalled,
        gaps,
        ..
    } = selection;
    let rehearsal = Rehearsal::new(&view, call, journal, LaterSteps::new(journal, &units));
    let (rehearsal, skips) = rehearse(rehearsal, call, &units);
    let Outcome {
        mut steps,
        folders_in_use,
        indexes_left,
    } = rehearsal.finish();
    let mut skipped = describe_skips(&view, call, &units, &skips);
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
    let unseen = gaps.into_iter().filter_map(|(call_id, gaps)| {
        Some(Skipped {
            call_id,
            paths: Vec::new(),
            cause: Cause::NotUndoable(gaps.unseen?),
        })
    });
    skipped.extend(unseen);
    let fingerprint = fingerprint(&steps);
    let actions = verbs::actions(&view, steps.iter().map(|planned| &planned.step));
    let touched = verbs::touched(steps.iter().map(|planned| &planned.step));
    let restored: Vec<_> = touched.iter().map(|(path, _)| view.show(path)).collect();
    let summary = match &restored[..] {
        [only] => format!("Undo the changes to {only}"),
        all => format!("Undo the changes to {} paths", all.len()),
    };
    let mut plan = Plan::new(())
        .summary(summary)
        .based_on(fingerprint.to_string())
        .diff(preview::diff(&view.root, journal, &steps));
    for (path, recursive) in touched {
        let path = WorkspacePath::show(path, Path::new(""));
        plan = plan.effect(Effect::Write { path, recursive });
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
        paths.extend(
            steps
                .take(room)
                .map(|stored| view.show(stored.step.target())),
        );
    }
    by_call
}

/// Plays all that can be played. Gives the rehearsal, and for each unit why it was left out.
fn rehearse<'a>(
    mut rehearsal: Rehearsal<'a>,
    call: &Call,
    units: &[Unit],
) -> (Rehearsal<'a>, Vec<Option<Skip>>) {
    let dependencies = Dependencies::of(units);
    let mut skips: Vec<_> = units
        .iter()
        .map(|unit| unit.barrier.clone().map(Skip::Barred))
        .collect();
    for (index, unit) in units.iter().enumerate() {
        if unit.barrier.is_some() {
            skip_dependents(&dependencies, &mut skips, index);
        }
    }
    loop {
        let mut revived: HashSet<i64> = HashSet::new();
        let mut is_settled = true;
        for (index, unit) in units.iter().enumerate() {
            if skips[index].is_some() {
                continue;
            }
            let steps = unit.steps.iter();
            let steps: Vec<_> = steps
                .filter(|stored| !stored.undone || revived.contains(&stored.id))
                .collect();
            match rehearsal.reverse(&steps, unit.by_command || unit.is_undo) {
                Ok(()) => revived.extend(steps.iter().flat_map(|stored| &stored.reverses)),
                Err(obstacle) => {
                    skips[index] = Some(Skip::Conflict(obstacle));
                    let newest = skip_dependents(&dependencies, &mut skips, index);
                    is_settled &= newest == index;
                }
            }
        }
        if is_settled || call.is_cancelled() {
            return (rehearsal, skips);
        }
        // A unit that was played has been skipped since.
        rehearsal = rehearsal.restart();
    }
}

/// Gives the newest unit that is skipped by this, which may be `cause` itself.
fn skip_dependents(dependencies: &Dependencies, skips: &mut [Option<Skip>], cause: usize) -> usize {
    let mut newest = cause;
    dependencies.spread(cause, |dependent| {
        if skips[dependent].is_some() {
            return false;
        }
        skips[dependent] = Some(Skip::DependsOn(cause));
        newest = newest.min(dependent);
        true
    });
    newest
}

fn describe_skips(
    view: &View,
    call: &Call,
    units: &[Unit],
    skips: &[Option<Skip>],
) -> Vec<Skipped> {
    let is_operator = call.context.token.is_operator();
    let own_cause = |index: usize| match skips[index].as_ref()? {
        Skip::Barred(barrier) => Some(Cause::NotUndoable(barrier.reason(is_operator))),
        Skip::Conflict(obstacle) => Some(Cause::Conflict(obstacle.clone())),
        Skip::DependsOn(_) => None,
    };
    let cause = |index: usize| {
        let Some(Skip::DependsOn(other)) = skips[index] else {
            return own_cause(index);
        };
        let mut cause = own_cause(other)?;
        let reason = match &mut cause {
            Cause::Conflict(obstacle) => &mut obstacle.cause.detail,
            Cause::NotUndoable(reason) => reason,
        };
        *reason = format!(
            "It depends on call {}, which stays: {reason}",
            units[other].call_id
        );
        Some(cause)
    };
    let mut skipped = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        let is_in_conflict = matches!(skips[index], Some(Skip::Conflict(_)));
        let Some(cause) = cause(index).filter(|_| is_in_conflict || !unit.is_undone) else {
            continue;
        };
        let touched = verbs::touched(unit.steps.iter().map(|stored| &stored.step));
        let paths: Vec<_> = touched
            .into_iter()
            .map(|(path, _)| view.show(path))
            .collect();
        if !paths.is_empty() {
            skipped.push(Skipped {
                call_id: unit.call_id.clone(),
                paths,
                cause,
            });
        }
    }
    skipped
}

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
