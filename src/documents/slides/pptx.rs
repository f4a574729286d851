//! Marking the slides of a `.pptx` file.

use std::collections::{BTreeMap, HashMap};

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::{Mark, Marked};
use crate::documents::job::Result;
use crate::documents::package::{self, Package};
use crate::documents::xml::attribute;

pub(super) fn mark(bytes: &[u8], mark: &Mark) -> Result<Marked> {
    let mut package = package::open(bytes)?;
    let names = slide_entries(&mut package)?;
    let mut entries = BTreeMap::new();
    for (name, number) in names.iter().zip(1..) {
        // A slide that cannot be read gets no mark, and does not cost the others.
        if let Ok(mut xml) = package::text_of(&mut package, name)
            && let Some(start) = start_of_shapes(&xml)
        {
            xml.insert_str(start, &text_box(&mark.of_slide(number)));
            entries.insert(name.clone(), xml);
        }
    }
    Ok(Marked {
        bytes: package::with_entries(&mut package, &entries)?,
        slides: names.len(),
        tables: Vec::new(),
    })
}

/// In the order of the show, which their names do not tell.
fn slide_entries(package: &mut Package<'_>) -> Result<Vec<String>> {
    let relations = package::text_of(package, "ppt/_rels/presentation.xml.rels")?;
    let targets: HashMap<_, _> = elements(&relations, "Relationship")?
        .iter()
        .filter_map(|relation| attribute(relation, "Id").zip(attribute(relation, "Target")))
        .collect();
    let entry = |slide: &BytesStart<'_>| {
        // A slide has both `id` and `r:id`.
        let mut ids = slide.attributes().flatten();
        let id =
            ids.find(|id| id.key.prefix().is_some() && id.key.local_name().as_ref() == "id")?;
        let target = targets.get(&*id.value)?;
        Some(match target.strip_prefix('/') {
            Some(from_root) => from_root.to_owned(),
            None => format!("ppt/{target}"),
        })
    };
    let presentation = package::text_of(package, "ppt/presentation.xml")?;
    // The list of sections names slides too, but with no relation.
    let slides = elements(&presentation, "sldId")?;
    Ok(slides.iter().filter_map(entry).collect())
}

fn elements<'a>(xml: &'a str, name: &str) -> Result<Vec<BytesStart<'a>>> {
    let mut reader = Reader::from_str(xml);
    let mut found = Vec::new();
    loop {
        match reader.read_event()? {
            Event::Start(element) | Event::Empty(element)
                if element.local_name().as_ref() == name =>
            {
                found.push(element);
            }
            Event::Eof => return Ok(found),
            _ => {}
        }
    }
}

fn start_of_shapes(xml: &str) -> Option<usize> {
    let mut reader = Reader::from_str(xml);
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) if element.local_name().as_ref() == "spTree" => {
                return Some(reader.buffer_position() as usize);
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

fn text_box(text: &str) -> String {
    format!(
        "<p:sp xmlns:p=\"http://schemas.openxmlformats.org/presentationml/2006/main\" \
         xmlns:a=\"http://schemas.openxmlformats.org/drawingml/2006/main\">\
         <p:txBody><a:p><a:pPr><a:buNone/></a:pPr><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody>\
         </p:sp>"
    )
}
