//! PDF, page by page.
//!
//! pdf-inspector finds the reading order, headings and tables. But it can fuse the numbers of a
//! wide table or the words of a line, leave text out, and give up on a page for one bad character.
//! So each page is checked against where hayro would draw its glyphs, and rebuilt from those if
//! need be.

mod annotations;
mod glyphs;
mod lines;
mod numbers;
mod picture;
mod rebuild;
mod tables;

use hayro::hayro_interpret::InterpreterCache;
use hayro::hayro_syntax::{LoadPdfError, Pdf};
use pdf_inspector::{PageMarkdown, PdfError};

use self::glyphs::Drawn;
use self::lines::Line;
pub(super) use self::picture::draw;
use super::job::Result;
use super::output::Output;
use super::{Failure, Flaw, Part};

/// A page with a large picture and this much text away from its edges is no scan.
const LETTERS_OF_A_TEXT_PAGE: usize = 200;

struct Page {
    markdown: String,
    flaw: Option<Flaw>,
}

pub(super) fn convert(bytes: Vec<u8>, output: &mut Output<'_>) -> Result<()> {
    let inspected = match pdf_inspector::extract_pages_markdown_mem(&bytes, None) {
        Ok(result) => Ok(result.pages),
        Err(PdfError::Encrypted) => return Err(Failure::Password),
        Err(error) => Err(Failure::damaged(error)),
    };
    let pdf = open(bytes);
    let pages = pdf.as_ref().map_or(&[][..], |pdf| pdf.pages());
    let cache = InterpreterCache::new();
    let drawn = pages.iter().map(|page| Drawn::on(page, &cache));
    let checked: Vec<_> = match inspected {
        Ok(inspected) if inspected.len() == pages.len() => inspected
            .into_iter()
            .zip(drawn)
            .map(|(page, drawn)| Page::checked(page, drawn))
            .collect(),
        // The two libraries disagree on which page is which.
        Ok(inspected) => {
            let unchecked = |page| Page::checked(page, Drawn::default());
            inspected.into_iter().map(unchecked).collect()
        }
        Err(damage) => {
            let pages: Vec<_> = drawn.map(|drawn| Page::checked(no_page(), drawn)).collect();
            if pages.iter().all(|page| page.markdown.is_empty()) {
                return Err(damage);
            }
            pages
        }
    };
    for (page, number) in checked.iter().zip(1..) {
        page.write(number, output)?;
    }
    Ok(())
}

fn open(bytes: Vec<u8>) -> Result<Pdf> {
    Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(_) => Failure::Password,
        LoadPdfError::Invalid => Failure::damaged("its pages cannot be found"),
    })
}

fn no_page() -> PageMarkdown {
    PageMarkdown {
        page: 0,
        markdown: String::new(),
        needs_ocr: true,
        ocr_reason: None,
    }
}

impl Page {
    fn checked(inspected: PageMarkdown, drawn: Drawn) -> Self {
        let mut markdown = inspected.markdown;
        // Glyphs do not tell the order of text that runs from the right.
        if markdown.is_empty() || !drawn.has_right_to_left_text() {
            markdown = repaired(markdown, &drawn);
        }
        let letters = letters(&markdown);
        let flaw = match inspected.ocr_reason.as_deref() {
            Some(pdf_inspector::OCR_REASON_SUSPECTED_GARBLED_TEXT) => Some(Flaw::Garbled),
            Some(pdf_inspector::OCR_REASON_INVISIBLE_TEXT_LAYER) => Some(Flaw::Scanned),
            _ if drawn.unknown_glyphs > letters => Some(Flaw::Garbled),
            Some(pdf_inspector::OCR_REASON_SCANNED | pdf_inspector::OCR_REASON_VECTOR_TEXT) => {
                let has_little_text = letters < LETTERS_OF_A_TEXT_PAGE + drawn.letters_at_edges();
                has_little_text.then_some(Flaw::Scanned)
            }
            _ if letters == 0 && drawn.has_pictures() => Some(Flaw::Scanned),
            _ => None,
        };
        for comment in &drawn.annotations.comments {
            markdown += &format!("\n\n> Comment: {comment}");
        }
        Self { markdown, flaw }
    }

    fn write(&self, number: usize, output: &mut Output<'_>) -> Result<()> {
        let has_text = letters(&self.markdown) > 0;
        let remark = match self.flaw {
            Some(Flaw::Scanned) if has_text => ": scanned, so its text may be wrong or incomplete",
            Some(Flaw::Scanned) => ": scanned, with no text",
            Some(Flaw::Garbled) => ": its text may be garbled",
            None if has_text => "",
            None => ": blank",
        };
        output.block(&format!("<!-- Page {number}{remark} -->"))?;
        if has_text {
            output.block(&self.markdown)?;
        }
        output.end_part(Part {
            has_text,
            flaw: self.flaw,
            ..Part::default()
        });
        Ok(())
    }
}

fn repaired(mut markdown: String, drawn: &Drawn) -> String {
    let lines = &Line::all(&drawn.runs);
    let tables = tables::find(lines);
    let torn = tables::torn(&tables, &markdown);
    let with_loss = numbers::lines_with_loss(lines, &markdown);
    let has_inner_loss = !numbers::are_outermost(lines, &with_loss);
    // Rebuilding cuts the page across at each table, which would mix up its columns.
    let has_columns = || tables.iter().any(|table| table.is_beside_prose(lines));
    let is_unusable = markdown.is_empty() || lines::have_lost_spaces(lines, &markdown);
    let is_flawed = !torn.is_empty() || has_inner_loss;
    if drawn.annotations.is_filled_in() && !lines::have_prose_in_columns(lines) {
        markdown = rebuild::line_by_line(lines);
    } else if is_unusable || (is_flawed && !has_columns()) {
        markdown = rebuild::markdown_of(lines, &tables);
    } else {
        markdown = numbers::with_lines(&markdown, lines, &with_loss);
        for table in torn {
            markdown += "\n\n<!-- A table of this page again, cell by cell -->\n\n";
            markdown += &table.markdown();
        }
    }
    let missing = lines::missing_from(&markdown, lines);
    markdown.trim_end().to_owned() + &missing
}

fn letters(text: &str) -> usize {
    text.chars().filter(|it| it.is_alphanumeric()).count()
}
