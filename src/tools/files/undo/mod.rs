//! Undo: the agent's tool, and the operator's route. An undo is a change like any other, so it can
//! be undone.
//!
//! - `undo_change` and `undo_calls` are the two tools. `reversal` plans an undo for both.
//! - `selection` reads the steps from the journal and groups them as in `unit`. `path_filter` and
//!   `cancelling` narrow the selection, and `unsound` sets aside what cannot come back.
//! - `rehearsal` plays the steps backwards on a `picture` of the workspace, with the help of
//!   `later` and `git`.
//! - `skips` leaves out what cannot be played, and all that `dependencies` says rests on that.
//! - `merge` and `hard_links` turn the remaining steps into a change.
//! - For the report, `actions` says what happens at each path, `preview` makes the diff, `ties`
//!   names what else must go back with a path, and `unjournalled` finds what the journal lacks.
//! - `subtree` is a helper for maps of paths.

mod actions;
mod cancelling;
mod dependencies;
mod git;
mod hard_links;
mod later;
mod merge;
mod path_filter;
mod picture;
mod preview;
mod rehearsal;
mod reversal;
pub(super) mod selection;
mod skips;
mod subtree;
mod ties;
mod undo_calls;
mod undo_change;
pub(super) mod unit;
pub(super) mod unjournalled;
mod unsound;

pub(super) use undo_calls::UndoCalls;
pub(super) use undo_change::UndoChange;
