//! Rewriting an `.odt` file. anydoc would set superscripts level, and run comments into the text.

use std::collections::HashSet;

use quick_xml::Reader;
use quick_xml::events::{BytesText, Event};

use super::asides::{Asides, Comment};
use crate::documents::job::Result;
use crate::documents::package;
use crate::documents::superscript::raised;
use crate::documents::xml::{self, attribute};

const CONTENT: &str = "content.xml";

pub(super) fn prepare(bytes: &[u8]) -> Result<(Vec<u8>, Asides)> {
    let mut package = package::open_odf(bytes)?;
    let styles = package::text_of(&mut package, "styles.xml").unwrap_or_default();
    let mut asides = Asides {
        margins: margins(&styles).unwrap_or_default(),
        comments: Vec::new(),
    };
    let content = package::text_of(&mut package, CONTENT)?;
    // anydoc is more lenient, so it gets what cannot be read here as it is.
    let content = rewritten(&content, &mut asides.comments).unwrap_or(content);
    let entries = [(CONTENT.to_owned(), content)].into();
    Ok((package::with_entries(&mut package, &entries)?, asides))
}

fn rewritten(source: &str, comments: &mut Vec<Comment>) -> Result<String> {
    let mut reader = xml::reader(source);
    let mut writer = quick_xml::Writer::new(Vec::new());
    let mut style = None;
    let mut raised_styles = HashSet::new();
    // For each open span, whether it is raised.
    let mut spans = Vec::new();
    loop {
        let mut event = reader.read_event()?;
        match &event {
            Event::Eof => return xml::written(writer),
            Event::Start(element) => {
                let value = |name| attribute(element, name);
                match element.local_name().as_ref() {
                    "style" => style = value("name"),
                    "text-properties" if value("text-position").is_some_and(is_above) => {
                        raised_styles.extend(style.take());
                    }
                    "span" => {
                        let style = value("style-name").unwrap_or_default();
                        spans.push(raised_styles.contains(&style));
                    }
                    "annotation" if element.name().as_ref().starts_with("office:") => {
                        comments.push(comment(&mut reader)?);
                        continue;
                    }
                    _ => {}
                }
            }
            Event::End(element) if element.local_name().as_ref() == "span" => {
                spans.pop();
            }
            Event::Text(text) if spans.last() == Some(&true) => {
                event = Event::Text(BytesText::from_escaped(raised(&text.xml10_content())));
            }
            _ => {}
        }
        writer.write_event(event)?;
    }
}

/// A position is such as `super 58%`, `33% 58%` or `-33% 58%`.
fn is_above(position: String) -> bool {
    position.starts_with("super") || position.starts_with(|it| matches!(it, '1'..='9'))
}

/// Reads to the end of the annotation.
fn comment(reader: &mut Reader<&[u8]>) -> Result<Comment> {
    let mut comment = Comment::default();
    loop {
        let element = match reader.read_event()? {
            Event::Start(element) => element,
            Event::End(_) | Event::Eof => return Ok(comment),
            _ => continue,
        };
        let text = xml::text_within(reader, |_| false)?;
        match element.local_name().as_ref() {
            "creator" => comment.author = text,
            "p" | "list" => comment.text += &format!("{text} "),
            _ => {}
        }
    }
}

fn margins(styles: &str) -> Result<Vec<String>> {
    let mut reader = xml::reader(styles);
    loop {
        match reader.read_event()? {
            Event::Start(element) if element.local_name().as_ref() == "master-styles" => {
                let text = xml::text_within(&mut reader, |name| name == "binary-data")?;
                return Ok(text.lines().map(str::to_owned).collect());
            }
            Event::Eof => return Ok(Vec::new()),
            _ => {}
        }
    }
}
