//! What a command prints, from its bytes to what a reply shows.
//!
//! Bytes are decoded, or pass through `terminal`. `redaction` masks revealed values, `store` keeps
//! the text, and `stream` chooses what fits a reply, with `frames` for progress bars.
//! `tail` keeps the latest of both streams for the dock.

mod frames;
mod redaction;
mod store;
mod stream;
mod tail;
mod terminal;

use std::sync::Arc;

use self::redaction::Redactor;
pub(super) use self::store::Limits;
pub(super) use self::stream::{Excerpt, Stream};
pub(super) use self::tail::{Latest, Tail};
pub(super) use self::terminal::CurrentLine;
use self::terminal::Terminal;
use super::reveal::RevealedFiles;

pub(super) const STDOUT: usize = 0;
pub(super) const STDERR: usize = 1;

/// With much output, a terminal or revealed files, its methods block.
pub(super) struct Output {
    pub streams: [Stream; 2],
    /// A terminal has one stream, whose transcript is standard output.
    pub terminal: Option<Terminal>,
    /// For Open WebUI's dock.
    pub tail: Option<Arc<Tail>>,
    decoders: [encoding_rs::Decoder; 2],
    revealed: RevealedFiles,
    redactor: Redactor,
    /// Text that may be the start of a revealed value.
    waiting: [String; 2],
}

impl Output {
    pub(super) fn new(limits: &Limits, is_terminal: bool, revealed: RevealedFiles) -> Self {
        Self {
            streams: std::array::from_fn(|_| Stream::new(limits.clone(), is_terminal)),
            terminal: is_terminal.then(Terminal::new),
            tail: None,
            decoders: std::array::from_fn(|_| {
                encoding_rs::UTF_8.new_decoder_without_bom_handling()
            }),
            revealed,
            redactor: Redactor::default(),
            waiting: Default::default(),
        }
    }

    /// An empty slice ends the stream. Gives what a terminal types in answer.
    pub(super) fn push(&mut self, index: usize, bytes: &[u8]) -> Vec<u8> {
        let is_last = bytes.is_empty();
        let waiting = &mut self.waiting[index];
        match &mut self.terminal {
            Some(terminal) => waiting.push_str(&terminal.process(bytes)),
            None => {
                let decoder = &mut self.decoders[index];
                let longest = decoder.max_utf8_buffer_length(bytes.len());
                waiting.reserve(longest.unwrap_or_default());
                let _ = decoder.decode_to_string(bytes, waiting, is_last);
            }
        }
        if let Some(values) = self.revealed.new_values() {
            self.redactor.add(values);
        }
        let text = self.redactor.take_masked(waiting, is_last);
        self.streams[index].store.push(&text);
        if let Some(tail) = &self.tail {
            tail.push(&text);
        }
        let terminal = self.terminal.as_mut();
        terminal.map(Terminal::take_answers).unwrap_or_default()
    }

    /// The length of each stream. A terminal's second length counts its raw bytes, since its
    /// screen can change while its transcript does not.
    pub(super) fn lengths(&self) -> [u64; 2] {
        let second = match &self.terminal {
            Some(terminal) => terminal.bytes_seen,
            None => self.streams[STDERR].len(),
        };
        [self.streams[STDOUT].len(), second]
    }

    /// The last bytes of each stream.
    pub(super) fn ends(&self, max_bytes: usize) -> [String; 2] {
        let streams = self.streams.each_ref();
        streams.map(|stream| stream.latest(0, max_bytes))
    }

    pub(super) fn screen(&self) -> Option<String> {
        Some(self.redactor.mask(&self.terminal.as_ref()?.screen()))
    }
}
