//! Rewriting a `.docx` file, so that anydoc keeps its symbols, hyphens, check boxes and
//! superscripts.

use std::collections::{BTreeMap, HashMap};

use quick_xml::events::{BytesStart, BytesText, Event};
use quick_xml::name::QName;

use super::asides::{Asides, Comment};
use super::symbols;
use crate::documents::job::Result;
use crate::documents::package::{self, Package};
use crate::documents::superscript::raised;
use crate::documents::xml::{self, attribute};

const BODY: &str = "word/document.xml";
const TEXT_PARTS: [&str; 3] = [BODY, "word/footnotes.xml", "word/endnotes.xml"];
const NAMESPACE: &str = "http://schemas.openxmlformats.org/wordprocessingml/2006/main";
const MAX_SUBJECT_CHARACTERS: usize = 80;

/// The start of the text that each comment is about, by the comment's id.
type Subjects = HashMap<String, String>;

pub(super) fn prepare(bytes: &[u8]) -> Result<(Vec<u8>, Asides)> {
    let mut package = package::open(bytes)?;
    let mut subjects = Subjects::new();
    let mut entries = BTreeMap::new();
    for name in TEXT_PARTS {
        // anydoc is more lenient, so it gets a part that cannot be read here as it is.
        let xml = package::text_of(&mut package, name);
        if let Ok(xml) = xml.and_then(|xml| rewritten(&xml, &mut subjects)) {
            entries.insert(name.to_owned(), xml);
        }
    }
    let asides = Asides {
        margins: margins(&mut package),
        comments: comments(&mut package, subjects).unwrap_or_default(),
    };
    Ok((package::with_entries(&mut package, &entries)?, asides))
}

fn rewritten(source: &str, subjects: &mut Subjects) -> Result<String> {
    let mut reader = xml::reader(source);
    let mut writer = quick_xml::Writer::new(Vec::new());
    let mut is_raised = false;
    let mut is_in_text = false;
    // A check box's state lies inside the field's first mark, and its sign has to follow the last.
    let mut is_ticked = None;
    // The comments whose subjects are being read.
    let mut commented = Vec::new();
    loop {
        let mut event = reader.read_event()?;
        let mut character = None;
        match &event {
            Event::Eof => return xml::written(writer),
            Event::Start(element) => {
                let value = |name| attribute(element, name);
                match element.local_name().as_ref() {
                    "r" => is_raised = false,
                    "vertAlign" => is_raised = value("val").as_deref() == Some("superscript"),
                    "t" => is_in_text = true,
                    "noBreakHyphen" => character = Some('-'),
                    "sym" => character = symbol(element),
                    "checkBox" => is_ticked = Some(false),
                    "default" | "checked" if is_ticked.is_some() => {
                        is_ticked = Some(!matches!(value("val").as_deref(), Some("0" | "false")));
                    }
                    "fldChar" if value("fldCharType").as_deref() == Some("end") => {
                        character = is_ticked.take().map(|it| if it { '☑' } else { '☐' });
                    }
                    "commentRangeStart" => commented.extend(value("id")),
                    "commentRangeEnd" => commented.retain(|id| Some(id) != value("id").as_ref()),
                    _ => {}
                }
            }
            Event::End(_) => is_in_text = false,
            Event::Text(text) if is_in_text => {
                let text = text.xml10_content();
                extend_subjects(subjects, &mut commented, &text);
                if is_raised {
                    event = Event::Text(BytesText::from_escaped(raised(&text)));
                }
            }
            _ => {}
        }
        writer.write_event(event.borrow())?;
        if let Some(character) = character
            && let Event::Start(element) = &event
        {
            reader.read_to_end(QName(element.name().as_ref()))?;
            writer.write_event(Event::End(element.to_end()))?;
            let text = writer.create_element("t");
            let text = text.with_attribute(("xmlns", NAMESPACE));
            text.write_text_content(BytesText::new(&character.to_string()))?;
        }
    }
}

fn symbol(element: &BytesStart<'_>) -> Option<char> {
    let code = u16::from_str_radix(&attribute(element, "char")?, 16).ok()?;
    let font = attribute(element, "font").unwrap_or_default();
    match code.to_be_bytes() {
        [0xf0, code] => Some(symbols::character(&font, code)),
        [0, code] if font == "Symbol" || font.starts_with("Wingdings") => {
            Some(symbols::character(&font, code))
        }
        _ => char::from_u32(code.into()),
    }
}

/// Adds the text to the subject of each open comment, and closes those whose subject is full.
fn extend_subjects(subjects: &mut Subjects, open_comments: &mut Vec<String>, text: &str) {
    open_comments.retain(|id| {
        let subject = subjects.entry(id.clone()).or_default();
        let room = MAX_SUBJECT_CHARACTERS.saturating_sub(subject.chars().count());
        subject.extend(text.chars().take(room));
        text.chars().nth(room).is_none()
    });
}

fn margins(package: &mut Package<'_>) -> Vec<String> {
    let mut paragraphs = Vec::new();
    for start in ["word/header", "word/footer"] {
        let names = package.file_names().filter(|name| name.starts_with(start));
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        names.sort();
        for name in names {
            let source = package::text_of(package, &name).unwrap_or_default();
            let source = rewritten(&source, &mut Subjects::new()).unwrap_or_default();
            let text = xml::text_within(&mut xml::reader(&source), is_no_text);
            paragraphs.extend(text.unwrap_or_default().lines().map(str::to_owned));
        }
    }
    paragraphs
}

fn comments(package: &mut Package<'_>, mut subjects: Subjects) -> Result<Vec<Comment>> {
    let source = package::text_of(package, "word/comments.xml")?;
    let mut reader = xml::reader(&source);
    let mut comments = Vec::new();
    loop {
        match reader.read_event()? {
            Event::Start(element) if element.local_name().as_ref() == "comment" => {
                let id = attribute(&element, "id").unwrap_or_default();
                comments.push(Comment {
                    author: attribute(&element, "author").unwrap_or_default(),
                    subject: subjects.remove(&id).unwrap_or_default(),
                    text: xml::text_within(&mut reader, is_no_text)?,
                });
            }
            Event::Eof => return Ok(comments),
            _ => {}
        }
    }
}

/// Field codes, deleted text, and the measures of drawings.
fn is_no_text(element: &str) -> bool {
    matches!(
        element,
        "instrText" | "del" | "positionH" | "positionV" | "sizeRelH" | "sizeRelV"
    )
}
