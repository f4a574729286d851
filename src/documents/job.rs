//! What the daemon asks of the parsers, and what they answer.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Format, Signature};

pub(super) type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Job {
    Document(Signature),
    /// A page of a PDF, from 1, as a JPEG.
    PdfPicture {
        page: usize,
    },
    /// `charset` is the one that the server named. With `raw`, the HTML is only decoded.
    Page {
        charset: Option<String>,
        raw: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Document(Contents),
    Picture,
    Page(PageFacts),
}

/// A document's table of contents.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub format: Format,
    /// Its pages, slides or sheets. Any other document is one part.
    pub parts: Vec<Part>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Part {
    /// Where its Markdown lies in the output.
    pub bytes: Range<u64>,
    /// It holds more than its heading.
    pub has_text: bool,
    /// Only for a page.
    pub flaw: Option<Flaw>,
    /// Only for a sheet, as are `rows` and `is_hidden`.
    pub name: String,
    pub rows: u32,
    pub is_hidden: bool,
}

/// Why a page should be looked at as a picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Flaw {
    Scanned,
    /// Its fonts do not say which characters they draw.
    Garbled,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct PageFacts {
    /// The encoding's name, if some bytes are not valid in it.
    pub malformed_in: Option<String>,
    /// The `content` of a `<meta http-equiv="refresh">`.
    pub refresh: Option<String>,
    /// It has scripts, and next to no text without them.
    pub needs_script: bool,
    /// The addresses of its frames, if it has next to no text of its own.
    pub frames: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// An archive or another container, of a kind that is not read.
    NotADocument,
    Password,
    Damaged(String),
    /// A fixed limit was passed. The text says which.
    TooComplex(String),
    OutOfMemory,
    OutOfTime,
    TooMuchText,
    /// The fault is this machine's.
    System(String),
}

impl Failure {
    pub(super) fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::FileTooLarge => Self::TooMuchText,
            io::ErrorKind::OutOfMemory => Self::OutOfMemory,
            // A seek to an offset that the file itself gave.
            io::ErrorKind::InvalidInput => Self::damaged("it points outside itself"),
            _ if error.raw_os_error().is_some() => Self::System(error.to_string()),
            // Decoders report bad data as an error of reading.
            _ => Self::damaged(error),
        }
    }
}
