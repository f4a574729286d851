//! Replacing one piece of text, leaving every other byte alone. LF and CRLF count as the same line end.

use std::borrow::Cow;

use memchr::memmem;

use crate::contract::{ErrorCode, Result, ToolError, look_alikes, text};

/// A passage that scores less is too unlike the old text to suggest. An equal line scores 1.
const MIN_SCORE: f64 = 0.3;

/// A text with LF line ends, and the way back to the original.
struct LfText<'a> {
    text: Cow<'a, str>,
    /// Where the line ends are that had a CR.
    had_cr: Vec<usize>,
}

impl<'a> LfText<'a> {
    fn of(original: &'a str) -> Self {
        let had_cr: Vec<_> = memmem::find_iter(original.as_bytes(), "\r\n")
            .enumerate()
            .map(|(earlier, at)| at - earlier)
            .collect();
        let text = if had_cr.is_empty() {
            Cow::Borrowed(original)
        } else {
            Cow::Owned(original.replace("\r\n", "\n"))
        };
        Self { text, had_cr }
    }

    fn original_offset(&self, at: usize) -> usize {
        at + self.had_cr.partition_point(|line_end| *line_end < at)
    }

    fn line_number(&self, at: usize) -> usize {
        1 + memchr::memchr_iter(b'\n', &self.text.as_bytes()[..at]).count()
    }
}

pub(super) fn occurs(text: &str, old: &str) -> bool {
    let text = LfText::of(text).text;
    let old = LfText::of(old).text;
    memmem::find(text.as_bytes(), old.as_bytes()).is_some()
}

/// Fails for a text of `length` bytes that cannot fit into a file of `max_bytes`.
pub(super) fn check_length(length: usize, max_bytes: u64) -> Result<()> {
    // Text can take three times the bytes here that it takes in the file.
    if length as u64 > 3 * max_bytes {
        return Err(ErrorCode::TooLarge
            .with("The file would grow past workspace.max_file_size_mb. Replace less."));
    }
    Ok(())
}

/// Gives the new text and how many places were changed.
pub(super) fn replace(
    original: &str,
    old: &str,
    new: &str,
    all: bool,
    max_bytes: u64,
) -> Result<(String, usize)> {
    let file = LfText::of(original);
    let old = LfText::of(old).text;
    if old.is_empty() && original.is_empty() {
        return Ok((new.to_owned(), 1));
    }
    if old.is_empty() {
        return Err(ErrorCode::InvalidArguments.with(
            "old_text is empty. Give the text to replace; to insert, give a line beside the place \
             and repeat it in new_text.",
        ));
    }
    let new = LfText::of(new);
    let places = || memmem::find_iter(file.text.as_bytes(), old.as_bytes());
    let first = places().next().ok_or_else(|| not_found(&file.text, &old))?;
    // The second search starts inside the first match, since overlapping ones are just as ambiguous.
    if !all && let Some(gap) = memmem::find(&file.text.as_bytes()[first + 1..], old.as_bytes()) {
        return Err(ambiguous(&file, places().chain([first + 1 + gap])));
    }
    // What both texts start and end with is not touched, so it keeps its own line ends.
    let same_start = shared_bytes(old.chars().zip(new.text.chars()));
    let old_backwards = old[same_start..].chars().rev();
    let new_backwards = new.text[same_start..].chars().rev();
    let same_end = shared_bytes(old_backwards.zip(new_backwards));
    let inserted = &new.text[same_start..new.text.len() - same_end];
    let inserted_crlf = inserted.replace('\n', "\r\n");

    let last_line_end = file.text.rfind('\n');
    let mut result = String::with_capacity(original.len());
    let mut copied = 0;
    let mut count = 0;
    let mut line_end = None;
    for place in places() {
        let start = place + same_start;
        // New lines end as the line that they go into does, or as the last line that has an end.
        if last_line_end.is_none_or(|last| last < start) {
            line_end = last_line_end;
        } else if line_end.is_none_or(|end| end < start) {
            line_end = file.text[start..].find('\n').map(|gap| start + gap);
        }
        let is_crlf = match line_end {
            Some(end) => file.had_cr.binary_search(&end).is_ok(),
            None => !new.had_cr.is_empty(),
        };
        result.push_str(&original[copied..file.original_offset(start)]);
        result.push_str(if is_crlf { &inserted_crlf } else { inserted });
        copied = file.original_offset(place + old.len() - same_end);
        count += 1;
        check_length(result.len(), max_bytes)?;
    }
    result.push_str(&original[copied..]);
    Ok((result, count))
}

fn shared_bytes(pairs: impl Iterator<Item = (char, char)>) -> usize {
    pairs
        .take_while(|(a, b)| a == b)
        .map(|(a, _)| a.len_utf8())
        .sum()
}

fn ambiguous(file: &LfText<'_>, places: impl Iterator<Item = usize>) -> ToolError {
    const NAMED: usize = 10;
    let mut places: Vec<_> = places.take(NAMED + 2).collect();
    places.sort_unstable();
    places.dedup();
    let lines: Vec<_> = places
        .iter()
        .take(NAMED)
        .map(|at| file.line_number(*at).to_string())
        .collect();
    let and_more = if places.len() > NAMED {
        " and more"
    } else {
        ""
    };
    ErrorCode::Conflict.with(format!(
        "old_text is found more than once, at lines {}{and_more}. \
         Add the text around the one you mean, or set replace_all.",
        lines.join(", ")
    ))
}

fn not_found(file: &str, old: &str) -> ToolError {
    let advice = match nearest(file, old) {
        Some(Passage { line, text }) => {
            let passage = look_alikes::spelled_out_up_to(&text, 1500);
            format!(
                "The nearest text, at line {line}, is {passage}. \
                 Copy it exactly, white space included."
            )
        }
        None => "Nothing like it is there. Read the file, and copy the text exactly.".to_owned(),
    };
    ErrorCode::Conflict.with(format!("old_text is not in the file. {advice}"))
}

struct Passage {
    /// The number of its first line.
    line: usize,
    text: String,
}

/// The run of lines that has most in common with `old`.
fn nearest(file: &str, old: &str) -> Option<Passage> {
    let wanted: Vec<_> = old.lines().map(str::trim).take(40).collect();
    let (anchor_index, anchor) = wanted
        .iter()
        .enumerate()
        .max_by_key(|(_, line)| line.len())?;
    let anchor = text::prefix(anchor, 200);
    let lines: Vec<_> = file.lines().collect();
    let score = |start: usize| {
        let equal = wanted
            .iter()
            .zip(&lines[start..])
            .filter(|(wanted, line)| !wanted.is_empty() && **wanted == line.trim());
        let line = lines
            .get(start + anchor_index)
            .map_or("", |line| text::prefix(line.trim(), 200));
        // Lines of a very different length are not worth the costly comparison.
        let is_comparable = line.len() * 2 > anchor.len();
        let similarity = if is_comparable {
            strsim::sorensen_dice(anchor, line)
        } else {
            0.0
        };
        equal.count() as f64 + similarity
    };
    let (start, best) = (0..lines.len())
        .rev()
        .map(|start| (start, score(start)))
        .max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    if best < MIN_SCORE {
        return None;
    }
    let end = lines.len().min(start + wanted.len());
    Some(Passage {
        line: start + 1,
        text: lines[start..end].join("\n"),
    })
}
