//! `GET /v1/changes` and `toolbooth diff`.

mod files;
mod summary;
mod undo;

use crate::support::*;
use crate::undo::{append, conversation, delete, rename, report, undo, write};

fn review(booth: &Booth) -> Review {
    Review::of(booth, "session=s")
}
