//! Documents that are one run of text: Word, OpenDocument text, RTF and EPUB.

use anydoc::ConvertError;

use super::job::Result;
use super::output::Output;
use super::{Failure, Part};

pub(super) fn convert(bytes: &[u8], output: &mut Output<'_>) -> Result<()> {
    let markdown = markdown_of(bytes)?;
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
