//! Documents that are one run of text: Word, OpenDocument text, RTF and EPUB.

mod asides;
mod doc;
mod docx;
mod odt;
mod rtf;
mod symbols;

use anydoc::ConvertError;

use self::asides::Asides;
use super::job::Result;
use super::output::Output;
use super::{Failure, Format, Part};

pub(super) fn convert(format: Format, bytes: Vec<u8>, output: &mut Output<'_>) -> Result<()> {
    let (bytes, asides) = match format {
        Format::Docx => docx::prepare(&bytes)?,
        Format::Odt => odt::prepare(&bytes)?,
        Format::Doc => (doc::prepare(bytes)?, Asides::default()),
        Format::Rtf => (rtf::prepare(&bytes).into_owned(), Asides::default()),
        _ => (bytes, Asides::default()),
    };
    let markdown = markdown_of(&bytes)? + &asides.markdown();
    output.write(&markdown)?;
    output.end_part(Part {
        has_text: !markdown.trim().is_empty(),
        ..Part::default()
    });
    Ok(())
}

pub(super) fn markdown_of(bytes: &[u8]) -> Result<String> {
    anydoc::to_markdown_bytes(bytes, None).map_err(|error| match error {
        ConvertError::Encrypted => Failure::Password,
        ConvertError::ResourceLimit { detail, .. } => Failure::TooComplex(detail),
        error => Failure::damaged(error),
    })
}
