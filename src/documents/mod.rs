//! Documents and web pages as Markdown.
//!
//! [`convert`] runs parsers on bytes from anyone, so only the helper process calls it, with no
//! files, no network, and caps on memory and time. The daemon uses the types, and [`Signature`].

mod binary;
mod format;
mod html;
mod job;
mod notebook;
mod output;
mod package;
mod pdf;
mod prose;
mod sheets;
mod slides;
mod superscript;
mod xml;

use std::fs::File;
use std::io::{Read, Seek};

pub(crate) use self::format::{Format, Signature};
use self::job::Result;
pub(crate) use self::job::{Contents, Failure, Flaw, Job, Outcome, PageFacts, Part};
use self::output::Output;

/// Writes the Markdown, or the picture, to `output`.
pub(crate) fn convert(job: &Job, input: &File, output: &File) -> Result<Outcome> {
    let mut output = Output::new(output);
    let outcome = match job {
        Job::Document(signature) => Outcome::Document(document(*signature, input, &mut output)?),
        Job::PdfPicture { page } => {
            pdf::draw(read_all(input)?, *page, &mut output)?;
            Outcome::Picture
        }
        Job::Page { charset, raw } => {
            let bytes = read_all(input)?;
            let facts = html::convert(&bytes, charset.as_deref(), *raw, &mut output)?;
            Outcome::Page(facts)
        }
    };
    output.flush()?;
    Ok(outcome)
}

fn document(signature: Signature, input: &File, output: &mut Output<'_>) -> Result<Contents> {
    let (format, bytes) = match signature {
        Signature::Pdf => (Format::Pdf, read_all(input)?),
        Signature::Rtf => (Format::Rtf, read_all(input)?),
        Signature::Notebook => (Format::Ipynb, read_all(input)?),
        Signature::Zip => package::open_zip(input)?,
        Signature::CompoundFile => package::open_compound_file(read_all(input)?)?,
    };
    match format {
        Format::Pdf => pdf::convert(bytes, output)?,
        Format::Ipynb => notebook::convert(&bytes, output)?,
        Format::Xlsx | Format::Xlsb | Format::Xls | Format::Ods => {
            sheets::convert(format, &bytes, output)?;
        }
        Format::Pptx | Format::Ppt | Format::Odp => slides::convert(format, bytes, output)?,
        Format::Docx | Format::Doc | Format::Odt | Format::Epub | Format::Rtf => {
            prose::convert(format, bytes, output)?;
        }
    }
    Ok(output.contents(format))
}

fn read_all(mut input: &File) -> Result<Vec<u8>> {
    // With the size known, the buffer is not doubled on the way.
    let size = input.seek(std::io::SeekFrom::End(0))?;
    input.rewind()?;
    let mut bytes = Vec::with_capacity(size as usize + 1);
    input.read_to_end(&mut bytes)?;
    Ok(bytes)
}
