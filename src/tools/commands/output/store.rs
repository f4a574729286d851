//! The text of one stream, in constant memory.
//!
//! Its start and its end are in memory. What lies between goes to a file that has no name, and what
//! that file has no room for is only counted.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// How many times the size of the memory the file may have.
const FILE_FACTOR: u64 = 16;

#[derive(Clone)]
pub(in crate::tools::commands) struct Limits {
    pub memory_bytes: usize,
    /// Where the file is made.
    pub folder: PathBuf,
}

/// Positions count bytes from the stream's start. Each part ends on a character boundary.
pub(super) struct Store {
    limits: Limits,
    head: String,
    file: Option<File>,
    file_bytes: u64,
    dropped: u64,
    tail: String,
}

/// Text, and the position in the stream at which it starts.
pub(super) struct Span {
    pub start: u64,
    pub text: String,
}

impl Store {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            head: String::new(),
            file: None,
            file_bytes: 0,
            dropped: 0,
            tail: String::new(),
        }
    }

    pub(super) fn len(&self) -> u64 {
        self.gap().end + self.tail.len() as u64
    }

    /// What is not kept. It may be empty.
    pub(super) fn gap(&self) -> Range<u64> {
        let start = self.head.len() as u64 + self.file_bytes;
        start..start + self.dropped
    }

    pub(super) fn push(&mut self, text: &str) {
        let memory = self.limits.memory_bytes;
        let is_all_in_head = self.len() == self.head.len() as u64;
        let room = if is_all_in_head {
            memory / 4 - self.head.len()
        } else {
            0
        };
        let (start, rest) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(start);
        self.tail.push_str(rest);
        if self.head.len() + self.tail.len() <= memory {
            return;
        }
        // More goes than must, so that the copying is not done for every read.
        let cut = self.tail.ceil_char_boundary(self.tail.len() - memory / 2);
        let has_room = self.dropped == 0 && self.file_bytes < FILE_FACTOR * memory as u64;
        if has_room && self.write_out(cut).is_ok() {
            self.file_bytes += cut as u64;
        } else {
            self.dropped += cut as u64;
        }
        self.tail.drain(..cut);
    }

    fn write_out(&mut self, length: usize) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self
                .file
                .insert(tempfile::tempfile_in(&self.limits.folder)?),
        };
        file.write_all(&self.tail.as_bytes()[..length])
    }

    /// The whole characters in a range that the gap does not divide.
    pub(super) fn read(&self, range: Range<u64>) -> Span {
        let head_end = self.head.len() as u64;
        let gap = self.gap();
        let within = |part: Range<u64>| {
            let offset =
                |position: u64| (position.clamp(part.start, part.end) - part.start) as usize;
            offset(range.start)..offset(range.end.max(range.start))
        };
        let mut bytes = self.head.as_bytes()[within(0..head_end)].to_vec();
        if let Some(file) = &self.file {
            let wanted = within(head_end..gap.start);
            let filled = bytes.len();
            bytes.resize(filled + wanted.len(), b'?');
            if let Err(error) = file.read_exact_at(&mut bytes[filled..], wanted.start as u64) {
                tracing::warn!(%error, "a command's output could not be read back");
            }
        }
        bytes.extend(&self.tail.as_bytes()[within(gap.end..self.len())]);

        let is_continuation = |byte: &&u8| **byte & 0xc0 == 0x80;
        let skipped = bytes.iter().take_while(is_continuation).count();
        let text = bytes[skipped..].utf8_chunks().next();
        let text = text.map_or("", |chunk| chunk.valid());
        Span {
            start: range.start + skipped as u64,
            text: text.to_owned(),
        }
    }
}
