//! What a reply says of a document's parts.

use schemars::JsonSchema;
use serde::Serialize;

use super::Selection;
use super::selection::pages_in_words;
use crate::contract::{json, text};
use crate::documents::{Flaw, Format};

/// The part of a reply's room that the lists may take.
const SHARE: usize = 8;

#[derive(Clone, Default, Serialize, JsonSchema)]
pub(crate) struct Overview {
    /// Set for a document. `content` is then Markdown, and not what the file holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<Format>,
    /// How many pages or slides the document has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pages: Option<usize>,
    /// The workbook's sheets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sheets: Vec<Sheet>,
    /// Those of the pages asked for that are scanned, or mostly a picture.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    scanned_pages: Vec<usize>,
}

#[derive(Clone, Serialize, JsonSchema)]
struct Sheet {
    name: String,
    /// The number of its last row with a value.
    rows: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    hidden: bool,
}

impl Overview {
    pub(crate) fn is_document(&self) -> bool {
        self.format.is_some()
    }
}

impl Selection<'_> {
    /// Gives the overview, and the sentences for the reply's note. `budget` is the reply's.
    pub(crate) fn overview(&self, budget: usize) -> (Overview, Vec<String>) {
        let format = self.contents.format;
        let parts = &self.contents.parts;
        let mut overview = Overview {
            format: Some(format),
            pages: format.has_pages().then_some(parts.len()),
            ..Overview::default()
        };
        let mut notes = Vec::new();
        if format.has_sheets() {
            let sheets = parts.iter().map(|part| Sheet {
                name: text::shortened(&part.name, 200).into(),
                rows: part.rows,
                hidden: part.is_hidden,
            });
            overview.sheets = as_many_as_fit(sheets, budget / SHARE);
            if overview.sheets.len() < parts.len() {
                let count = parts.len();
                notes.push(format!("It has {count} sheets; sheet also takes a number."));
            }
        }
        let with_flaw = |flaw| -> Vec<_> {
            let pages = self.parts().filter(|(_, part)| part.flaw == Some(flaw));
            pages.map(|(number, _)| number).collect()
        };
        let scanned = with_flaw(Flaw::Scanned);
        if !scanned.is_empty() {
            let pages = pages_in_words(&scanned);
            notes.push(format!("Scanned, so text may be missing: {pages}."));
        }
        let garbled = with_flaw(Flaw::Garbled);
        if !garbled.is_empty() {
            let pages = pages_in_words(&garbled);
            notes.push(format!("Text may be garbled: {pages}."));
        }
        overview.scanned_pages = as_many_as_fit(scanned.into_iter(), budget / SHARE);
        (overview, notes)
    }

    /// The sentence that says how to see this page.
    pub(crate) fn way_to_picture(&self, page: usize) -> String {
        self.subject.way_to_picture(page)
    }
}

fn as_many_as_fit<T: Serialize>(items: impl Iterator<Item = T>, room: usize) -> Vec<T> {
    let mut fitting = Vec::new();
    let mut used = 0;
    for item in items {
        used += json::len(&item) + 1;
        if used > room {
            break;
        }
        fitting.push(item);
    }
    fitting
}
