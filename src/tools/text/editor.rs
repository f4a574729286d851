//! Making many replacements in a large text, each at the cost of the lines that it touches.
//!
//! The text is cut into chunks of whole lines. One pass finds, for each edit, the chunks that hold
//! its longest line. The edit is then made on those chunks and their neighbours alone.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use aho_corasick::AhoCorasick;
use tokio_util::sync::CancellationToken;

use super::replace::{check_length, occurs, replace};
use crate::contract::{ErrorCode, Result, ToolError, text};

const CHUNK_BYTES: usize = 2048;
const MAX_ANCHOR_BYTES: usize = 128;
/// Below this product of edits and bytes, reading the whole text for each edit is quicker.
const LEAST_WORK_FOR_INDEX: usize = 32 << 20;

pub(crate) struct Replacement<'a> {
    pub old: &'a str,
    pub new: &'a str,
    pub all: bool,
}

/// Each edit is made on the result of the one before. Gives the text and how many places changed.
pub(crate) fn replace_each(
    original: &str,
    edits: &[Replacement<'_>],
    max_bytes: u64,
    cancel: &CancellationToken,
) -> Result<(String, usize)> {
    let is_small = edits.len() * original.len() < LEAST_WORK_FOR_INDEX;
    let chunk_bytes = if is_small { None } else { Some(CHUNK_BYTES) };
    replace_in_chunks(original, edits, max_bytes, chunk_bytes, cancel)
}

/// Without `chunk_bytes`, the text is one chunk and needs no index.
fn replace_in_chunks(
    original: &str,
    edits: &[Replacement<'_>],
    max_bytes: u64,
    chunk_bytes: Option<usize>,
    cancel: &CancellationToken,
) -> Result<(String, usize)> {
    let index = if chunk_bytes.is_some() {
        Some(Index::of(edits)?)
    } else {
        None
    };
    let mut editor = Editor {
        chunks: split_at_lines(original, chunk_bytes.unwrap_or(usize::MAX), usize::MAX),
        length: original.len(),
        index,
        max_bytes,
        cancel,
    };
    editor.index_chunks(0..editor.chunks.len())?;
    let mut places = 0;
    for (number, edit) in edits.iter().enumerate() {
        places += editor.apply(edit).map_err(|error| {
            error.code.with(format!(
                "edits[{number}]: {} Nothing was changed.",
                error.detail
            ))
        })?;
    }
    Ok((editor.chunks.concat(), places))
}

/// A line of the old text, or its start. Wherever the old text is, so is its anchor, in one chunk.
fn anchor(old: &str) -> &str {
    let longest = old
        .split(['\r', '\n'])
        .map(str::trim)
        .max_by_key(|line| line.len());
    text::prefix(longest.unwrap_or_default(), MAX_ANCHOR_BYTES)
}

/// At least one piece and at most `most`, each of whole lines.
fn split_at_lines(mut text: &str, bytes: usize, most: usize) -> Vec<String> {
    let mut pieces = Vec::new();
    while pieces.len() + 1 < most
        && let Some(rest) = text.as_bytes().get(bytes..)
        && let Some(line_end) = memchr::memchr(b'\n', rest)
    {
        let (piece, rest) = text.split_at(bytes + line_end + 1);
        pieces.push(piece.to_owned());
        text = rest;
    }
    pieces.push(text.to_owned());
    pieces
}

struct Index<'a> {
    finder: AhoCorasick,
    /// For each anchor, its place in `finder` and in `chunks`.
    numbers: HashMap<&'a str, usize>,
    /// For each anchor, the chunks that hold it or once did.
    chunks: Vec<BTreeSet<usize>>,
}

impl<'a> Index<'a> {
    fn of(edits: &[Replacement<'a>]) -> Result<Self> {
        let mut anchors: BTreeSet<_> = edits.iter().map(|edit| anchor(edit.old)).collect();
        anchors.remove("");
        Ok(Self {
            finder: AhoCorasick::new(&anchors).map_err(ToolError::internal)?,
            chunks: vec![BTreeSet::new(); anchors.len()],
            numbers: anchors.into_iter().zip(0..).collect(),
        })
    }

    fn chunks_with(&self, old: &str) -> Option<&BTreeSet<usize>> {
        let number = *self.numbers.get(anchor(old))?;
        Some(&self.chunks[number])
    }
}

struct Editor<'a> {
    chunks: Vec<String>,
    length: usize,
    index: Option<Index<'a>>,
    max_bytes: u64,
    cancel: &'a CancellationToken,
}

impl Editor<'_> {
    fn check_not_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() {
            return Err(ErrorCode::Cancelled.with("The call was stopped."));
        }
        Ok(())
    }

    fn index_chunks(&mut self, chunks: Range<usize>) -> Result<()> {
        for number in chunks {
            self.check_not_cancelled()?;
            if let Some(index) = &mut self.index {
                for found in index.finder.find_overlapping_iter(&self.chunks[number]) {
                    index.chunks[found.pattern()].insert(number);
                }
            }
        }
        Ok(())
    }

    /// Gives how many places changed.
    fn apply(&mut self, edit: &Replacement<'_>) -> Result<usize> {
        self.check_not_cancelled()?;
        let mut windows = self.windows_with(edit.old);
        // The whole text gives the error, with its true line numbers.
        if windows.is_empty() || (windows.len() > 1 && !edit.all) {
            windows.clear();
            windows.push(0..self.chunks.len());
        }
        let mut places = 0;
        for window in windows {
            let before = self.chunks[window.clone()].concat();
            let replace_in = |text| replace(text, edit.old, edit.new, edit.all, self.max_bytes);
            let (after, count) = match replace_in(&before) {
                Ok(replaced) => replaced,
                Err(error) if window.len() == self.chunks.len() => return Err(error),
                Err(error) => {
                    let in_whole_text = replace_in(&self.chunks.concat()).err();
                    return Err(in_whole_text.unwrap_or(error));
                }
            };
            places += count;
            self.length = self.length - before.len() + after.len();
            check_length(self.length, self.max_bytes)?;
            let mut pieces = split_at_lines(&after, after.len() / window.len(), window.len());
            pieces.resize(window.len(), String::new());
            self.chunks.splice(window.clone(), pieces);
            self.index_chunks(window)?;
        }
        Ok(places)
    }

    /// Runs of chunks that each hold `old`, and together hold every place of it with lines to spare.
    fn windows_with(&self, old: &str) -> Vec<Range<usize>> {
        let Some(anchored) = self.index.as_ref().and_then(|index| index.chunks_with(old)) else {
            return Vec::new();
        };
        // With CRLF line ends, a place can take twice the bytes.
        let reach = 2 * old.len();
        let mut windows: Vec<Range<usize>> = Vec::new();
        for &chunk in anchored {
            let start = chunk - count_to_exceed(self.chunks[..chunk].iter().rev(), reach);
            let end = chunk + 1 + count_to_exceed(self.chunks[chunk + 1..].iter(), reach);
            match windows.last_mut() {
                Some(last) if start <= last.end => last.end = end,
                _ => windows.push(start..end),
            }
        }
        windows.retain(|window| occurs(&self.chunks[window.clone()].concat(), old));
        windows
    }
}

