//! The part of a document that a call asks for.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use schemars::JsonSchema;
use serde::Deserialize;

use super::Subject;
use crate::contract::{ErrorCode, Result, look_alikes, text};
use crate::documents::{Contents, Flaw, Part};

const MAX_PAGES_BYTES: usize = 500;

// Models write `3` as often as `"3"`. A doc comment here would end up in the tools' schemas.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be text, or a whole number from 1")]
pub(crate) enum TextOrNumber {
    Text(String),
    Number(u64),
}

impl TextOrNumber {
    fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Choice {
    Whole,
    /// As the caller wrote them.
    Pages(String),
    /// By its name, or else by its number.
    Sheet(String),
    /// From a cursor, which has to be short.
    SheetAt(usize),
}

impl Choice {
    pub(crate) fn new(pages: Option<&TextOrNumber>, sheet: Option<&TextOrNumber>) -> Result<Self> {
        let pages = pages
            .map(TextOrNumber::text)
            .filter(|pages| !pages.trim().is_empty());
        let sheet = sheet
            .map(TextOrNumber::text)
            .filter(|sheet| !sheet.is_empty());
        match (pages, sheet) {
            (None, None) => Ok(Self::Whole),
            (Some(pages), None) => Ok(Self::Pages(pages)),
            (None, Some(sheet)) => Ok(Self::Sheet(sheet)),
            (Some(_), Some(_)) => Err(ErrorCode::InvalidArguments
                .with("Give pages for a PDF or slides, or sheet for a spreadsheet, and not both.")),
        }
    }

    /// A document's cursor starts with the choice. Gives that, and the rest.
    pub(crate) fn in_cursor(cursor: &str) -> Option<(Self, &str)> {
        let (choice, rest) = cursor.split_once('~')?;
        let choice = match choice.split_at_checked(1)? {
            ("w", "") => Self::Whole,
            ("p", pages) => Self::Pages(pages.to_owned()),
            ("s", index) => Self::SheetAt(index.parse().ok()?),
            _ => return None,
        };
        Some((choice, rest))
    }
}

pub(crate) struct Selection<'a> {
    pub(super) contents: &'a Contents,
    pub(super) subject: Subject<'a>,
    /// Into the parts, in order.
    indexes: Vec<usize>,
    pub(super) is_whole: bool,
}

impl<'a> Selection<'a> {
    pub(crate) fn new(
        contents: &'a Contents,
        choice: &Choice,
        subject: Subject<'a>,
    ) -> Result<Self> {
        let format = contents.format;
        let count = contents.parts.len();
        let indexes = match choice {
            Choice::Whole => (0..count).collect(),
            Choice::Pages(pages) if format.has_pages() => page_indexes(pages, count, subject)?,
            Choice::Sheet(name) if format.has_sheets() => {
                vec![sheet_index(name, &contents.parts, subject)?]
            }
            Choice::SheetAt(index) if *index < count => vec![*index],
            Choice::SheetAt(_) => Vec::new(),
            _ => {
                let advice = if format.has_pages() {
                    "has pages and no sheets. Use pages"
                } else if format.has_sheets() {
                    "has sheets and no pages. Use sheet"
                } else {
                    "has neither fixed pages nor sheets. Read it whole, or by lines"
                };
                let name = subject.name();
                return Err(ErrorCode::InvalidArguments.with(format!("{name} {advice}.")));
            }
        };
        Ok(Self {
            contents,
            subject,
            indexes,
            is_whole: *choice == Choice::Whole,
        })
    }

    /// A part that was asked for by name is given even if it is empty.
    pub(crate) fn check_has_text(&self) -> Result<()> {
        if !self.is_whole || self.parts().any(|(_, part)| part.has_text) {
            return Ok(());
        }
        let name = self.subject.name();
        let flawed = self.flawed_pages();
        let Some(first) = flawed.first() else {
            return Err(ErrorCode::NotText.with(format!(
                "{name} has no text: it is empty, or holds only pictures."
            )));
        };
        let cause = match self.contents.parts[first - 1].flaw {
            Some(Flaw::Garbled) => "its fonts do not say which letters they draw",
            _ => "it is scanned, or holds only pictures",
        };
        Err(ErrorCode::NotText.with(format!(
            "{name} has no text: {cause} ({}). {}",
            pages_in_words(&flawed),
            self.subject.way_to_picture(*first)
        )))
    }

    /// Each with its number, from 1.
    pub(crate) fn parts(&self) -> impl Iterator<Item = (usize, &'a Part)> {
        let parts = &self.contents.parts;
        self.indexes
            .iter()
            .map(move |index| (index + 1, &parts[*index]))
    }

