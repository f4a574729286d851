//! What people add to a finished PDF: the values of its form, typed text, and comments.

use hayro::hayro_interpret::util::{RectExt, TransformExt};
use hayro::hayro_syntax::object::{self, Array, Dict, Name, Object};
use hayro::hayro_syntax::page::Page;
use hayro::kurbo::Rect;

use crate::documents::output::on_one_line;

/// The flags Hidden and NoView.
const NOT_SHOWN: u32 = 0b10_0010;
const PUSH_BUTTON: u32 = 1 << 16;
/// A field's parents could form a circle.
const MAX_PARENTS: usize = 16;
const EMPTY_BOX: &str = "☐";

/// Text that belongs at a place on the page.
pub(super) struct Entry {
    pub text: String,
    pub area: Rect,
}

#[derive(Default)]
pub(super) struct Annotations {
    pub entries: Vec<Entry>,
    pub comments: Vec<String>,
}

impl Annotations {
    pub(super) fn on(page: &Page<'_>) -> Self {
        let mut found = Self::default();
        let Some(annotations) = page.raw().get::<Array<'_>>("Annots") else {
            return found;
        };
        let to_page = page.initial_transform(false).to_kurbo();
        for annotation in annotations.filter_iter::<Dict<'_>>() {
            let flags = annotation.get::<u32>("F").unwrap_or_default();
            if flags & NOT_SHOWN != 0 {
                continue;
            }
            let Some(kind) = annotation.get::<Name<'_>>("Subtype") else {
                continue;
            };
            let contents = annotation.get("Contents").and_then(text_of);
            let text = match kind.as_str() {
                "Link" | "Popup" => None,
                "Widget" => value_of_field(&annotation),
                "FreeText" => contents,
                _ => {
                    found.comments.extend(contents);
                    None
                }
            };
            if let Some(text) = text
                && let Some(area) = annotation.get::<object::Rect>("Rect")
            {
                let area = to_page.transform_rect_bbox(area.to_kurbo());
                found.entries.push(Entry { text, area });
            }
        }
        found
    }

    pub(super) fn is_filled_in(&self) -> bool {
        self.entries.iter().any(|entry| entry.text != EMPTY_BOX)
    }
}

fn value_of_field(widget: &Dict<'_>) -> Option<String> {
    if inherited::<Name<'_>>(widget, "FT")?.as_str() == "Btn" {
        return state_of_button(widget);
    }
    if let Some(text) = inherited(widget, "V").and_then(text_of) {
        return Some(text);
    }
    let chosen = inherited::<Array<'_>>(widget, "V")?;
    let chosen: Vec<_> = chosen.filter_iter().filter_map(text_of).collect();
    if chosen.is_empty() {
        return None;
    }
    Some(chosen.join(", "))
}

/// `None` for a push button, which has no state.
fn state_of_button(widget: &Dict<'_>) -> Option<String> {
    if inherited::<u32>(widget, "Ff").unwrap_or_default() & PUSH_BUTTON != 0 {
        return None;
    }
    let state = widget.get::<Name<'_>>("AS").or_else(|| widget.get("V"));
    let is_ticked = state.is_some_and(|state| !matches!(state.as_str(), "Off" | ""));
    let sign = if is_ticked { "☑" } else { EMPTY_BOX };
    Some(sign.to_owned())
}

fn inherited<'a, T: TryFrom<Object<'a>>>(field: &Dict<'a>, key: &str) -> Option<T> {
    std::iter::successors(Some(field.clone()), |field| field.get("Parent"))
        .take(MAX_PARENTS)
        .find_map(|field| field.get::<Object<'a>>(key)?.try_into().ok())
}

/// The text on one line. `None` if it is blank.
fn text_of(string: object::String<'_>) -> Option<String> {
    // The decoder drops the line breaks of PDFDocEncoding, which would join the words around them.
    let mut bytes = string.to_vec();
    if !bytes.starts_with(b"\xfe\xff") {
        for byte in bytes.iter_mut().filter(|byte| byte.is_ascii_whitespace()) {
            *byte = b' ';
        }
    }
    let text = lopdf::decode_text_string(&lopdf::Object::string_literal(bytes)).ok()?;
    Some(on_one_line(&text)).filter(|text| !text.is_empty())
}
