//! Text as files hold it: encodings, lines, replacements and diffs.

mod diff;
mod editor;
mod encoding;
mod lines;
mod replace;

pub(crate) use diff::{CUT_MARK, FileDiff, cut_diff, unified_diff};
pub(crate) use editor::{Replacement, replace_each};
pub(crate) use encoding::{TextFile, named_encoding, not_text, only_crlf, with_crlf};
pub(crate) use lines::{Lines, read_spans};
