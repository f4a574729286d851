//! Undo: the agent's tool, and the operator's route. An undo is a change like any other, so it can be undone.

mod rehearsal;
mod reversal;
mod undo_calls;
mod undo_change;

pub(super) use undo_calls::UndoCalls;
pub(super) use undo_change::UndoChange;
