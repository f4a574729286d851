//! One stream of a command's output, in constant memory: its start and its end are kept, and the rest is counted.

use crate::contract::text;

pub(super) struct Stream {
    decoder: encoding_rs::Decoder,
    head: String,
    tail: String,
    /// How much lies between the two.
    dropped: u64,
    limit: usize,
}

/// A part of a stream. Positions count bytes of text from the stream's start.
#[derive(Default)]
pub(super) struct Excerpt {
    pub text: String,
    /// What lies within the part and is not in `text`.
    pub dropped: u64,
    pub end: u64,
}

fn gap(bytes: u64) -> String {
    format!("\n[… {bytes} bytes left out …]\n")
}

impl Stream {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            decoder: encoding_rs::UTF_8.new_decoder_without_bom_handling(),
            head: String::new(),
            tail: String::new(),
            dropped: 0,
            limit,
        }
    }

    /// An empty slice ends the stream. Bytes that are not UTF-8 become `�`.
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let mut decoded = String::with_capacity(
            self.decoder
                .max_utf8_buffer_length(bytes.len())
                .unwrap_or_default(),
        );
        let _ = self
            .decoder
            .decode_to_string(bytes, &mut decoded, bytes.is_empty());
        let room = if self.tail.is_empty() && self.dropped == 0 {
            self.limit / 4 - self.head.len()
        } else {
            0
        };
        let (start, rest) = decoded.split_at(decoded.floor_char_boundary(room));
        self.head.push_str(start);
        self.tail.push_str(rest);
        if self.head.len() + self.tail.len() > self.limit {
            // More goes than must, so that the copying is not done for every read.
            let cut = self
                .tail
                .ceil_char_boundary(self.tail.len() - self.limit / 2);
            self.tail.drain(..cut);
            self.dropped += cut as u64;
        }
    }

    pub(super) fn len(&self) -> u64 {
        self.head.len() as u64 + self.dropped + self.tail.len() as u64
    }

    /// What is kept from `from` on: before the gap, the gap, and after it.
    fn kept_from(&self, from: u64) -> (&str, u64, &str) {
        let rest = |text: &'_ str, skipped: u64| {
            text.ceil_char_boundary(usize::try_from(skipped).unwrap_or(usize::MAX))
        };
        let (gap_start, gap_end) = (
            self.head.len() as u64,
            self.head.len() as u64 + self.dropped,
        );
        (
            &self.head[rest(&self.head, from)..],
            gap_end.saturating_sub(from.max(gap_start)),
            &self.tail[rest(&self.tail, from.saturating_sub(gap_end))..],
        )
    }

    /// What comes next after `from`, within about `budget` bytes of JSON.
    pub(super) fn next(&self, from: u64, budget: usize) -> Excerpt {
        let (head, dropped, tail) = self.kept_from(from);
        let mark = if dropped > 0 {
            gap(dropped)
        } else {
            String::new()
        };
        let whole = format!(
            "{}{}{}",
            text::prefix(head, budget + 4),
            mark,
            text::prefix(tail, budget + 4)
        );
        let (fitting, start) = (
            text::json_prefix(&whole, budget).len(),
            self.len() - dropped - (head.len() + tail.len()) as u64,
        );
        if fitting < head.len() {
            return Excerpt {
                text: head[..fitting].to_owned(),
                dropped: 0,
                end: start + fitting as u64,
            };
        }
        let shown = &tail[..fitting.saturating_sub(head.len() + mark.len())];
        Excerpt {
            text: [head, &mark, shown].concat(),
            dropped,
            end: start + dropped + (head.len() + shown.len()) as u64,
        }
    }

    /// All of it or, where that does not fit, its start and its end, since errors tend to be at the end.
    pub(super) fn summary(&self, budget: usize) -> Excerpt {
        let whole = self.next(0, budget);
        if whole.end == self.len() {
            return whole;
        }
        let start = self.next(0, budget / 3);
        let (head, dropped, tail) = self.kept_from(start.end);
        let rest = if dropped > 0 {
            tail.to_owned()
        } else {
            [head, tail].concat()
        };
        let end = text::json_suffix(&rest, budget - budget / 3);
        let between = self.len() - start.end - end.len() as u64;
        Excerpt {
            text: [&start.text, &gap(between), end].concat(),
            dropped: start.dropped + between,
            end: self.len(),
        }
    }

    /// The latest of what came after `from`, for those who watch.
    pub(super) fn latest(&self, from: u64, max_bytes: usize) -> String {
        let (head, _, tail) = self.kept_from(from.max(self.len().saturating_sub(max_bytes as u64)));
        [head, tail].concat()
    }
}
