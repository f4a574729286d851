//! The difference between two texts, as the sidebar draws it: lines in hunks, with the changed
//! words marked.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;
use similar::{Algorithm, ChangeTag, DiffOp, DiffTag, TextDiff};

use crate::contract::{ErrorCode, Result};

/// Past this the difference is coarser, and still right.
const TIME_LIMIT: Duration = Duration::from_secs(2);
const CONTEXT_LINES: usize = 3;
const MAX_CHANGED_LINES: usize = 100_000;
/// In a longer line, no words are marked.
const MAX_MARKED_LINE_BYTES: usize = 4096;

#[derive(Serialize, JsonSchema)]
pub(super) struct Difference {
    additions: usize,
    deletions: usize,
    hunks: Vec<Hunk>,
}

#[derive(Serialize, JsonSchema)]
struct Hunk {
    header: String,
    lines: Vec<Line>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Line {
    r#type: &'static str,
    old_number: Option<usize>,
    new_number: Option<usize>,
    content: String,
    /// For a line that differs only in white space that is ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    revised_content: Option<String>,
    segments: Vec<Segment>,
}

#[derive(Serialize, JsonSchema)]
struct Segment {
    text: String,
    changed: bool,
}

struct Texts<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    deadline: Instant,
}

impl Difference {
    /// This blocks.
    pub(super) fn between(old: &str, new: &str, ignore_whitespace: bool) -> Result<Self> {
        let texts = Texts {
            old: old.lines().collect(),
            new: new.lines().collect(),
            deadline: Instant::now() + TIME_LIMIT,
        };
        let operations = similar::capture_diff_slices_deadline(
            Algorithm::Myers,
            &as_compared(&texts.old, ignore_whitespace),
            &as_compared(&texts.new, ignore_whitespace),
            Some(texts.deadline),
        );
        let changes = || operations.iter().filter(|it| it.tag() != DiffTag::Equal);
        let additions = changes().map(|change| change.new_range().len()).sum();
        let deletions = changes().map(|change| change.old_range().len()).sum();
        if additions + deletions > MAX_CHANGED_LINES {
            return Err(ErrorCode::TooLarge.with(format!(
                "The files differ in over {MAX_CHANGED_LINES} lines, which is too many to show. \
                 Use diff in the shell."
            )));
        }
        let groups = similar::group_diff_ops(operations, CONTEXT_LINES);
        Ok(Self {
            additions,
            deletions,
            hunks: groups.iter().map(|group| texts.hunk(group)).collect(),
        })
    }
}

fn as_compared<'a>(lines: &[&'a str], ignore_whitespace: bool) -> Vec<Cow<'a, str>> {
    let compared = |line: &&'a str| {
        if ignore_whitespace {
            Cow::Owned(line.split_whitespace().collect())
        } else {
            Cow::Borrowed(*line)
        }
    };
    lines.iter().map(compared).collect()
}

impl Texts<'_> {
    fn hunk(&self, operations: &[DiffOp]) -> Hunk {
        let mut lines = Vec::new();
        for operation in operations {
            let (tag, old, new) = operation.as_tag_tuple();
            if tag == DiffTag::Equal {
                lines.extend(old.zip(new).map(|(old, new)| self.context(old, new)));
                continue;
            }
            // Within one change, the lines of the two sides are paired in order.
            let mut partners = self.new[new.clone()].iter();
            for index in old.clone() {
                lines.push(Line {
                    old_number: Some(index + 1),
                    ..self.changed("removed", self.old[index], partners.next().copied())
                });
            }
            let mut partners = self.old[old].iter();
            for index in new {
                lines.push(Line {
                    new_number: Some(index + 1),
                    ..self.changed("added", self.new[index], partners.next().copied())
                });
            }
        }
        Hunk {
            header: similar::udiff::UnifiedHunkHeader::new(operations).to_string(),
            lines,
        }
    }

    fn context(&self, old: usize, new: usize) -> Line {
        let content = self.old[old];
        let revised = self.new[new];
        Line {
            r#type: "context",
            old_number: Some(old + 1),
            new_number: Some(new + 1),
            content: content.to_owned(),
            revised_content: (revised != content).then(|| revised.to_owned()),
            segments: vec![Segment {
                text: content.to_owned(),
                changed: false,
            }],
        }
    }

    fn changed(&self, r#type: &'static str, content: &str, partner: Option<&str>) -> Line {
        let is_short = |line: &str| line.len() <= MAX_MARKED_LINE_BYTES;
        let segments = match partner {
            Some(partner) if is_short(partner) && is_short(content) => {
                self.words_not_in(partner, content)
            }
            _ => vec![Segment {
                text: content.to_owned(),
                changed: true,
            }],
        };
        Line {
            r#type,
            old_number: None,
            new_number: None,
            content: content.to_owned(),
            revised_content: None,
            segments,
        }
    }

    /// All of `line`, with the words marked that `partner` lacks.
    fn words_not_in(&self, partner: &str, line: &str) -> Vec<Segment> {
        let words = TextDiff::configure()
            .deadline(self.deadline)
            .diff_words(partner, line);
        let mut segments = Vec::<Segment>::new();
        for word in words.iter_all_changes() {
            let changed = match word.tag() {
                ChangeTag::Delete => continue,
                ChangeTag::Insert => true,
                ChangeTag::Equal => false,
            };
            match segments.last_mut() {
                Some(last) if last.changed == changed => last.text += word.value(),
                _ => segments.push(Segment {
                    text: word.value().to_owned(),
                    changed,
                }),
            }
        }
        segments
    }
}
