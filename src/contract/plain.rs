//! A tool's output as plain text, which costs a model far fewer tokens than JSON.

use std::fmt;

use serde_json::Value;

use super::json::{items_of, text_of, unquoted};
use super::output::MEDIA;
use super::{CallId, text};

/// Puts a tool's output into words. The output may have been cut, so any field may be missing.
pub(crate) type TextForm = fn(&Value) -> PlainText;

/// The text itself, and what is to be said about it. The remarks follow on one line, in brackets.
#[derive(Debug, Default)]
pub(crate) struct PlainText {
    body: String,
    remarks: Vec<String>,
}

/// A path or a name, which must not pass for more lines.
pub(crate) fn name_of(field: &Value) -> String {
    text::visible_line(text_of(field))
}

impl PlainText {
    pub(crate) fn new(body: impl Into<String>) -> Self {
        Self {
            body: body.into(),
            remarks: Vec::new(),
        }
    }

    /// The form of a tool that has none of its own: text as it is, and else a line for each field.
    pub(crate) fn of_fields(output: &Value) -> Self {
        let Value::Object(fields) = output else {
            return Self::new(unquoted(output));
        };
        let mut plain = Self::default();
        for (name, value) in fields {
            match value {
                Value::Null => {}
                Value::Array(_) if name == MEDIA => plain.add_media(value),
                Value::Array(items) if items.is_empty() => plain.add_line(format!("{name}: none")),
                Value::Array(items) => {
                    plain.add_line(format!("{name}:"));
                    for item in items {
                        plain.add_line(format!("- {}", on_one_line(item)));
                    }
                }
                Value::Object(_) => plain.add_line(format!("{name}: {}", on_one_line(value))),
                _ => plain.add_line(format!("{name}: {}", unquoted(value))),
            }
        }
        plain
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.body.is_empty() && self.remarks.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.body.len()
    }

    /// The text starts on a line of its own.
    pub(crate) fn add_line(&mut self, line: impl AsRef<str>) {
        let line = line.as_ref();
        if line.is_empty() {
            return;
        }
        if !self.body.is_empty() && !self.body.ends_with('\n') {
            self.body.push('\n');
        }
        self.body += line;
    }

    /// The Markdown that shows each file to the user.
    fn add_media(&mut self, media: &Value) {
        for entry in items_of(media) {
            let path = name_of(&entry["path"]);
            self.add_line(format!("{path}: {}", text_of(&entry["markdown"])));
        }
    }

    pub(crate) fn remark(&mut self, remark: impl Into<String>) {
        let remark = remark.into();
        if !remark.is_empty() {
            self.remarks.push(remark);
        }
    }

    /// Names a field with its value, if the output has it.
    pub(crate) fn remark_on(&mut self, output: &Value, name: &str) {
        if !output[name].is_null() {
            self.remark(format!("{name} {}", unquoted(&output[name])));
        }
    }

    /// Counts a document's pages, and lists its sheets unless the text shows all of them.
    pub(crate) fn remark_on_parts(&mut self, output: &Value) {
        self.remark_on(output, "pages");
        let sheets = items_of(&output["sheets"]);
        let is_shown = |sheet| self.body.contains(text_of(sheet));
        if output["truncated"] == true || !sheets.iter().all(|sheet| is_shown(&sheet["name"])) {
            for sheet in sheets {
                self.remark(format!(
                    "sheet {} has {} rows",
                    sheet["name"], sheet["rows"]
                ));
            }
        }
    }

    /// Says that the output was cut, and how to get the rest.
    pub(crate) fn remark_on_rest(&mut self, output: &Value) {
        match output["next_cursor"].as_str() {
            Some(cursor) => self.remark(format!("more with cursor {cursor}")),
            None if output["truncated"] == true => self.remark("cut short"),
            None => {}
        }
    }

    /// Gives the id that `undo_change` takes, if the output has one.
    pub(crate) fn remark_on_undo(&mut self, output: &Value) {
        if let Some(id) = output["call_id"].as_str() {
            self.remark(format!("call_id {}", CallId::short_form_of(id)));
        }
    }
}

impl fmt::Display for PlainText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Some providers refuse a message with no text.
        if self.is_empty() {
            return f.write_str("[empty]");
        }
        f.write_str(&self.body)?;
        if self.remarks.is_empty() {
            return Ok(());
        }
        if !self.body.is_empty() && !self.body.ends_with('\n') {
            f.write_str("\n")?;
        }
        write!(f, "[{}]", self.remarks.join("; "))
    }
}

/// An object's fields as `name: value`. Text that could pass for more fields or lines keeps its
/// quotes.
fn on_one_line(value: &Value) -> String {
    let word = |value: &Value| match value.as_str() {
        Some(text) if !text.is_empty() && !text.contains([',', '"', '\n', '\r']) => text.to_owned(),
        _ => value.to_string(),
    };
    let Value::Object(fields) = value else {
        return word(value);
    };
    let fields = fields.iter().filter(|(_, value)| !value.is_null());
    let fields = fields.map(|(name, value)| format!("{name}: {}", word(value)));
    fields.collect::<Vec<_>>().join(", ")
}
