//! Undo: the agent's tool, and the operator's route. An undo is a change like any other, so it can
//! be undone.
//!
//! `reversal` plans one. It takes the steps from the journal (`selection`, `path_filter`,
//! `cancelling`), plays them backwards on a picture of the workspace (`rehearsal`, `picture`,
//! `later`, `git`), leaves out what cannot be played and all that depends on it (`dependencies`),
//! and turns the rest into a change (`merge`, `hard_links`). `ties` names what else must go back with a path.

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
mod ties;
mod undo_calls;
mod undo_change;
pub(super) mod unjournalled;
mod verbs;

pub(super) use undo_calls::UndoCalls;
pub(super) use undo_change::UndoChange;
