//! Unified diffs, for the agent and for the person who approves.

use std::time::Duration;

use similar::TextDiff;

use crate::contract::text;

/// Past this the diff is coarser, and still right.
const TIME_LIMIT: Duration = Duration::from_millis(500);
const MAX_BYTES: usize = 256 * 1024;
const CUT_MARK: &str = "[the rest of the diff is not shown]\n";

/// `None` stands for a file that is not there.
pub(crate) fn unified_diff(path: &str, old: Option<&str>, new: Option<&str>) -> String {
    // A line break in a name must not pass for a line of the diff.
    let label = |side: &str, text: Option<&str>| match text {
        None => "/dev/null".to_owned(),
        Some(_) if path.contains(char::is_control) => text::quoted(&format!("{side}/{path}")),
        Some(_) => format!("{side}/{path}"),
    };
    let diff = TextDiff::configure()
        .timeout(TIME_LIMIT)
        .diff_lines(old.unwrap_or_default(), new.unwrap_or_default());
    let diff = diff
        .unified_diff()
        .header(&label("a", old), &label("b", new))
        .to_string();
    cut_diff(&diff, MAX_BYTES)
}

/// Fits a diff into `budget` bytes of JSON, and says so where it is cut.
pub(crate) fn cut_diff(diff: &str, budget: usize) -> String {
    match text::json_prefix(diff, budget) {
        whole if whole.len() == diff.len() => whole.to_owned(),
        start => format!("{}\n{CUT_MARK}", start.strip_suffix('\n').unwrap_or(start)),
    }
}
