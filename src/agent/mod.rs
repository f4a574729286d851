//! The model providers' message shapes, and running the tool calls that a model's message holds.

mod batch;
mod formats;

pub(crate) use batch::{Batch, MAX_CALLS};
pub(crate) use formats::Format;
