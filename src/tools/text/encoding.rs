//! Bytes to text and back. Nothing is guessed, and nothing that would lose a byte is written.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::contract::{ErrorCode, Result, ToolError, WorkspacePath, text};

pub(crate) fn named_encoding(label: Option<&str>) -> Result<Option<&'static Encoding>> {
    let Some(label) = label.filter(|label| !label.is_empty()) else {
        return Ok(None);
    };
    match encoding_of(label) {
        // A line of a stateful encoding cannot be read on its own.
        Some(encoding) if encoding.is_ascii_compatible() || is_utf16(encoding) => {
            Ok(Some(encoding))
        }
        _ => Err(ErrorCode::InvalidArguments.with(format!(
            "{} is not a supported encoding. \
             Use a name such as utf-8, utf-16le, windows-1252, shift_jis or gbk.",
            text::quoted(label)
        ))),
    }
}

/// Takes the web's names, and those that Python and Windows have for the same encodings.
fn encoding_of(label: &str) -> Option<&'static Encoding> {
    let name = label.trim().to_ascii_lowercase().replace([' ', '_'], "-");
    let name = name.trim_end_matches("-sig").trim_end_matches("-bom");
    let code_page = ["cp", "ms", "windows"].iter().find_map(|prefix| {
        let number = name.strip_prefix(prefix)?.trim_start_matches('-');
        codepage::to_encoding(number.parse().ok()?)
    });
    let joined = name.replace('-', "");
    let alias = match &*joined {
        "utf16" | "utf16le" => "utf-16le",
        "utf16be" => "utf-16be",
        "macroman" => "macintosh",
        "shiftjis" => "shift_jis",
        "eucjp" => "euc-jp",
        "euckr" => "euc-kr",
        other => other,
    };
    let by_label = |label: &str| Encoding::for_label(label.as_bytes());
    [label, name, alias]
        .into_iter()
        .find_map(by_label)
        .or(code_page)
}

pub(super) fn is_utf16(encoding: &Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
}

pub(crate) fn not_text(
    path: &WorkspacePath,
    encoding: &'static Encoding,
    holds_nul: bool,
) -> ToolError {
    let path = path.quoted();
    if holds_nul {
        return ErrorCode::NotText.with(format!(
            "{path} is a binary file, not text. Inspect it with a command, \
             or pass encoding \"utf-16le\" if it is text of that kind."
        ));
    }
    ErrorCode::NotText.with(format!(
        "{path} is not valid {}. If it is text in another encoding, \
         name that in the encoding argument, such as \"windows-1252\".",
        encoding.name()
    ))
}

/// `None` when the encoding lacks one of the characters.
pub(super) fn encode(text: &str, encoding: &'static Encoding) -> Option<Vec<u8>> {
    if is_utf16(encoding) {
        // encoding_rs writes no UTF-16.
        let to_bytes = if encoding == UTF_16LE {
            u16::to_le_bytes
        } else {
            u16::to_be_bytes
        };
        return Some(text.encode_utf16().flat_map(to_bytes).collect());
    }
    let (bytes, _, unmappable) = encoding.encode(text);
    (!unmappable).then(|| bytes.into_owned())
}

/// Whether the text has line ends, and all of them are CRLF.
pub(crate) fn only_crlf(text: &str) -> bool {
    text.contains('\n')
        && text
            .match_indices('\n')
            .all(|(at, _)| text[..at].ends_with('\r'))
}

pub(crate) fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

/// A file's text, with what is needed to write it back as it was.
#[derive(Debug)]
pub(crate) struct TextFile {
    pub text: String,
    pub encoding: &'static Encoding,
    has_bom: bool,
}

impl TextFile {
    /// UTF-16 gets a byte order mark, without which nothing could tell what it is.
    pub(crate) fn empty(encoding: Option<&'static Encoding>) -> Self {
        let encoding = encoding.unwrap_or(UTF_8);
        Self {
            text: String::new(),
            encoding,
            has_bom: is_utf16(encoding),
        }
    }

    /// A byte order mark overrules `encoding`.
    pub(crate) fn decode(
        bytes: &[u8],
        encoding: Option<&'static Encoding>,
        path: &WorkspacePath,
    ) -> Result<Self> {
        let (text, encoding, malformed) = encoding.unwrap_or(UTF_8).decode(bytes);
        if malformed || text.contains('\0') {
            return Err(not_text(path, encoding, text.contains('\0')));
        }
        let file = Self {
            text: text.into_owned(),
            encoding,
            has_bom: Encoding::for_bom(bytes).is_some(),
        };
        // Some East Asian encodings have two spellings for a character, and writing would change one to the other.
        if encoding != UTF_8 && file.encode(&file.text).ok().as_deref() != Some(bytes) {
            return Err(ErrorCode::NotText.with(format!(
                "{} holds bytes that would change if it were written back as {}. \
                 Change it with a command instead.",
                path.quoted(),
                encoding.name()
            )));
        }
        Ok(file)
    }

    pub(crate) fn has_bom(&self) -> bool {
        self.has_bom
    }

    /// `text` in this file's encoding, after its byte order mark.
    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u8>> {
        let mark = if self.has_bom {
            encode("\u{feff}", self.encoding)
        } else {
            None
        };
        let Some(bytes) = encode(text, self.encoding) else {
            let lacking = text
                .chars()
                .find(|c| encode(c.encode_utf8(&mut [0; 4]), self.encoding).is_none())
                .unwrap_or_default();
            return Err(ErrorCode::InvalidArguments.with(format!(
                "{} has no {lacking:?}, so nothing was written. \
                 Use another character, or write the whole file as utf-8.",
                self.encoding.name()
            )));
        };
        Ok(match mark {
            Some(mark) => [mark, bytes].concat(),
            None => bytes,
        })
    }
}
