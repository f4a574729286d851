//! Masking known values in text that arrives in pieces.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use aho_corasick::{AhoCorasick, MatchKind};

use crate::contract::text::{self, MASK};

/// A longer value is masked piece by piece, which bounds how much text is held back.
const MAX_VALUE_BYTES: usize = 256;

/// A shorter end of a value would match by chance.
const MIN_END_BYTES: usize = 4;

#[derive(Default)]
pub(super) struct Redactor {
    values: BTreeSet<String>,
    searcher: Option<AhoCorasick>,
}

impl Redactor {
    pub(super) fn add(&mut self, values: impl IntoIterator<Item = String>) {
        for value in values {
            let mut rest = value.as_str();
            while rest.len() > MAX_VALUE_BYTES {
                // What is left stays long, so it cannot match by chance.
                let piece = text::prefix(rest, MAX_VALUE_BYTES / 2);
                self.values.insert(piece.to_owned());
                rest = &rest[piece.len()..];
            }
            self.values.insert(rest.to_owned());
        }
        let searcher = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&self.values);
        self.searcher = Some(searcher.expect("the values are far below the searcher's limits"));
    }

    /// For a screen, whose top may have the end of a value that has scrolled off.
    pub(super) fn mask(&self, text: &str) -> String {
        let ends = self
            .values
            .iter()
            .flat_map(|value| value.char_indices().map(|(start, _)| &value[start..]));
        let at_top = ends.filter(|end| end.len() >= MIN_END_BYTES && text.starts_with(end));
        match at_top.map(str::len).max() {
            Some(length) => {
                MASK.to_owned() + &self.take_masked(&mut text[length..].to_owned(), true)
            }
            None => self.take_masked(&mut text.to_owned(), true),
        }
    }

    /// Takes text from `waiting`.
    /// Unless `is_last`, an end that may be the start of a value stays there.
    pub(super) fn take_masked(&self, waiting: &mut String, is_last: bool) -> String {
        let Some(searcher) = &self.searcher else {
            return std::mem::take(waiting);
        };
        let certain = if is_last {
            waiting.len()
        } else {
            self.start_of_open_value(waiting)
        };
        let mut masked = String::new();
        let mut taken = 0;
        let matches = searcher.find_iter(waiting.as_str());
        for found in matches.take_while(|found| found.start() < certain) {
            masked += &waiting[taken..found.start()];
            masked += MASK;
            taken = found.end();
        }
        let end = certain.max(taken);
        masked += &waiting[taken..end];
        waiting.drain(..end);
        masked
    }

    /// Where the longest end of `text` starts that more text could make into a value.
    fn start_of_open_value(&self, text: &str) -> usize {
        let begins_value = |start: &usize| {
            text.get(*start..).is_some_and(|end| {
                let mut later = self.values.range::<str, _>((Excluded(end), Unbounded));
                later.next().is_some_and(|value| value.starts_with(end))
            })
        };
        let mut starts = text.len().saturating_sub(MAX_VALUE_BYTES)..text.len();
        starts.find(begins_value).unwrap_or(text.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_masked_wherever_the_text_is_divided() {
        let mut redactor = Redactor::default();
        redactor.add(["sécret", "sécret-long"].map(str::to_owned));
        let text = "a sécret, a sécret-long, a séc";
        for (cut, _) in text.char_indices() {
            let mut waiting = text[..cut].to_owned();
            let mut masked = redactor.take_masked(&mut waiting, false);
            waiting += &text[cut..];
            masked += &redactor.take_masked(&mut waiting, true);
            assert_eq!(masked, "a [masked], a [masked], a séc", "at {cut}");
        }
    }

    #[test]
    fn a_long_value_is_masked_whole() {
        let value: String = (0..300).map(|number| number.to_string()).collect();
        let mut redactor = Redactor::default();
        redactor.add([value.clone()]);
        assert_eq!(redactor.mask(&value).replace(MASK, ""), "");
        assert_eq!(redactor.mask(&value[100..]).replace(MASK, ""), "");
    }
}
