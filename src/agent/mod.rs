//! The model providers' message shapes, running the tool calls in a model's message, and the loop
//! around that.

mod batch;
mod conversation;
mod formats;
mod run;

pub(crate) use batch::{Batch, MAX_CALLS};
pub(crate) use formats::Format;
pub(crate) use run::{Agent, RunEvent, RunOutcome, Termination};

pub(crate) use crate::upstream::model::Model;
