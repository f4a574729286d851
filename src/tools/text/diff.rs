//! Unified diffs, for the agent and for the person who approves.

use std::time::Duration;

use similar::{DiffTag, TextDiff};

use crate::contract::text;

/// After this time the diff is coarser, and still right.
const TIME_LIMIT: Duration = Duration::from_millis(500);
const MAX_BYTES: usize = 256 * 1024;
pub(crate) const CUT_MARK: &str = "[the rest of the diff is not shown]\n";

pub(crate) struct FileDiff {
    pub text: String,
    /// Lines, also those beyond a cut.
    pub added: usize,
    pub removed: usize,
    pub is_cut: bool,
}

/// A path, and its text. `None` stands for a file that is not there.
type Side<'a> = (&'a str, Option<&'a str>);

fn label(letter: &str, (path, text): Side<'_>) -> String {
    let label = format!("{letter}/{path}");
    match text {
        None => "/dev/null".to_owned(),
        // A line break in a name must not pass for a line of the diff.
        Some(_) if path.contains(char::is_control) => text::quoted(&label),
        Some(_) => label,
    }
}

impl FileDiff {
    pub(crate) fn between(old: Side<'_>, new: Side<'_>) -> Self {
        let (_, old_text) = old;
        let (_, new_text) = new;
        let diff = TextDiff::configure()
            .timeout(TIME_LIMIT)
            .diff_lines(old_text.unwrap_or_default(), new_text.unwrap_or_default());
        let changes = || diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
        let whole = diff
            .unified_diff()
            .header(&label("a", old), &label("b", new))
            .to_string();
        let text = cut_diff(&whole, MAX_BYTES);
        Self {
            added: changes().map(|op| op.new_range().len()).sum(),
            removed: changes().map(|op| op.old_range().len()).sum(),
            is_cut: text != whole,
            text,
        }
    }
}

/// `None` stands for a file that is not there.
pub(crate) fn unified_diff(path: &str, old: Option<&str>, new: Option<&str>) -> String {
    FileDiff::between((path, old), (path, new)).text
}

/// Fits a diff into `budget` bytes of JSON, and says so where it is cut.
pub(crate) fn cut_diff(diff: &str, budget: usize) -> String {
    let start = text::json_prefix(diff, budget);
    if start.len() == diff.len() {
        return diff.to_owned();
    }
    let start = start.strip_suffix('\n').unwrap_or(start);
    format!("{start}\n{CUT_MARK}")
}
