//! What an undo leaves out, and why.

use std::collections::HashSet;
use std::path::PathBuf;

use super::actions;
use super::dependencies::Dependencies;
use super::rehearsal::{Obstacle, Rehearsal};
use super::selection::Wanted;
use super::unit::{Barrier, Unit};
use crate::contract::{Call, ErrorCode, text};
use crate::sandbox::files::View;
use crate::store::Author;

/// A change, or a part of one, that is left as it is.
pub(in crate::tools::files) struct Skipped {
    pub call_id: String,
    pub paths: Vec<String>,
    pub cause: Cause,
}

pub(in crate::tools::files) enum Cause {
    /// The change, or one that it depends on, would overwrite later work.
    Conflict(Obstacle),
    /// The change, or one that it depends on, cannot be undone at all. This is the reason.
    NotUndoable(String),
}

/// Why a unit is not played.
pub(super) enum Skip {
    Barred(Barrier),
    Conflict(Obstacle),
    /// The index of a unit that this one depends on, and that is barred or in conflict.
    DependsOn(usize),
}

impl Skipped {
    /// For what a command changed that is in none of its steps.
    pub(super) fn unseen(call_id: String, reason: String) -> Self {
        Self {
            call_id,
            paths: Vec::new(),
            cause: Cause::NotUndoable(reason),
        }
    }

    pub(super) fn is_conflict(&self) -> bool {
        matches!(self.cause, Cause::Conflict(_))
    }
}

impl Cause {
    fn reason_mut(&mut self) -> &mut String {
        match self {
            Self::Conflict(obstacle) => &mut obstacle.cause.detail,
            Self::NotUndoable(reason) => reason,
        }
    }
}

impl Skip {
    /// `None` if the cause lies with another unit.
    fn own_cause(&self, is_operator: bool) -> Option<Cause> {
        match self {
            Self::Barred(barrier) => Some(Cause::NotUndoable(barrier.reason(is_operator))),
            Self::Conflict(obstacle) => Some(Cause::Conflict(obstacle.clone())),
            Self::DependsOn(_) => None,
        }
    }
}

/// Plays all that can be played. Gives for each unit why it was left out, if it was.
pub(super) fn rehearse(
    rehearsal: &mut Rehearsal<'_>,
    call: &Call,
    units: &[Unit],
) -> Vec<Option<Skip>> {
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
            let steps: Vec<_> = unit
                .steps
                .iter()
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
            return skips;
        }
        // A unit that was played has been skipped since.
        rehearsal.restart();
    }
}

/// Skips all that depends on `cause`. Gives the newest of those units and `cause` itself.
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

/// The skipped units, as the report gives them.
pub(super) fn describe(
    view: &View,
    call: &Call,
    units: &[Unit],
    skips: &[Option<Skip>],
) -> Vec<Skipped> {
    let is_operator = call.context.token.is_operator();
    let cause_of = |skip: &Skip| {
        let Skip::DependsOn(other) = *skip else {
            return skip.own_cause(is_operator);
        };
        let mut cause = skips[other].as_ref()?.own_cause(is_operator)?;
        let reason = cause.reason_mut();
        *reason = format!(
            "It depends on call {}, which stays: {reason}",
            units[other].call_id
        );
        Some(cause)
    };
    let mut skipped = Vec::new();
    for (unit, skip) in units.iter().zip(skips) {
        let is_in_conflict = matches!(skip, Some(Skip::Conflict(_)));
        if unit.is_undone && !is_in_conflict {
            continue;
        }
        let Some(cause) = skip.as_ref().and_then(cause_of) else {
            continue;
        };
        let touched = actions::touched(unit.steps.iter().map(|stored| &stored.step));
        let paths: Vec<_> = touched
            .iter()
            .map(|touched| view.show(touched.path))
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

/// What a running command still writes has no step yet, and must not be passed over in silence.
pub(super) fn still_written(
    view: &View,
    wanted: &Wanted,
    open_files: Vec<(Author, Vec<PathBuf>)>,
) -> Vec<Skipped> {
    let is_wanted = |path: &&PathBuf| {
        wanted.paths.is_empty() || wanted.paths.iter().any(|top| path.starts_with(top))
    };
    let mut skipped = Vec::new();
    for (author, paths) in open_files {
        if !wanted.changes.admits(&author) {
            continue;
        }
        let paths: Vec<_> = paths
            .iter()
            .filter(is_wanted)
            .map(|path| view.show(path))
            .collect();
        let Some(path) = paths.first().cloned() else {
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
