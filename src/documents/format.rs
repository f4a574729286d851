//! The formats that are read, and telling a document from its name and its first bytes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Variants with macros, and templates, count as the format that they are based on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Pdf,
    Docx,
    Doc,
    Odt,
    Rtf,
    Epub,
    Xlsx,
    Xlsb,
    Xls,
    Ods,
    Pptx,
    Ppt,
    Odp,
    Ipynb,
}

impl Format {
    pub(crate) fn has_pages(self) -> bool {
        matches!(self, Self::Pdf | Self::Pptx | Self::Ppt | Self::Odp)
    }

    pub(crate) fn has_sheets(self) -> bool {
        matches!(self, Self::Xlsx | Self::Xlsb | Self::Xls | Self::Ods)
    }
}

/// What can be told of a file with no parser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Signature {
    Pdf,
    Zip,
    /// The container of the older Office formats, and of the newer ones under a password.
    CompoundFile,
    Rtf,
    Notebook,
}

const ENDINGS: &[&str] = &[
    "pdf", "docx", "docm", "dotx", "dotm", "doc", "dot", "odt", "ott", "epub", "xlsx", "xlsm",
    "xltx", "xltm", "xlsb", "xls", "xlt", "ods", "ots", "pptx", "pptm", "ppsx", "ppsm", "potx",
    "potm", "ppt", "pps", "pot", "odp", "otp",
];

/// Readers of PDF accept this much before its header.
const MAX_PDF_PREAMBLE: usize = 1024;

fn ends_in(name: &str, ending: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, last)| last.eq_ignore_ascii_case(ending))
}

impl Signature {
    /// For a file that cannot be read as plain text. `head` is its first bytes.
    pub(crate) fn of_binary(name: &str, head: &[u8]) -> Option<Self> {
        if head.starts_with(b"PK\x03\x04") {
            return Some(Self::Zip);
        }
        if head.starts_with(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1") {
            return Some(Self::CompoundFile);
        }
        let is_pdf = if ends_in(name, "pdf") {
            let start = &head[..head.len().min(MAX_PDF_PREAMBLE)];
            memchr::memmem::find(start, b"%PDF-").is_some()
        } else {
            // Under another name, text that begins like a PDF stays text.
            head.starts_with(b"%PDF-") && !is_plain_text(head)
        };
        is_pdf.then_some(Self::Pdf)
    }

    /// For a file that is plain text, and has a more readable form.
    pub(crate) fn of_text(name: &str, head: &[u8]) -> Option<Self> {
        if head.starts_with(b"{\\rtf") {
            Some(Self::Rtf)
        } else if head.starts_with(b"%PDF-") {
            Some(Self::Pdf)
        } else if ends_in(name, "ipynb") {
            Some(Self::Notebook)
        } else {
            None
        }
    }

    /// Whether a file of this name is meant to be a document, and no plain text.
    pub(crate) fn is_named_as_document(name: &str) -> bool {
        ENDINGS.iter().any(|ending| ends_in(name, ending))
    }

    /// Whether the file is a document for certain, and no other archive.
    pub(crate) fn is_document(name: &str, head: &[u8]) -> bool {
        Self::of_binary(name, head)
            .is_some_and(|signature| signature == Self::Pdf || Self::is_named_as_document(name))
    }
}

/// The last character of `head` may be cut short.
fn is_plain_text(head: &[u8]) -> bool {
    let is_malformed = str::from_utf8(head).is_err_and(|error| error.error_len().is_some());
    !is_malformed && !head.contains(&0)
}
