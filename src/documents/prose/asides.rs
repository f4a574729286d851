//! The headers, footers and comments of a document, which follow its text.

use std::collections::HashSet;

use crate::documents::output::on_one_line;

#[derive(Default)]
pub(super) struct Asides {
    /// Each paragraph of the headers and footers.
    pub margins: Vec<String>,
    pub comments: Vec<Comment>,
}

#[derive(Default)]
pub(super) struct Comment {
    pub author: String,
    /// The start of the text that it is about.
    pub subject: String,
    pub text: String,
}

impl Asides {
    pub(super) fn markdown(&self) -> String {
        let mut seen = HashSet::new();
        // A number alone is that of the page on which the document was last shown.
        let is_new = |text: &String| text.parse::<u16>().is_err() && seen.insert(text.clone());
        let margins = self.margins.iter().map(|text| on_one_line(text));
        let margins = margins.filter(|text| !text.is_empty()).filter(is_new);
        let comments = self.comments.iter().map(Comment::markdown);
        section("Headers and footers", margins) + &section("Comments", comments)
    }
}

impl Comment {
    fn markdown(&self) -> String {
        let mut item = format!("- {}", self.author);
        if !self.subject.trim().is_empty() {
            item += &format!(", on \"{}\"", self.subject.trim());
        }
        on_one_line(&format!("{item}: {}", self.text))
    }
}

fn section(title: &str, blocks: impl Iterator<Item = String>) -> String {
    let blocks: String = blocks.map(|block| format!("\n{block}\n")).collect();
    if blocks.is_empty() {
        return blocks;
    }
    format!("\n<!-- {title} -->\n{blocks}")
}
