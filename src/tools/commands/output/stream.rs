//! Choosing the parts of a stream that fit a reply.

use std::ops::Range;

use super::frames;
use super::store::{Limits, Span, Store};
use crate::contract::{json, text};

/// A part of a stream. Positions count bytes of text from the stream's start.
#[derive(Default)]
pub(in crate::tools::commands) struct Excerpt {
    pub text: String,
    /// What was cut out of the middle of `text`.
    pub dropped: u64,
    /// Where that cut starts, if what was cut can still be read.
    pub cut_at: Option<u64>,
    /// Frames of progress bars were left out.
    pub is_collapsed: bool,
    pub end: u64,
}

pub(in crate::tools::commands) struct Stream {
    pub(super) store: Store,
    /// Frames of progress bars are left out even of text that would fit with them.
    always_collapses: bool,
}

fn cut_mark(bytes: u64) -> String {
    format!("\n[… {bytes} bytes left out …]\n")
}

/// Ever more bytes to read, for when frames make text shrink below the budget.
fn window_sizes(budget: usize) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(budget as u64 + 8), |size| size.checked_mul(4))
}

impl Stream {
    pub(super) fn new(limits: Limits, always_collapses: bool) -> Self {
        Self {
            store: Store::new(limits),
            always_collapses,
        }
    }

    pub(in crate::tools::commands) fn len(&self) -> u64 {
        self.store.len()
    }

    /// What comes next after `from`, within about `budget` bytes of JSON.
    pub(in crate::tools::commands) fn next(&self, from: u64, budget: usize) -> Excerpt {
        let from = from.min(self.len());
        let gap = self.store.gap();
        if gap.is_empty() || from >= gap.end {
            let rest = from..self.len();
            let exact = self.exact(rest.clone(), budget);
            return exact.unwrap_or_else(|| self.start_of(rest, budget));
        }
        let before = self.start_of(from..gap.start.max(from), budget);
        if before.end < gap.start {
            return before;
        }
        let dropped = gap.end - before.end;
        let text = before.text + &cut_mark(dropped);
        let after = self.start_of(gap.end..self.len(), budget.saturating_sub(json::len(&text)));
        Excerpt {
            text: text + &after.text,
            dropped,
            is_collapsed: before.is_collapsed || after.is_collapsed,
            ..after
        }
    }

    /// All of it or, where that does not fit, its start and its end, since errors tend to be at the
    /// end.
    pub(in crate::tools::commands) fn summary(&self, budget: usize) -> Excerpt {
        let whole = self.next(0, budget);
        if whole.end == self.len() {
            return whole;
        }
        let gap = self.store.gap();
        let first_end = if gap.is_empty() {
            self.len()
        } else {
            gap.start
        };
        let start = self.start_of(0..first_end, budget / 3);
        let last_start = if gap.is_empty() { start.end } else { gap.end };
        let last = self.end_of(last_start..self.len(), budget - budget / 3);
        let dropped = last.start - start.end;
        Excerpt {
            text: [start.text.as_str(), &cut_mark(dropped), &last.text].concat(),
            dropped,
            cut_at: Some(start.end),
            is_collapsed: start.is_collapsed || last.start + (last.text.len() as u64) < self.len(),
            end: self.len(),
        }
    }

    /// The latest of what came after `from`, for those who watch.
    pub(in crate::tools::commands) fn latest(&self, from: u64, max_bytes: usize) -> String {
        let mut start = from.max(self.len().saturating_sub(max_bytes as u64));
        let gap = self.store.gap();
        if !gap.is_empty() {
            start = start.max(gap.end);
        }
        self.store.read(start..self.len()).text
    }

    fn exact(&self, range: Range<u64>, budget: usize) -> Option<Excerpt> {
        if self.always_collapses || range.end - range.start > budget as u64 {
            return None;
        }
        let end = range.end;
        let text = self.store.read(range).text;
        let fits = text::json_prefix(&text, budget).len() == text.len();
        fits.then(|| Excerpt {
            text,
            end,
            ..Excerpt::default()
        })
    }

    /// The start of a range, collapsed.
    fn start_of(&self, range: Range<u64>, budget: usize) -> Excerpt {
        for size in window_sizes(budget) {
            let window_end = range.end.min(range.start + size);
            let Span { start, text: raw } = self.store.read(range.start..window_end);
            let collapsed = frames::collapsed(&raw);
            let fitting = text::json_prefix(&collapsed, budget);
            if fitting.len() < collapsed.len() || window_end == range.end {
                let used = frames::position_in(&raw, fitting.len());
                return Excerpt {
                    text: fitting.to_owned(),
                    is_collapsed: used > fitting.len(),
                    end: start + used as u64,
                    ..Excerpt::default()
                };
            }
        }
        Excerpt::default()
    }

    /// The end of a range, collapsed.
    fn end_of(&self, range: Range<u64>, budget: usize) -> Span {
        for size in window_sizes(budget) {
            let window_start = range.start.max(range.end.saturating_sub(size));
            let Span { start, text: raw } = self.store.read(window_start..range.end);
            let collapsed = frames::collapsed(&raw);
            let fitting = text::json_suffix(&collapsed, budget);
            if fitting.len() < collapsed.len() || window_start == range.start {
                let skipped = frames::position_in(&raw, collapsed.len() - fitting.len());
                return Span {
                    start: start + skipped as u64,
                    text: fitting.to_owned(),
                };
            }
        }
        Span {
            start: range.end,
            text: String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    fn stream_of(pieces: &[String], memory_bytes: usize) -> Stream {
        let limits = Limits {
            memory_bytes,
            folder: std::env::temp_dir(),
        };
        let mut stream = Stream::new(limits, false);
        for piece in pieces {
            stream.store.push(piece);
        }
        stream
    }

    fn for_any_output(check: impl Fn(&[String], usize)) {
        let mut runner = TestRunner::new(Config {
            rng_seed: RngSeed::Fixed(14),
            failure_persistence: None,
            ..Config::default()
        });
        let pieces = prop::collection::vec("[aé€😀\"\n]{0,30}", 0..40);
        let checked = runner.run(&(pieces, 16..200usize), |(pieces, budget)| {
            check(&pieces, budget);
            Ok(())
        });
        checked.unwrap();
    }

    #[test]
    fn pages_add_up_to_all_that_was_kept() {
        for_any_output(|pieces, budget| {
            let stream = stream_of(pieces, 400);
            let mut text = String::new();
            let mut cursor = 0;
            while cursor < stream.len() {
                let page = stream.next(cursor, budget);
                assert!(page.end > cursor);
                text += &page.text;
                cursor = page.end;
            }
            assert_eq!(text, pieces.concat());
        });
    }

    #[test]
    fn a_summary_is_the_start_and_the_end_and_counts_the_rest() {
        for_any_output(|pieces, budget| {
            let whole = pieces.concat();
            let summary = stream_of(pieces, 24).summary(budget);
            let mark = cut_mark(summary.dropped);
            let (start, end) = summary
                .text
                .split_once(&mark)
                .unwrap_or((&summary.text, ""));
            assert!(whole.starts_with(start));
            assert!(whole.ends_with(end));
            assert_eq!(
                start.len() + summary.dropped as usize + end.len(),
                whole.len()
            );
        });
    }
}
