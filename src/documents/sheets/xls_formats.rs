//! The number formats of an `.xls` file's cells, which calamine does not give. The names are those
//! of [MS-XLS].

use std::collections::HashMap;

use super::value::NumberStyle;
use crate::documents::binary::{u16_at, u32_at};
use crate::documents::package;

const FORMULA: u16 = 0x0006;
const EOF: u16 = 0x000a;
const BOUND_SHEET: u16 = 0x0085;
const MUL_RK: u16 = 0x00bd;
const XF: u16 = 0x00e0;
const NUMBER: u16 = 0x0203;
const RK: u16 = 0x027e;
const FORMAT: u16 = 0x041e;

/// The styles that are not plain, by the sheet's index and the cell's row and column.
pub(super) type NumberStyles = HashMap<(usize, (u32, u32)), NumberStyle>;

/// A file from before Excel 97 has none.
pub(super) fn number_styles(bytes: &[u8]) -> NumberStyles {
    let stream = package::stream_of(bytes, "Workbook").unwrap_or_default();
    // The built-in formats `0%` and `0.00%`.
    let mut formats = HashMap::from([(9, NumberStyle::Percent), (10, NumberStyle::Percent)]);
    let mut format_of_xf = Vec::new();
    let mut sheet_offsets = Vec::new();
    for (kind, body) in records(&stream) {
        match kind {
            FORMAT => formats.extend(u16_at(body, 0).zip(style_of_format(body))),
            XF => format_of_xf.push(u16_at(body, 2).unwrap_or_default()),
            BOUND_SHEET => sheet_offsets.extend(u32_at(body, 0)),
            _ => {}
        }
    }
    let mut styles = NumberStyles::new();
    for (sheet, offset) in sheet_offsets.into_iter().enumerate() {
        let cells = records(stream.get(offset as usize..).unwrap_or_default())
            .flat_map(|(kind, body)| number_cells(kind, body));
        for (position, xf) in cells {
            let format = format_of_xf.get(usize::from(xf));
            let style = format.and_then(|format| formats.get(format));
            if let Some(&style) = style
                && style != NumberStyle::Plain
            {
                styles.insert((sheet, position), style);
            }
        }
    }
    styles
}

/// The kind and the body of each record, up to the end of the substream.
fn records(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let kind = u16_at(rest, 0).filter(|kind| *kind != EOF)?;
        let length = usize::from(u16_at(rest, 2)?);
        let (body, after) = rest[4..].split_at_checked(length)?;
        rest = after;
        Some((kind, body))
    })
}

fn style_of_format(body: &[u8]) -> Option<NumberStyle> {
    let is_wide = body.get(4)? & 1 == 1;
    let encoding = if is_wide {
        encoding_rs::UTF_16LE
    } else {
        encoding_rs::WINDOWS_1252
    };
    Some(NumberStyle::of(&encoding.decode(&body[5..]).0))
}

/// The position of each number in a record, with the index of its XF.
fn number_cells(kind: u16, body: &[u8]) -> impl Iterator<Item = ((u32, u32), u16)> {
    let count = match kind {
        NUMBER | RK | FORMULA => 1,
        MUL_RK => body.len().saturating_sub(6) / 6,
        _ => 0,
    };
    (0..count).filter_map(move |index| {
        let row = u32::from(u16_at(body, 0)?);
        let column = u32::from(u16_at(body, 2)?) + index as u32;
        Some(((row, column), u16_at(body, 4 + 6 * index)?))
    })
}
