//! A page's text as it stands: lines from the top, and in each the cells that gaps set apart.

use std::collections::HashSet;

use unicode_normalization::UnicodeNormalization;

use super::glyphs::{GAP_BETWEEN_CELLS, GAP_BETWEEN_WORDS, Run};

/// In font sizes. Text whose baselines differ by less is on one line.
const SAME_LINE: f32 = 0.5;

pub(super) struct Line {
    /// From the bottom of the page.
    pub baseline: f32,
    pub font_size: f32,
    pub cells: Vec<Cell>,
}

pub(super) struct Cell {
    pub text: String,
    pub left: f32,
    pub right: f32,
    pub baseline: f32,
    pub font_size: f32,
}

impl Line {
    pub(super) fn all(runs: &[Run]) -> Vec<Self> {
        let mut from_top: Vec<_> = runs.iter().collect();
        from_top.sort_by(|a, b| b.baseline.total_cmp(&a.baseline));
        let mut lines = Vec::new();
        let mut rest = &mut from_top[..];
        while let Some(&first) = rest.first() {
            // The first may be a small figure that is raised above its line.
            let is_on_line =
                |run: &&&Run| first.baseline - run.baseline < SAME_LINE * run.font_size;
            let count = rest.iter().take_while(is_on_line).count();
            let (on_line, below) = rest.split_at_mut(count.max(1));
            lines.push(Self::of(on_line));
            rest = below;
        }
        lines
    }

    fn of(runs: &mut [&Run]) -> Self {
        runs.sort_by(|a, b| a.left.total_cmp(&b.left));
        // Text with a shadow is drawn twice.
        let is_repeated = |pair: &[&Run]| {
            pair[0].text == pair[1].text && pair[1].left - pair[0].left < 0.2 * pair[0].font_size
        };
        let later = runs.windows(2).filter(|pair| !is_repeated(pair));
        let mut cells = vec![Cell::of(runs[0])];
        for run in later.map(|pair| pair[1]) {
            let is_appended = cells.last_mut().is_some_and(|cell| cell.try_append(run));
            if !is_appended {
                cells.push(Cell::of(run));
            }
        }
        let longest = cells.iter().max_by_key(|cell| cell.text.len());
        let longest = longest.unwrap_or(&cells[0]);
        Self {
            baseline: longest.baseline,
            font_size: longest.font_size,
            cells,
        }
    }
}

impl Cell {
    fn of(run: &Run) -> Self {
        Self {
            text: run.text.clone(),
            left: run.left,
            right: run.right,
            baseline: run.baseline,
            font_size: run.font_size,
        }
    }

    /// Says whether the run goes on where this cell ends, and adds it if so.
    fn try_append(&mut self, run: &Run) -> bool {
        let gap = (run.left - self.right) / self.font_size;
        let is_digit = |it: char| it.is_ascii_digit();
        let is_smaller = run.font_size < 0.85 * self.font_size;
        // Accounts set a currency sign apart from its amount.
        if matches!(&*self.text, "$" | "£" | "¥") {
            self.left = run.left;
            self.text += &run.text;
        } else if gap >= GAP_BETWEEN_CELLS {
            return false;
        } else if is_smaller && run.baseline > self.baseline + 0.15 * self.font_size {
            self.text += &format!("<sup>{}</sup>", run.text);
        } else if self.text.ends_with(is_digit) && run.text.starts_with(is_digit) {
            return false;
        } else {
            if gap.abs() > GAP_BETWEEN_WORDS {
                self.text.push(' ');
            }
            self.text += &run.text;
        }
        self.right = self.right.max(run.right);
        true
    }
}

/// Only the letters and digits, which marks, accents, hyphens and line breaks leave as they are.
pub(super) fn bare(text: &str) -> String {
    const TAGS: [&str; 7] = ["sup>", "sub>", "u>", "s>", "b>", "i>", "br>"];
    let mut bare = String::new();
    for (index, piece) in text.split('<').enumerate() {
        let without_tag = |tag| piece.trim_start_matches('/').strip_prefix(tag);
        let piece = if index == 0 {
            piece
        } else {
            TAGS.into_iter().find_map(without_tag).unwrap_or(piece)
        };
        if piece.is_ascii() {
            bare.extend(piece.chars().filter(char::is_ascii_alphanumeric));
        } else {
            // TeX draws an accent as a letter of its own.
            let is_accent = |it: &char| matches!(it, '\u{2b0}'..='\u{36f}');
            let is_kept = |it: &char| it.is_alphanumeric() && !is_accent(it);
            bare.extend(piece.nfkd().filter(is_kept));
        }
    }
    bare
}

/// The text of the page that the Markdown lacks, to put after it.
pub(super) fn missing_from(markdown: &str, lines: &[Line]) -> String {
    let words: HashSet<_> = markdown.split_whitespace().collect();
    let present = bare(markdown);
    let is_missing = |cell: &&Cell| {
        let untagged = cell
            .text
            .split(['<', '>', ' '])
            .filter(|word| !words.contains(word));
        let mut unmatched = untagged.map(bare).filter(|word| word.chars().count() > 3);
        unmatched.any(|word| !present.contains(&word))
    };
    let mut missing = String::new();
    for line in lines {
        let cells = line.cells.iter().filter(is_missing);
        let texts: Vec<_> = cells.map(|cell| &*cell.text).collect();
        if !texts.is_empty() {
            missing += "\n\n";
            missing += &texts.join(" ");
        }
    }
    missing
}

/// Some fonts leave only a gap between words, which pdf-inspector can miss.
pub(super) fn have_lost_spaces(lines: &[Line], markdown: &str) -> bool {
    const LONG_WORD: usize = 20;
    let in_long_words = |text: &str| -> usize {
        let lengths = text
            .split(|it: char| !it.is_ascii_alphabetic())
            .map(str::len);
        lengths.filter(|length| *length > LONG_WORD).sum()
    };
    let cells = lines.iter().flat_map(|line| &line.cells);
    let drawn: usize = cells.map(|cell| in_long_words(&cell.text)).sum();
    in_long_words(markdown) > 2 * drawn + markdown.len() / 10
}

/// Whether many lines run through two columns of sentences, and so cannot be read straight across.
pub(super) fn have_prose_in_columns(lines: &[Line]) -> bool {
    const WORDS_OF_PROSE: usize = 6;
    let is_prose = |cell: &&Cell| cell.text.split(' ').count() >= WORDS_OF_PROSE;
    let is_split = |line: &&Line| line.cells.iter().filter(is_prose).count() > 1;
    lines.iter().filter(is_split).count() > lines.len() / 4
}
