//! Marking the slides of an OpenDocument presentation.

use quick_xml::Writer;
use quick_xml::events::Event;

use super::{Mark, Marked};
use crate::documents::job::Result;
use crate::documents::{package, xml};

const CONTENT: &str = "content.xml";

pub(super) fn mark(bytes: &[u8], mark: &Mark) -> Result<Marked> {
    let mut package = package::open_odf(bytes)?;
    let content = package::text_of(&mut package, CONTENT)?;
    let mut reader = xml::reader(&content);
    let mut writer = Writer::new(Vec::new());
    let mut slides = 0;
    loop {
        let event = reader.read_event()?;
        let starts_slide = match &event {
            Event::Eof => break,
            Event::Start(element) => element.local_name().as_ref() == "page",
            _ => false,
        };
        writer.write_event(event)?;
        if starts_slide {
            slides += 1;
            writer
                .get_mut()
                .extend(title(&mark.of_slide(slides)).bytes());
        }
    }
    let marked = xml::written(writer)?;
    Ok(Marked {
        bytes: package::with_entries(&mut package, &[(CONTENT.to_owned(), marked)].into())?,
        slides,
        tables: Vec::new(),
    })
}

/// anydoc puts a slide's titles before all else.
fn title(text: &str) -> String {
    format!(
        "<draw:frame xmlns:draw=\"urn:oasis:names:tc:opendocument:xmlns:drawing:1.0\" \
         xmlns:presentation=\"urn:oasis:names:tc:opendocument:xmlns:presentation:1.0\" \
         xmlns:text=\"urn:oasis:names:tc:opendocument:xmlns:text:1.0\" \
         presentation:class=\"title\">\
         <draw:text-box><text:p>{text}</text:p></draw:text-box></draw:frame>"
    )
}
