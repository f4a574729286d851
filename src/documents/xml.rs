//! What the readers of XML share.

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, Writer, XmlVersion};

use super::Failure;
use super::job::Result;

impl From<quick_xml::Error> for Failure {
    fn from(error: quick_xml::Error) -> Self {
        Self::damaged(error)
    }
}

/// The value of the last attribute with this name, whatever its prefix.
pub(super) fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    let named = element
        .attributes()
        .flatten()
        .filter(|attribute| attribute.key.local_name().as_ref() == name);
    let value = named.last()?.normalized_value(XmlVersion::Implicit1_0);
    value.ok().map(String::from)
}

/// The reader gives an empty element as a start and an end.
pub(super) fn reader(xml: &str) -> Reader<&[u8]> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    reader
}

pub(super) fn written(writer: Writer<Vec<u8>>) -> Result<String> {
    String::from_utf8(writer.into_inner()).map_err(Failure::damaged)
}

pub(super) fn push_reference(text: &mut String, reference: &BytesRef<'_>) -> Result<()> {
    match reference.resolve_char_ref()? {
        Some(character) => text.push(character),
        None => text.extend(resolve_predefined_entity(&reference.xml10_content())),
    }
    Ok(())
}

/// Reads to the end of the open element, and gives a line for each paragraph in it.
pub(super) fn text_within(
    reader: &mut Reader<&[u8]>,
    is_left_out: fn(&str) -> bool,
) -> Result<String> {
    let mut text = String::new();
    let mut depth = 0;
    loop {
        match reader.read_event()? {
            Event::Start(element) if is_left_out(element.local_name().as_ref()) => {
                reader.read_to_end(element.name())?;
            }
            Event::Start(element) => {
                depth += 1;
                match element.local_name().as_ref() {
                    "p" | "h" => text.push('\n'),
                    "s" | "tab" | "ptab" | "br" | "line-break" => text.push(' '),
                    _ => {}
                }
            }
            Event::End(_) if depth > 0 => depth -= 1,
            Event::End(_) | Event::Eof => return Ok(text),
            Event::Text(piece) => text.push_str(&piece.xml10_content()),
            Event::GeneralRef(reference) => push_reference(&mut text, &reference)?,
            _ => {}
        }
    }
}
