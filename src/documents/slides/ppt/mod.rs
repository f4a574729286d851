//! Marking the slides of a binary `.ppt` file. The names are those of [MS-PPT].
//!
//! Records refer to each other by offset, so none may move. As PowerPoint does for a quick save,
//! a new `DocumentContainer` is appended, and the directory is pointed at it.

mod record;
mod tables;

use std::io::{Cursor, Write};

use self::record::{HEADER_BYTES, Record};
use super::{Mark, Marked};
use crate::documents::binary::u32_at;
use crate::documents::job::Result;
use crate::documents::{Failure, package};

const STREAM: &str = "PowerPoint Document";
const ENCRYPTED_TOKEN: u32 = 0xf3d1_c4df;

const SLIDE_PERSIST_ATOM: u16 = 0x03f3;
const TEXT_HEADER_ATOM: u16 = 0x0f9f;
const TEXT_BYTES_ATOM: u16 = 0x0fa8;
const SLIDE_LIST: u16 = 0x0ff0;
/// The kind of text that is neither a title nor a list.
const OTHER_TEXT: u32 = 4;

pub(super) fn mark(bytes: Vec<u8>, mark: &Mark) -> Result<Marked> {
    let current_user = package::stream_of(&bytes, "Current User").unwrap_or_default();
    if u32_at(&current_user, 12) == Some(ENCRYPTED_TOKEN) {
        return Err(Failure::Password);
    }
    let mut stream = package::stream_of(&bytes, STREAM)?;
    let tables = tables::replace_with_marks(&mut stream, mark);
    let slides = mark_stream(&mut stream, &current_user, mark)
        .ok_or_else(|| Failure::damaged("its list of slides cannot be found"))?;

    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new()))?;
    file.create_stream(STREAM)?.write_all(&stream)?;
    file.create_stream("Current User")?
        .write_all(&current_user)?;
    file.flush()?;
    Ok(Marked {
        bytes: file.into_inner().into_inner(),
        slides,
        tables,
    })
}

/// Gives the number of slides.
fn mark_stream(stream: &mut Vec<u8>, current_user: &[u8], mark: &Mark) -> Option<usize> {
    let entry = directory_entry_of_document(stream, u32_at(current_user, 16)? as usize)?;
    let document = Record::at(stream, u32_at(stream, entry)? as usize)?;
    let mut slides = 0;
    let mut children = Vec::new();
    for child in document.children() {
        // The other instances list the masters and the notes.
        if child.kind == SLIDE_LIST && child.options >> 4 == 0 {
            let body = &marked_list(child, mark, &mut slides);
            Record { body, ..child }.append_to(&mut children);
        } else {
            child.append_to(&mut children);
        }
    }
    let marked = Record {
        options: document.options,
        kind: document.kind,
        body: &children,
    };
    let offset = u32::try_from(stream.len()).ok()?;
    stream[entry..entry + 4].copy_from_slice(&offset.to_le_bytes());
    marked.append_to(stream);
    Some(slides)
}

fn marked_list(list: Record<'_>, mark: &Mark, slides: &mut usize) -> Vec<u8> {
    let mut body = Vec::new();
    for record in list.children() {
        record.append_to(&mut body);
        if record.kind == SLIDE_PERSIST_ATOM {
            *slides += 1;
            append_text(&mark.of_slide(*slides), &mut body);
        }
    }
    body
}

fn append_text(text: &str, bytes: &mut Vec<u8>) {
    Record::atom(TEXT_HEADER_ATOM, &OTHER_TEXT.to_le_bytes()).append_to(bytes);
    Record::atom(TEXT_BYTES_ATOM, text.as_bytes()).append_to(bytes);
}

/// Where the newest offset of the `DocumentContainer` is stored. Each save adds a `UserEditAtom`
/// with a directory of what it changed.
fn directory_entry_of_document(stream: &[u8], mut edit_offset: usize) -> Option<usize> {
    let document_id = u32_at(Record::at(stream, edit_offset)?.body, 16)?;
    loop {
        let edit = Record::at(stream, edit_offset)?.body;
        let directory_offset = u32_at(edit, 12)? as usize;
        let directory = Record::at(stream, directory_offset)?.body;
        let mut position = 0;
        while let Some(run) = u32_at(directory, position) {
            let first_id = run & 0xf_ffff;
            let count = run >> 20;
            if (first_id..first_id + count).contains(&document_id) {
                let index = (document_id - first_id) as usize;
                return Some(directory_offset + HEADER_BYTES + position + 4 * (1 + index));
            }
            position += 4 * (1 + count as usize);
        }
        let earlier = u32_at(edit, 8)? as usize;
        if earlier == 0 || earlier >= edit_offset {
            return None;
        }
        edit_offset = earlier;
    }
}
