//! The block between two `---` lines at the start of a `SKILL.md`.
//!
//! It looks like YAML, but people write `description: Use it for: PDFs`, which a YAML parser
//! refuses.

pub(super) struct FrontMatter<'a> {
    block: &'a str,
    /// The rest of the file.
    pub body: &'a str,
}

impl<'a> FrontMatter<'a> {
    pub(super) fn of(text: &'a str) -> Option<Self> {
        let (first, rest) = text.trim_start().split_once('\n')?;
        if first.trim_end() != "---" {
            return None;
        }
        let mut length = 0;
        for line in rest.split_inclusive('\n') {
            if line.trim_end() == "---" {
                return Some(Self {
                    block: &rest[..length],
                    body: rest[length + line.len()..].trim(),
                });
            }
            length += line.len();
        }
        None
    }

    /// The text of a key at the top level, on one line. `None` if it is missing or empty.
    pub(super) fn text(&self, key: &str) -> Option<String> {
        let mut lines = self.block.lines();
        let first =
            lines.find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix(':'))?;
        let continues = |line: &&str| line.is_empty() || line.starts_with([' ', '\t']);
        let is_block = matches!(first.trim(), "|" | "|-" | "|+" | ">" | ">-" | ">+");
        let start = if is_block { "" } else { first };
        let parts = std::iter::once(start).chain(lines.take_while(continues));
        let words: Vec<_> = parts.flat_map(str::split_whitespace).collect();
        let value = words.join(" ");
        let value = if is_block { value } else { unquoted(value) };
        (!value.is_empty()).then_some(value)
    }
}

fn unquoted(value: String) -> String {
    if let Some(rest) = value.strip_prefix('\'')
        && let Some(inner) = rest.strip_suffix('\'')
    {
        return inner.replace("''", "'");
    }
    // YAML's double quotes are JSON's.
    serde_json::from_str(&value).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_reads_the_same_however_it_is_written() {
        for block in [
            "description: Use it for: Bob's PDFs",
            "description :  Use it for: Bob's PDFs  ",
            "description: \"Use it for: Bob's PDFs\"",
            "description: 'Use it for: Bob''s PDFs'",
            "description: >-\n  Use it for:\n\n  Bob's PDFs\nlicense: MIT",
            "description:\r\n  Use it for:\r\n  Bob's PDFs\r",
            "metadata:\n  description: other\ndescriptions: no\n\
             description: Use it for: Bob's PDFs",
        ] {
            let text = format!("---\n{block}\n---\nBody\n---\nMore");
            let matter = FrontMatter::of(&text).unwrap();
            let description = matter.text("description");
            assert_eq!(
                description.as_deref(),
                Some("Use it for: Bob's PDFs"),
                "{block}"
            );
            assert_eq!(matter.body, "Body\n---\nMore");
        }
    }
}
