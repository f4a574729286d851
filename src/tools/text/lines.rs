//! Reading a range of lines from a file of any size, in constant memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use tokio_util::sync::CancellationToken;

use super::encoding::{encode, is_utf16, not_text};
use crate::contract::{ErrorCode, Result, WorkspacePath, stream, text};
use crate::sandbox::files::{OpenFile, explain};

/// Small enough to stay in the processor's cache between reading and counting. Even, for UTF-16.
const CHUNK: usize = 128 * 1024;
/// How much of a file's start is checked for being binary.
const HEAD: usize = 8 * 1024;
/// How many of the bytes before a cursor it is tied to.
const CURSOR_CONTEXT: u64 = 64;

/// Where a read starts and how far it goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LineRange {
    byte: u64,
    /// The line that `byte` is in: from 1, or negative from the end.
    line: i64,
    limit: Option<u64>,
}

impl LineRange {
    /// The cursor's hash is not checked here.
    fn in_cursor(cursor: &str) -> Option<Self> {
        let mut parts = cursor.split('_');
        let byte = parts.next()?.parse().ok()?;
        let line = parts.next()?.parse().ok()?;
        let limit: u64 = parts.next()?.parse().ok()?;
        Some(Self {
            byte,
            line,
            limit: (limit > 0).then_some(limit),
        })
    }
}

#[derive(Debug)]
pub(crate) struct Excerpt {
    pub text: String,
    /// The line after the excerpt, unless that ends the file or stops inside a line.
    pub next_line: Option<i64>,
    /// Set when less than the range was given.
    pub cursor: Option<String>,
}

pub(crate) struct Lines<'a> {
    open: &'a OpenFile,
    /// The parts of the file that make up the text, if it is not all of it.
    spans: Option<&'a [Range<u64>]>,
    size: u64,
    path: &'a WorkspacePath,
    cancel: &'a CancellationToken,
    head: Vec<u8>,
    encoding: &'static Encoding,
    /// Where the text starts, after a byte order mark.
    first_byte: u64,
}

/// Fills `unread` from the spans, as if they were joined, leaving out the first `skipped` bytes.
pub(crate) fn read_spans(
    file: &File,
    spans: &[Range<u64>],
    mut skipped: u64,
    mut unread: &mut [u8],
) -> io::Result<()> {
    for span in spans {
        let start = span.end.min(span.start + skipped);
        skipped -= start - span.start;
        let length = (span.end - start).min(unread.len() as u64);
        let (part, rest) = unread.split_at_mut(length as usize);
        file.read_exact_at(part, start)?;
        unread = rest;
    }
    Ok(())
}

