//! What `search` and the sidebar's search box share: reading a file by lines, and showing a line.

use std::io::{self, Read};

use grep_matcher::LineTerminator;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};

use crate::sandbox::files::{OpenFile, Walk};

/// A longer line is shown as a window around its match.
pub(super) const SHOWN_LINE_BYTES: usize = 400;
/// A line must be in memory to be searched.
const MAX_LINE_BYTES: usize = 64 << 20;

/// The searcher gives up on a binary file.
pub(super) fn line_searcher(context: usize) -> Searcher {
    SearcherBuilder::new()
        .line_terminator(LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_LINE_BYTES))
        .before_context(context)
        .after_context(context)
        .build()
}

/// A reader that fails when the walk's time is up, to stop a search in the middle of a large file.
pub(super) fn until_deadline(open: OpenFile, walk: &Walk<'_>) -> impl Read {
    // Knowing the size saves the last read of each file, which would only find its end.
    let reader = open.file.take(open.stamp.size());
    UntilDeadline { reader, walk }
}

struct UntilDeadline<'a, R> {
    reader: R,
    walk: &'a Walk<'a>,
}

impl<R: Read> Read for UntilDeadline<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.walk.is_out_of_time() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.reader.read(buffer)
    }
}

/// The part of a line around byte `at`. It is only shown, so bytes that are not UTF-8 become `�`.
pub(super) fn window(line: &[u8], at: usize) -> String {
    let line = without_line_end(line);
    let start = if line.len() > SHOWN_LINE_BYTES {
        next_char_boundary(line, at.saturating_sub(SHOWN_LINE_BYTES / 3))
    } else {
        0
    };
    let end = next_char_boundary(line, start + SHOWN_LINE_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{}{}",
        mark(start > 0),
        String::from_utf8_lossy(&line[start..end]),
        mark(end < line.len())
    )
}

fn without_line_end(line: &[u8]) -> &[u8] {
    match line {
        [text @ .., b'\r', b'\n'] | [text @ .., b'\n'] => text,
        _ => line,
    }
}

/// Where the next character starts. If none does within four bytes, `at` or the end of the line.
fn next_char_boundary(line: &[u8], at: usize) -> usize {
    let is_continuation = |byte: u8| byte & 0xc0 == 0x80;
    (at..line.len())
        .take(4)
        .find(|at| !is_continuation(line[*at]))
        .unwrap_or(at.min(line.len()))
}
