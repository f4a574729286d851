//! Printing. Much of what is printed is an agent's text, so all of it is made harmless to a
//! terminal here.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::Result;
use crate::contract::text;

pub(super) fn line(text: &str) -> Result {
    Ok(writeln!(std::io::stdout(), "{}", text::visible(text))?)
}

/// On standard error, so that a script still gets just the result.
pub(super) fn warnings(warnings: &[String]) {
    for warning in warnings {
        eprintln!("  ! {}", text::visible_line(warning));
    }
}

pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header);
    table.add_rows(
        rows.into_iter()
            .map(|row| row.map(|cell| text::visible_line(&cell))),
    );
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    if table.is_empty() {
        if_empty.to_owned()
    } else {
        table.trim_fmt()
    }
}

/// The diff made harmless, and coloured if it goes to a terminal.
pub(super) fn coloured_diff(diff: &str, is_terminal: bool) -> String {
    let is_coloured = is_terminal && std::env::var_os("NO_COLOR").is_none();
    let paint = |line: &str| match line.chars().next() {
        Some('+') if is_coloured => format!("\x1b[32m{line}\x1b[0m\n"),
        Some('-') if is_coloured => format!("\x1b[31m{line}\x1b[0m\n"),
        Some('@') if is_coloured => format!("\x1b[36m{line}\x1b[0m\n"),
        _ => format!("{line}\n"),
    };
    text::visible(&without_uniform_crlf(diff))
        .lines()
        .map(paint)
        .collect()
}

/// In a file with CRLF line ends throughout, a mark on each line would tell nothing.
fn without_uniform_crlf(diff: &str) -> String {
    let hunks = diff.split_terminator('\n').skip(2);
    let mut contents = hunks.filter(|line| !line.starts_with(['@', '\\']));
    if contents.all(|line| line.ends_with('\r')) {
        diff.replace("\r\n", "\n")
    } else {
        diff.to_owned()
    }
}

static SPINNERS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Keeps spinners from drawing over a question.
pub(super) async fn without_spinners<T>(work: impl Future<Output = T>) -> T {
    drop(SPINNERS.clear());
    SPINNERS.set_draw_target(ProgressDrawTarget::hidden());
    let result = work.await;
    SPINNERS.set_draw_target(ProgressDrawTarget::stderr());
    result
}

/// The spinner draws only on a terminal, and clears itself when dropped.
pub(super) fn spinner(message: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")
        .expect("the template is valid");
    let spinner = SPINNERS
        .add(ProgressBar::new_spinner().with_style(style))
        .with_message(text::visible_line(message));
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

/// Reads a span such as `90s`, `30m`, `8h` or `7d`. A bare number is seconds.
pub(super) fn parse_secs(span: &str) -> Result<u32, String> {
    let split = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)]
        .into_iter()
        .find_map(|(unit, secs)| Some((span.strip_suffix(unit)?, secs)));
    let (count, unit) = split.unwrap_or((span, 1));
    count
        .parse::<u32>()
        .ok()
        .and_then(|count| count.checked_mul(unit))
        .ok_or_else(|| "write a span such as 30m, 8h or 7d".to_owned())
}