impl<'a> Lines<'a> {
    /// `known` is as much of the file's start as has been read already.
    pub(crate) fn of(
        open: &'a OpenFile,
        path: &'a WorkspacePath,
        cancel: &'a CancellationToken,
        known: Vec<u8>,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self> {
        let mut lines = Self {
            open,
            spans: None,
            size: open.stamp.size(),
            path,
            cancel,
            head: known,
            encoding: encoding.unwrap_or(UTF_8),
            first_byte: 0,
        };
        if lines.head.is_empty() {
            lines.head = lines.read(0, HEAD)?;
        }
        if let Some((encoding, length)) = Encoding::for_bom(&lines.head) {
            lines.encoding = encoding;
            lines.first_byte = length as u64;
        }
        Ok(lines)
    }

    /// The UTF-8 text that these parts of a file make together.
    pub(crate) fn of_spans(
        open: &'a OpenFile,
        spans: &'a [Range<u64>],
        path: &'a WorkspacePath,
        cancel: &'a CancellationToken,
    ) -> Self {
        Self {
            open,
            spans: Some(spans),
            size: spans.iter().map(|span| span.end - span.start).sum(),
            path,
            cancel,
            head: Vec::new(),
            encoding: UTF_8,
            first_byte: 0,
        }
    }

    /// The first bytes of the file.
    pub(crate) fn head(&self) -> &[u8] {
        &self.head
    }

    pub(crate) fn looks_binary(&self) -> bool {
        !is_utf16(self.encoding) && memchr::memchr(0, &self.head).is_some()
    }

    fn read(&self, from: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(&mut bytes, from, length)?;
        Ok(bytes)
    }

    fn read_into(&self, bytes: &mut Vec<u8>, from: u64, length: usize) -> Result<()> {
        let length = self.size.saturating_sub(from).min(length as u64) as usize;
        if let Some(known) = self.head.get(from as usize..from as usize + length) {
            known.clone_into(bytes);
            return Ok(());
        }
        // Finding a line can mean reading gigabytes.
        stream::check_wanted(self.cancel).map_err(|error| explain(self.path, error))?;
        bytes.resize(length, 0);
        let file = &self.open.file;
        let result = match self.spans {
            Some(spans) => read_spans(file, spans, from, bytes),
            None => file.read_exact_at(bytes, from),
        };
        result.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => explain(self.path, rustix::io::Errno::STALE),
            _ => explain(self.path, error),
        })
    }

    /// The offset after each line end in `bytes`, which start on a character boundary.
    fn line_ends<'b>(&self, bytes: &'b [u8]) -> impl DoubleEndedIterator<Item = usize> + use<'b> {
        let encoding = self.encoding;
        memchr::memchr_iter(b'\n', bytes).filter_map(move |at| {
            if encoding == UTF_16LE {
                let is_line_end = at % 2 == 0 && bytes.get(at + 1) == Some(&0);
                is_line_end.then_some(at + 2)
            } else if encoding == UTF_16BE {
                let is_line_end = at % 2 == 1 && bytes[at - 1] == 0;
                is_line_end.then_some(at + 1)
            } else {
                Some(at + 1)
            }
        })
    }

    fn count_line_ends(&self, bytes: &[u8]) -> u64 {
        if is_utf16(self.encoding) {
            self.line_ends(bytes).count() as u64
        } else {
            memchr::memchr_iter(b'\n', bytes).count() as u64
        }
    }

    /// `offset` counts from 1, or back from the end when negative.
    pub(crate) fn range(&self, offset: i64, limit: Option<u64>) -> Result<LineRange> {
        if offset >= 0 {
            let line = offset.max(1);
            let byte = self.after_lines(line.unsigned_abs() - 1)?;
            return Ok(LineRange { byte, line, limit });
        }
        Ok(match self.start_of_last(offset.unsigned_abs())? {
            Some(byte) => LineRange {
                byte,
                line: offset,
                limit,
            },
            None => LineRange {
                byte: self.first_byte,
                line: 1,
                limit,
            },
        })
    }

    /// Where the first `count` lines end, or the file does.
    fn after_lines(&self, mut count: u64) -> Result<u64> {
        let mut at = self.first_byte;
        let mut chunk = Vec::new();
        while count > 0 && at < self.size {
            self.read_into(&mut chunk, at, CHUNK)?;
            let in_chunk = self.count_line_ends(&chunk);
            if in_chunk >= count {
                let line_end = self.line_ends(&chunk).nth(count as usize - 1);
                return Ok(at + line_end.unwrap_or(chunk.len()) as u64);
            }
            at += chunk.len() as u64;
            count -= in_chunk;
        }
        Ok(at)
    }

    /// Where the last `count` lines start. `None` when the file has no more lines than that.
    fn start_of_last(&self, mut count: u64) -> Result<Option<u64>> {
        let mut end = self.size;
        let mut chunk = Vec::new();
        while end > self.first_byte {
            let chunks_before = (end - self.first_byte - 1) / CHUNK as u64;
            let start = self.first_byte + chunks_before * CHUNK as u64;
            self.read_into(&mut chunk, start, (end - start) as usize)?;
            let line_starts = self.line_ends(&chunk).rev().map(|at| start + at as u64);
            // The file's last line end starts no line.
            for line_start in line_starts.filter(|at| *at < self.size) {
                count -= 1;
                if count == 0 {
                    return Ok(Some(line_start));
                }
            }
            end = start;
        }
        Ok(None)
    }

    /// A cursor is tied to the bytes before it. So it survives an append, and not an edit that shifts them.
    fn cursor(&self, LineRange { byte, line, limit }: LineRange) -> Result<String> {
        let length = byte.min(CURSOR_CONTEXT);
        let before = blake3::hash(&self.read(byte - length, length as usize)?);
        Ok(format!(
            "{byte}_{line}_{}_{}",
            limit.unwrap_or(0),
            &before.to_hex()[..8]
        ))
    }

    pub(crate) fn resume(&self, cursor: &str) -> Result<LineRange> {
        let range = LineRange::in_cursor(cursor).ok_or_else(|| {
            ErrorCode::InvalidArguments.with(
                "cursor is not one that read_file gave. Pass next_cursor exactly, or leave it out.",
            )
        })?;
        if range.byte > self.size || self.cursor(range)? != cursor {
            let path = self.path.quoted();
            return Err(ErrorCode::Conflict.with(format!(
                "{path} has changed since that cursor. Read it again with offset."
            )));
        }
        Ok(range)
    }

    /// As much of the range as fits into `budget` bytes of JSON, in whole lines where one fits.
    pub(crate) fn excerpt(&self, range: LineRange, budget: usize) -> Result<Excerpt> {
        let max_bytes = if is_utf16(self.encoding) {
            budget * 2
        } else {
            budget
        };
        // A character takes up to four bytes, and the last one read may be incomplete.
        let mut bytes = self.read(range.byte, max_bytes + 4)?;
        let last_wanted = range
            .limit
            .and_then(|limit| self.line_ends(&bytes).nth(usize::try_from(limit - 1).ok()?));
        bytes.truncate(last_wanted.unwrap_or(usize::MAX));
        let has_whole_range = last_wanted.is_some() || range.byte + bytes.len() as u64 >= self.size;

        let mut text = self.decode(&bytes, has_whole_range)?;
        let fitting = text::json_prefix(&text, budget).len();
        let is_cut = !has_whole_range || fitting < text.len();
        if is_cut {
            let last_line_end = text[..fitting].rfind('\n');
            text.truncate(last_line_end.map_or(fitting, |line_end| line_end + 1));
        }
        let lines = memchr::memchr_iter(b'\n', text.as_bytes()).count();
        let used = if !is_cut {
            bytes.len()
        } else if lines > 0 {
            self.line_ends(&bytes).nth(lines - 1).unwrap_or(bytes.len())
        } else {
            self.encoded_length(&text)?
        };
        let rest = LineRange {
            byte: range.byte + used as u64,
            line: range.line.saturating_add(lines as i64),
            limit: range.limit.map(|limit| limit - lines as u64),
        };
        let next_line = (lines > 0 && rest.byte < self.size).then_some(rest.line);
        let cursor = if is_cut {
            Some(self.cursor(rest)?)
        } else {
            None
        };
        Ok(Excerpt {
            text,
            next_line,
            cursor,
        })
    }

    /// Unless `is_complete`, the bytes may end inside a character, which is then left out.
    fn decode(&self, bytes: &[u8], is_complete: bool) -> Result<String> {
        let mut decoder = self.encoding.new_decoder_without_bom_handling();
        let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        let mut text = String::with_capacity(capacity.unwrap_or_default());
        let (result, _) =
            decoder.decode_to_string_without_replacement(bytes, &mut text, is_complete);
        if result != DecoderResult::InputEmpty || self.looks_binary() {
            return Err(not_text(self.path, self.encoding, self.looks_binary()));
        }
        Ok(text)
    }

    /// How many bytes `text` takes in the file.
    fn encoded_length(&self, text: &str) -> Result<usize> {
        match encode(text, self.encoding) {
            Some(bytes) => Ok(bytes.len()),
            None => Err(not_text(self.path, self.encoding, false)),
        }
    }
}
