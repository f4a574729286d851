//! OpenDocument spreadsheets. calamine would hold every cell in memory, and lose percentages.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::table::Sheet;
use super::value::{NumberStyle, clock, iso_date, number};
use crate::documents::job::Result;
use crate::documents::output::Output;
use crate::documents::xml::{attribute, push_reference};
use crate::documents::{Failure, package};

pub(super) fn convert(bytes: &[u8], output: &mut Output<'_>) -> Result<()> {
    let mut package = package::open_odf(bytes)?;
    let mut reader = Reader::from_reader(BufReader::new(package.by_name("content.xml")?));
    reader.config_mut().expand_empty_elements = true;
    let mut buffer = Vec::new();
    let mut style = None;
    let mut hidden_styles = HashSet::new();
    loop {
        buffer.clear();
        let element = match reader.read_event_into(&mut buffer)? {
            Event::Start(element) => element,
            Event::Eof => return Ok(()),
            _ => continue,
        };
        let value = |name| attribute(&element, name);
        match element.local_name().as_ref() {
            "style" => style = value("name"),
            "table-properties" if value("display").as_deref() == Some("false") => {
                hidden_styles.extend(style.take());
            }
            "table" => {
                let is_hidden = value("style-name").is_some_and(|it| hidden_styles.contains(&it));
                let name = value("name").unwrap_or_default();
                let mut sheet = Sheet::start(output, &name, is_hidden)?;
                add_rows(&mut reader, &mut sheet)?;
                sheet.end()?;
            }
            _ => {}
        }
    }
}

fn cut_short() -> Failure {
    Failure::damaged("content.xml ends in the middle of a sheet")
}

fn count_in(element: &BytesStart<'_>, name: &str) -> u32 {
    let count = attribute(element, name).and_then(|count| count.parse().ok());
    count.unwrap_or(1)
}

/// A text, with the columns that it fills.
struct RepeatedCell {
    columns: Range<u32>,
    text: String,
}

fn add_rows(reader: &mut Reader<impl BufRead>, sheet: &mut Sheet<'_, '_>) -> Result<()> {
    let mut buffer = Vec::new();
    let mut row: u32 = 0;
    let mut row_repeats = 1;
    let mut column: u32 = 0;
    let mut cells = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) => match element.local_name().as_ref() {
                "table-row" => row_repeats = count_in(&element, "number-rows-repeated"),
                "table-cell" | "covered-table-cell" => {
                    let first = column;
                    column = first.saturating_add(count_in(&element, "number-columns-repeated"));
                    let shown = shown_text(reader)?;
                    let text = cell_text(&element, shown);
                    if !text.is_empty() {
                        let columns = first..column;
                        cells.push(RepeatedCell { columns, text });
                    }
                }
                _ => {}
            },
            Event::End(element) if element.local_name().as_ref() == "table-row" => {
                let first = row;
                row = first.saturating_add(row_repeats);
                // A sheet often ends in a million empty rows.
                if !cells.is_empty() {
                    add_repeated(sheet, first..row, &cells)?;
                }
                cells.clear();
                column = 0;
            }
            Event::End(element) if element.local_name().as_ref() == "table" => return Ok(()),
            Event::Eof => return Err(cut_short()),
            _ => {}
        }
    }
}

fn add_repeated(sheet: &mut Sheet<'_, '_>, rows: Range<u32>, cells: &[RepeatedCell]) -> Result<()> {
    for row in rows {
        for cell in cells {
            for column in cell.columns.clone() {
                sheet.add((row, column), cell.text.clone())?;
            }
        }
    }
    Ok(())
}

fn cell_text(cell: &BytesStart<'_>, shown: String) -> String {
    let value = |name| attribute(cell, name);
    let as_number = |style| Some(number(value("value")?.parse().ok()?, style));
    let is_in_code = |byte: u8| byte.is_ascii_digit() || b"- ".contains(&byte);
    let is_padded = shown.starts_with('0') && shown.bytes().all(is_in_code);
    let digits = shown.bytes().filter(u8::is_ascii_digit).count();
    let exact = match value("value-type").as_deref() {
        Some("percentage") => as_number(NumberStyle::Percent),
        Some("float") if is_padded => as_number(NumberStyle::Padded(digits)),
        Some("float" | "currency") => as_number(NumberStyle::Plain),
        Some("date") => value("date-value").map(|date| iso_date(&date)),
        Some("time") => value("time-value")
            .and_then(|time| time.parse::<jiff::SignedDuration>().ok())
            .map(|time| clock((time.as_secs_f64() * 1000.0).round() as i64)),
        Some("boolean") => value("boolean-value").map(|value| value.to_uppercase()),
        _ if shown.is_empty() => value("string-value"),
        _ => None,
    };
    exact.unwrap_or(shown)
}

/// Reads to the end of the cell. Comments and drawings are left out.
fn shown_text(reader: &mut Reader<impl BufRead>) -> Result<String> {
    let mut buffer = Vec::new();
    let mut text = String::new();
    let mut depth = 0;
    let mut is_in_paragraph = false;
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) => {
                let name = element.local_name();
                if depth == 0 {
                    is_in_paragraph = matches!(name.as_ref(), "p" | "h" | "list");
                }
                depth += 1;
                match name.as_ref() {
                    _ if !is_in_paragraph => {}
                    "p" | "line-break" if !text.is_empty() => text.push('\n'),
                    "s" | "tab" => text.push(' '),
                    _ => {}
                }
            }
            Event::End(_) if depth == 0 => return Ok(text),
            Event::End(_) => depth -= 1,
            Event::Eof => return Err(cut_short()),
            _ if depth == 0 || !is_in_paragraph => {}
            Event::Text(piece) => text.push_str(&piece.xml10_content()),
            Event::CData(piece) => text.push_str(&piece.xml10_content()),
            Event::GeneralRef(reference) => push_reference(&mut text, &reference)?,
            _ => {}
        }
    }
}
