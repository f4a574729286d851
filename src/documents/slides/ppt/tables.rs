//! A table is stored as a group of text boxes, which anydoc gives one below the other. So each
//! such group is overwritten with a mark, for which the table is put in afterwards. See [MS-ODRAW].

use std::collections::BTreeSet;

use encoding_rs::UTF_16LE;

use super::record::{HEADER_BYTES, Record};
use super::{TEXT_BYTES_ATOM, append_text};
use crate::documents::binary::u32_at;
use crate::documents::output;
use crate::documents::slides::Mark;

const TEXT_CHARS_ATOM: u16 = 0x0fa0;
const SHAPE_GROUP: u16 = 0xf003;
const TEXT_BOX: u16 = 0xf00d;
const CHILD_ANCHOR: u16 = 0xf00f;
const TERTIARY_OPTIONS: u16 = 0xf122;
/// No record is of this kind, so readers pass over it.
const FILLER: u16 = 0;

const TABLE_PROPERTIES: u16 = 0x039f;
const PROPERTY_BYTES: usize = 6;

struct Cell {
    left: i32,
    top: i32,
    text: String,
}

/// Gives the Markdown of each table, in the order of the marks.
pub(super) fn replace_with_marks(stream: &mut [u8], mark: &Mark) -> Vec<String> {
    let mut tables = Vec::new();
    let mut offset = 0;
    while let Some(record) = Record::at(stream, offset) {
        let body = offset + HEADER_BYTES..offset + HEADER_BYTES + record.body.len();
        if !is_table(record) {
            offset = if record.is_container() {
                body.start
            } else {
                body.end
            };
            continue;
        }
        let mut marked = Vec::new();
        append_text(&mark.of_table(tables.len()), &mut marked);
        if let Some(room) = body.len().checked_sub(marked.len() + HEADER_BYTES) {
            tables.push(markdown_of(record));
            Record::atom(FILLER, &vec![0; room]).append_to(&mut marked);
            stream[body.clone()].copy_from_slice(&marked);
        }
        offset = body.end;
    }
    tables
}

/// A group's first shape stands for the group itself.
fn is_table(record: Record<'_>) -> bool {
    if record.kind != SHAPE_GROUP {
        return false;
    }
    let itself = record.children().next();
    let Some(options) = itself.and_then(|shape| shape.child(TERTIARY_OPTIONS)) else {
        return false;
    };
    let count = usize::from(options.options >> 4);
    let mut properties = options.body.chunks_exact(PROPERTY_BYTES).take(count);
    properties.any(|property| property.starts_with(&TABLE_PROPERTIES.to_le_bytes()))
}

fn markdown_of(group: Record<'_>) -> String {
    let cells: Vec<_> = group.children().filter_map(cell_of).collect();
    let tops = Vec::from_iter(BTreeSet::from_iter(cells.iter().map(|cell| cell.top)));
    let lefts = Vec::from_iter(BTreeSet::from_iter(cells.iter().map(|cell| cell.left)));
    let mut rows = vec![vec![String::new(); lefts.len()]; tops.len()];
    for cell in cells {
        let row = tops.partition_point(|top| *top < cell.top);
        let column = lefts.partition_point(|left| *left < cell.left);
        rows[row][column] += &format!("{}\n", cell.text);
    }
    output::table(&rows)
}

/// `None` for the table's rules, which have no area.
fn cell_of(shape: Record<'_>) -> Option<Cell> {
    let anchor = shape.child(CHILD_ANCHOR)?.body;
    let edge = |index: usize| u32_at(anchor, 4 * index).map(u32::cast_signed);
    let left = edge(0)?;
    let top = edge(1)?;
    if edge(2)? == left || edge(3)? == top {
        return None;
    }
    let atoms = shape.child(TEXT_BOX).into_iter().flat_map(Record::children);
    let text: String = atoms.filter_map(text_of).collect();
    Some(Cell {
        left,
        top,
        text: text.replace(['\r', '\u{b}'], "\n"),
    })
}

fn text_of(atom: Record<'_>) -> Option<String> {
    match atom.kind {
        TEXT_CHARS_ATOM => Some(UTF_16LE.decode(atom.body).0.into_owned()),
        TEXT_BYTES_ATOM => Some(atom.body.iter().copied().map(char::from).collect()),
        _ => None,
    }
}
