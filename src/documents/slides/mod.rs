//! Presentations, slide by slide.
//!
//! anydoc runs the slides together. So each gets a text box with a mark before anydoc sees the
//! file, and the Markdown is cut at the marks.

mod odp;
mod ppt;
mod pptx;

use super::job::Result;
use super::output::Output;
use super::{Format, Part, prose};
use crate::contract::random_id;

/// A random word, so that no slide's own text can pass for a mark. It needs no escapes in Markdown.
struct Mark(String);

impl Mark {
    fn new() -> Self {
        Self(random_id("slide").replace('_', ""))
    }

    fn of_slide(&self, number: usize) -> String {
        format!("{}{number}x", self.0)
    }

    fn of_table(&self, index: usize) -> String {
        format!("{}table{index}x", self.0)
    }

    fn table_in(&self, line: &str) -> Option<usize> {
        let (_, rest) = line.split_once(&self.0)?;
        rest.strip_prefix("table")?.split_once('x')?.0.parse().ok()
    }

    fn slide_in(&self, line: &str) -> Option<usize> {
        let (_, rest) = line.split_once(&self.0)?;
        rest.split_once('x')?.0.parse().ok()
    }
}

/// A presentation with its marks.
struct Marked {
    bytes: Vec<u8>,
    slides: usize,
    /// The Markdown of each table that a mark stands for.
    tables: Vec<String>,
}

pub(super) fn convert(format: Format, bytes: Vec<u8>, output: &mut Output<'_>) -> Result<()> {
    let mark = Mark::new();
    let marked = match format {
        Format::Pptx => pptx::mark(&bytes, &mark)?,
        Format::Odp => odp::mark(&bytes, &mark)?,
        _ => ppt::mark(bytes, &mark)?,
    };
    let markdown = prose::markdown_of(&marked.bytes)?;

    // `None` for a slide whose mark did not come through.
    let mut slides: Vec<Option<String>> = vec![None; marked.slides.max(1)];
    let mut current = 0;
    for line in markdown.split_inclusive('\n') {
        if let Some(number) = mark.slide_in(line) {
            current = number - 1;
            slides[current].get_or_insert_default();
        } else if let Some(index) = mark.table_in(line) {
            let table = &marked.tables[index];
            slides[current].get_or_insert_default().push_str(table);
        } else if !is_noise(line) {
            slides[current].get_or_insert_default().push_str(line);
        }
    }
    for (text, number) in slides.iter().zip(1..) {
        output.block(&format!("# Slide {number}"))?;
        output.block(text.as_deref().unwrap_or("<!-- This slide is damaged. -->"))?;
        output.end_part(Part {
            has_text: text.as_ref().is_some_and(|text| !text.trim().is_empty()),
            ..Part::default()
        });
    }
    Ok(())
}

/// anydoc's anchors, and the field for the page's number on a page of notes.
fn is_noise(line: &str) -> bool {
    line.starts_with("<a id=\"slide-") || matches!(line.trim_end(), r"> \*" | r"> \<number>")
}
