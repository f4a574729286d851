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
        let mut margins = Vec::new();
        for text in &self.margins {
            let text = on_one_line(text);
            // A number alone is that of the page on which the document was last shown.
            if text.is_empty() || text.parse::<u16>().is_ok() {
                continue;
            }
            if seen.insert(text.clone()) {
                margins.push(text);
            }
        }
        let comments = self.comments.iter().map(Comment::markdown);
        section("Headers and footers", margins.into_iter()) + &section("Comments", comments)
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