    pub(crate) fn flawed_pages(&self) -> Vec<usize> {
        let flawed = self.parts().filter(|(_, part)| part.flaw.is_some());
        flawed.map(|(number, _)| number).collect()
    }

    /// Where the selected parts lie in the Markdown.
    pub(crate) fn spans(&self) -> Vec<Range<u64>> {
        let parts = &self.contents.parts;
        let span = |run: &[usize]| parts[run[0]].bytes.start..parts[run[run.len() - 1]].bytes.end;
        self.indexes
            .chunk_by(|a, b| a + 1 == *b)
            .map(span)
            .collect()
    }

    /// Puts the choice before a cursor into the Markdown, so that the cursor is enough to go on.
    pub(crate) fn cursor_prefix(&self) -> String {
        if self.is_whole {
            return "w~".to_owned();
        }
        if let [index] = self.indexes[..]
            && self.contents.format.has_sheets()
        {
            return format!("s{index}~");
        }
        let numbers: Vec<_> = self.parts().map(|(number, _)| number).collect();
        format!("p{}~", ranges(&numbers))
    }
}

/// As the argument `pages` takes them.
fn ranges(numbers: &[usize]) -> String {
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

pub(super) fn pages_in_words(numbers: &[usize]) -> String {
    let noun = if numbers.len() == 1 { "page" } else { "pages" };
    format!("{noun} {}", text::shortened(&ranges(numbers), 200))
}

/// A range may end after the last page, or have no end.
fn page_indexes(pages: &str, count: usize, subject: Subject<'_>) -> Result<Vec<usize>> {
    let ranges = parse_ranges(pages).ok_or_else(|| {
        ErrorCode::InvalidArguments.with(format!(
            "pages {} is no list of pages. Write it like \"3\", \"3-5\" or \"1,4,9-\", counting \
             from 1.",
            text::quoted(pages)
        ))
    })?;
    let mut indexes = BTreeSet::new();
    for range in ranges {
        if *range.start() > count {
            return Err(ErrorCode::InvalidArguments.with(format!(
                "{} ends with page {count}, and has no page {}.",
                subject.name(),
                range.start()
            )));
        }
        indexes.extend(range.start() - 1..count.min(*range.end()));
    }
    Ok(indexes.into_iter().collect())
}

fn parse_ranges(pages: &str) -> Option<Vec<RangeInclusive<usize>>> {
    if pages.len() > MAX_PAGES_BYTES {
        return None;
    }
    let parse = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first = first.trim().parse().ok().filter(|first| *first > 0)?;
        let last = match last.trim() {
            "" => usize::MAX,
            last => last.parse().ok()?,
        };
        (first <= last).then_some(first..=last)
    };
    look_alikes::plain(pages).split(',').map(parse).collect()
}

fn sheet_index(asked: &str, sheets: &[Part], subject: Subject<'_>) -> Result<usize> {
    if let Some(index) = find_sheet(asked, sheets) {
        return Ok(index);
    }
    let names: Vec<_> = sheets
        .iter()
        .map(|sheet| text::quoted(&sheet.name))
        .collect();
    Err(ErrorCode::InvalidArguments.with(format!(
        "{} has no sheet {}. Its sheets are {}.",
        subject.name(),
        text::quoted(asked),
        text::shortened(&names.join(", "), 2000)
    )))
}

/// By its exact name, or else by a name that looks the same, or else by its number.
fn find_sheet(asked: &str, sheets: &[Part]) -> Option<usize> {
    if let Some(index) = sheets.iter().position(|sheet| sheet.name == asked) {
        return Some(index);
    }
    let loosely = |name: &str| look_alikes::plain(name).trim().to_lowercase();
    let looks_the_same = |sheet: &Part| loosely(&sheet.name) == loosely(asked);
    if let Some(index) = sheets.iter().position(looks_the_same) {
        return Some(index);
    }
    let number: usize = asked.trim().parse().ok()?;
    number.checked_sub(1).filter(|index| *index < sheets.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_read_as_people_write_them() {
        let read = |pages| page_indexes(pages, 9, Subject::Answer).ok();
        for (pages, indexes) in [
            ("3", vec![2]),
            ("3-5", vec![2, 3, 4]),
            ("3 – 4", vec![2, 3]),
            ("7, 1,7-8", vec![0, 6, 7]),
            ("8-", vec![7, 8]),
            ("8-99", vec![7, 8]),
        ] {
            assert_eq!(read(pages), Some(indexes), "{pages}");
        }
        for pages in ["0", "5-3", "-2", "x", "1,,2", "10", "1-2-3"] {
            assert_eq!(read(pages), None, "{pages}");
        }
    }
}
