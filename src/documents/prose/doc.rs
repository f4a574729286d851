//! Rewriting a binary `.doc` file. The names are those of [MS-DOC].
//!
//! anydoc would run a tracked deletion or an exponent into the number beside it. Nothing in the
//! file may move, so each of those properties is swapped for one of the same size that anydoc
//! shows.

use std::io::{Cursor, Write};

use crate::documents::binary::u32_at;
use crate::documents::job::Result;
use crate::documents::package;

const STREAM: &str = "WordDocument";
const PAGE_BYTES: usize = 512;

/// Places in the FIB.
const FLAGS: usize = 0x0a;
const PLC_BTE_CHPX: usize = 0xfa;
const IS_ENCRYPTED: u32 = 0x0100;
const USES_TABLE_1: u32 = 0x0200;

const DELETED: u16 = 0x0800;
const ITALIC: u16 = 0x0836;
const STRIKE: u16 = 0x0837;
const VERTICAL_POSITION: u16 = 0x2a48;
const SUPERSCRIPT: u8 = 1;

pub(super) fn prepare(bytes: Vec<u8>) -> Result<Vec<u8>> {
    let mut stream = package::stream_of(&bytes, STREAM)?;
    // What is wrong with the file is for anydoc to say.
    let pages = pages_of_properties(&bytes, &stream).unwrap_or_default();
    let mut has_changed = false;
    for number in pages {
        if let Some(page) = stream.chunks_exact_mut(PAGE_BYTES).nth(number) {
            has_changed |= swap_in_page(page);
        }
    }
    if !has_changed {
        return Ok(bytes);
    }
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes))?;
    file.open_stream(STREAM)?.write_all(&stream)?;
    file.flush()?;
    Ok(file.into_inner().into_inner())
}

/// The numbers of the `ChpxFkp` pages.
fn pages_of_properties(file: &[u8], stream: &[u8]) -> Option<Vec<usize>> {
    let flags = u32_at(stream, FLAGS).filter(|flags| flags & IS_ENCRYPTED == 0)?;
    let name = if flags & USES_TABLE_1 == 0 {
        "0Table"
    } else {
        "1Table"
    };
    let table = package::stream_of(file, name).ok()?;
    let start = u32_at(stream, PLC_BTE_CHPX)? as usize;
    let length = u32_at(stream, PLC_BTE_CHPX + 4)? as usize;
    let list = table.get(start..)?.get(..length)?;
    // The list has the bounds of all pages, and then their numbers.
    let count = length.checked_sub(4)? / 8;
    let number = |index| Some(u32_at(list, 4 * (count + 1 + index))? as usize & 0x3f_ffff);
    (0..count).map(number).collect()
}

/// Says whether anything was swapped.
fn swap_in_page(page: &mut [u8]) -> bool {
    let runs = usize::from(page[PAGE_BYTES - 1]);
    let offsets = page.iter().skip(4 * (runs + 1)).take(runs);
    let offsets: Vec<_> = offsets.map(|half| 2 * usize::from(*half)).collect();
    let mut has_changed = false;
    // A run with no properties has the offset 0.
    for offset in offsets.into_iter().filter(|offset| *offset > 0) {
        let length = usize::from(page[offset]);
        if let Some(properties) = page[offset + 1..].get_mut(..length) {
            has_changed |= swap_in_run(properties);
        }
    }
    has_changed
}

fn swap_in_run(mut properties: &mut [u8]) -> bool {
    let mut has_changed = false;
    while let Some((code, rest)) = properties.split_first_chunk_mut()
        && let Some(&first_byte) = rest.first()
    {
        let sprm = u16::from_le_bytes(*code);
        let shown = match sprm {
            DELETED => STRIKE,
            VERTICAL_POSITION if first_byte == SUPERSCRIPT => ITALIC,
            other => other,
        };
        has_changed |= shown != sprm;
        *code = shown.to_le_bytes();
        let operand_bytes = match sprm >> 13 {
            0 | 1 => 1,
            2 | 4 | 5 => 2,
            3 => 4,
            7 => 3,
            _ => 1 + usize::from(first_byte),
        };
        properties = rest.get_mut(operand_bytes..).unwrap_or_default();
    }
    has_changed
}
