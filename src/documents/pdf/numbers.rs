//! The short numbers near a page's top and bottom, or alone on a line. pdf-inspector takes each for
//! the page's number and drops it, although it may be an invoice's total.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::lines::{Cell, Line, bare};

/// The baselines, in points, between which pdf-inspector keeps a number.
const BODY: RangeInclusive<f32> = 100.0..=720.0;
const MAX_DIGITS: usize = 4;

fn is_short_number(cell: &Cell) -> bool {
    let number = number_of(cell);
    (1..=MAX_DIGITS).contains(&number.len()) && number.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn is_number_in_margin(cell: &Cell) -> bool {
    !BODY.contains(&cell.baseline) && is_short_number(cell)
}

fn at_risk_in(lines: &[Line], index: usize) -> impl Iterator<Item = &str> {
    let line = &lines[index];
    let is_alone = line.cells.len() == 1;
    // Subscripts hang below their line, and pdf-inspector keeps them as other characters.
    let above = lines[..index].last();
    let are_subscripts =
        above.is_some_and(|above| above.baseline - line.baseline < 0.7 * above.font_size);
    let cells: &[Cell] = if are_subscripts { &[] } else { &line.cells };
    let is_at_risk =
        move |cell: &&Cell| is_number_in_margin(cell) || (is_alone && is_short_number(cell));
    cells.iter().filter(is_at_risk).map(number_of)
}

/// A currency sign may be drawn apart from its amount.
fn number_of(cell: &Cell) -> &str {
    cell.text.trim_start_matches(['$', '£', '¥'])
}

/// The indexes of the lines that have lost a number.
pub(super) fn lines_with_loss(lines: &[Line], markdown: &str) -> Vec<usize> {
    let at_risk = (0..lines.len()).flat_map(|index| at_risk_in(lines, index));
    let mut lacking: HashMap<&str, isize> = at_risk.map(|number| (number, 0)).collect();
    if lacking.is_empty() {
        return Vec::new();
    }
    let mut count = |text: &str, step: isize| {
        for number in text.split(|it: char| !it.is_ascii_digit()) {
            if let Some(count) = lacking.get_mut(number) {
                *count += step;
            }
        }
    };
    for cell in lines.iter().flat_map(|line| &line.cells) {
        count(&cell.text, 1);
    }
    count(markdown, -1);

    // Where a number stands more than once, the outermost is the likeliest to be the lost one.
    let mut from_outside: Vec<_> = (0..lines.len()).collect();
    from_outside.sort_by_key(|index| depth(lines, *index));
    let mut with_loss = Vec::new();
    for index in from_outside {
        let mut has_loss = false;
        for number in at_risk_in(lines, index) {
            let count = lacking.entry(number).or_default();
            has_loss |= *count > 0;
            *count -= 1;
        }
        if has_loss {
            with_loss.push(index);
        }
    }
    with_loss.sort_unstable();
    with_loss
}

/// How many lines lie between this one and the nearer end of the page.
fn depth(lines: &[Line], index: usize) -> usize {
    index.min(lines.len() - 1 - index)
}

/// Whether the lines that have lost a number can be no more than a header and a footer.
pub(super) fn are_outermost(lines: &[Line], indexes: &[usize]) -> bool {
    match indexes {
        // A header or a footer may have two lines.
        [only] if !BODY.contains(&lines[*only].baseline) => depth(lines, *only) <= 1,
        _ => indexes.iter().all(|index| depth(lines, *index) == 0),
    }
}

/// Puts these lines back whole, before the Markdown or after it.
pub(super) fn with_lines(markdown: &str, lines: &[Line], indexes: &[usize]) -> String {
    let mut above = Vec::new();
    let mut below = Vec::new();
    let mut body = markdown.trim();
    for &index in indexes {
        let line = &lines[index];
        let text_without = |is_left_out: fn(&Cell) -> bool| {
            let cells = line.cells.iter().filter(|cell| !is_left_out(cell));
            cells.map(|cell| &*cell.text).collect::<Vec<_>>().join(" ")
        };
        // What was left of the line would otherwise stand twice.
        let remainder = bare(&text_without(is_short_number));
        let is_remainder = |text: &str| !remainder.is_empty() && bare(text) == remainder;
        if index < lines.len() / 2 {
            let (first, rest) = body.split_once('\n').unwrap_or((body, ""));
            if is_remainder(first) {
                body = rest.trim_start();
            }
            above.push(text_without(|_| false));
        } else {
            let (rest, last) = body.rsplit_once('\n').unwrap_or(("", body));
            if is_remainder(last) {
                body = rest.trim_end();
            }
            below.push(text_without(|_| false));
        }
    }
    let blocks = above.iter().map(String::as_str).chain([body]);
    let blocks = blocks.chain(below.iter().map(String::as_str));
    let blocks: Vec<_> = blocks.filter(|block| !block.is_empty()).collect();
    blocks.join("\n\n")
}