/// How many of these chunks it takes to hold more than `bytes`, or all of them.
fn count_to_exceed<'a>(chunks: impl Iterator<Item = &'a String>, bytes: usize) -> usize {
    let mut total = 0;
    let mut count = 0;
    for chunk in chunks {
        if total > bytes {
            break;
        }
        total += chunk.len();
        count += 1;
    }
    count
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    #[test]
    fn editing_in_chunks_gives_what_editing_the_whole_text_gives() {
        let text = |pieces| {
            let piece = prop::sample::select(vec!["a", "b", "c", "é", " ", "\n", "\n", "\r\n"]);
            prop::collection::vec(piece, pieces).prop_map(|pieces| pieces.concat())
        };
        let edit = (text(1..4), text(0..5), prop::bool::weighted(0.8));
        let case = (text(0..200), prop::collection::vec(edit, 1..5), 0..12_usize);
        let config = Config {
            cases: 3000,
            rng_seed: RngSeed::Fixed(7420),
            failure_persistence: None,
            ..Config::default()
        };
        let successes = Cell::new(0);
        let check = |(original, edits, chunk_bytes): (String, Vec<(String, String, bool)>, _)| {
            let edits: Vec<_> = edits
                .iter()
                .map(|(old, new, all)| Replacement {
                    old,
                    new,
                    all: *all,
                })
                .collect();
            let edit = |chunk_bytes| {
                replace_in_chunks(
                    &original,
                    &edits,
                    1 << 20,
                    chunk_bytes,
                    &CancellationToken::new(),
                )
                .map_err(|error| error.detail)
            };
            let whole = edit(None);
            successes.set(successes.get() + usize::from(whole.is_ok()));
            prop_assert_eq!(edit(Some(chunk_bytes)), whole);
            Ok(())
        };
        TestRunner::new(config).run(&case, check).unwrap();
        assert!(successes.get() > 500, "{successes:?}");
    }
}
