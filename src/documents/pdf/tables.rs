//! A page's tables of numbers, found by where their cells stand.

use std::collections::HashSet;
use std::ops::Range;

use super::lines::{Cell, Line, bare};
use crate::documents::output;

const MIN_COLUMNS: usize = 3;
const MIN_NUMBERS_IN_ROW: usize = 2;
const MIN_ROWS: usize = 3;
/// In font sizes, from one baseline to the next.
const MAX_ROW_DISTANCE: f32 = 3.5;
/// Subheadings, and labels that wrap.
const MAX_LINES_BETWEEN_ROWS: usize = 3;
const MAX_HEAD_LINES: usize = 3;
/// A cell of so many words at the edge of a line belongs to the page's other column.
const WORDS_OF_PROSE: usize = 8;

pub(super) struct Table<'a> {
    /// Indexes into the page's lines.
    pub lines: Range<usize>,
    /// From the left.
    columns: Vec<Column>,
    /// With its head and its subheadings.
    rows: Vec<Vec<&'a Cell>>,
}

#[derive(Clone, Copy)]
struct Column {
    left: f32,
    right: f32,
}

impl Column {
    /// The width that the column shares with the cell. It is negative where they are apart.
    fn overlap(self, cell: &Cell) -> f32 {
        self.right.min(cell.right) - self.left.max(cell.left)
    }
}

/// The tables of which the Markdown has fused some numbers, or has lost which row they are in.
pub(super) fn torn<'a>(tables: &'a [Table<'a>], markdown: &str) -> Vec<&'a Table<'a>> {
    if tables.is_empty() {
        return Vec::new();
    }
    let written: Vec<_> = markdown.lines().map(cells_of_markdown).collect();
    let words: HashSet<_> = markdown.split(['|', ' ', '\n']).map(bare).collect();
    let is_torn = |table: &&Table<'_>| table.is_fused(&words) || table.has_lost_rows(&written);
    tables.iter().filter(is_torn).collect()
}

fn is_number(cell: &Cell) -> bool {
    let figure = cell.text.split("<su").next().unwrap_or_default();
    let digits = figure.chars().filter(char::is_ascii_digit).count();
    digits > figure.chars().filter(|it| it.is_alphabetic()).count()
}

fn is_prose(cell: &Cell) -> bool {
    cell.text.split_whitespace().count() >= WORDS_OF_PROSE
}

fn is_row_of_numbers<'a>(cells: impl ExactSizeIterator<Item = &'a Cell>) -> bool {
    cells.len() >= MIN_COLUMNS && cells.filter(|cell| is_number(cell)).count() >= MIN_NUMBERS_IN_ROW
}

fn is_close(upper: &Line, lower: &Line) -> bool {
    upper.baseline - lower.baseline <= MAX_ROW_DISTANCE * lower.font_size.max(upper.font_size)
}

pub(super) fn find(lines: &[Line]) -> Vec<Table<'_>> {
    let rows: Vec<_> = (0..lines.len())
        .filter(|index| is_row_of_numbers(lines[*index].cells.iter()))
        .collect();
    let is_same_table = |upper: &usize, lower: &usize| {
        let between = &lines[*upper..=*lower];
        lower - upper - 1 <= MAX_LINES_BETWEEN_ROWS
            && between.windows(2).all(|pair| is_close(&pair[0], &pair[1]))
    };
    let mut tables = Vec::new();
    let mut first_free_line = 0;
    for rows in rows
        .chunk_by(is_same_table)
        .filter(|rows| rows.len() >= MIN_ROWS)
    {
        let columns = columns(rows.iter().map(|index| &lines[*index]));
        if columns.len() < MIN_COLUMNS {
            continue;
        }
        let inside = |line| cells_inside(line, &columns);
        let is_head = |index: &usize| {
            let cells = inside(&lines[*index]);
            is_close(&lines[*index], &lines[index + 1])
                && cells.len() > 1
                && !cells.iter().any(|cell| is_prose(cell))
        };
        let above = (first_free_line..rows[0]).rev().take(MAX_HEAD_LINES);
        let top = above.take_while(is_head).last().unwrap_or(rows[0]);
        first_free_line = rows[rows.len() - 1] + 1;
        let rows = lines[top..first_free_line].iter().map(inside);
        tables.push(Table {
            lines: top..first_free_line,
            rows: rows.filter(|cells| !cells.is_empty()).collect(),
            columns,
        });
    }
    tables
}

fn cells_inside<'a>(line: &'a Line, columns: &[Column]) -> Vec<&'a Cell> {
    let margin = 2.0 * line.font_size;
    let span = Column {
        left: columns[0].left - margin,
        right: columns[columns.len() - 1].right + margin,
    };
    let is_inside = |cell: &&Cell| span.overlap(cell) > (cell.right - cell.left) / 3.0;
    line.cells.iter().filter(is_inside).collect()
}

/// The fullest rows come first, so that a cell which spans two columns does not join them.
fn columns<'a>(rows: impl Iterator<Item = &'a Line>) -> Vec<Column> {
    let mut rows: Vec<_> = rows.map(|line| &line.cells[..]).collect();
    rows.sort_by_key(|cells| std::cmp::Reverse(cells.len()));
    let mut columns: Vec<Column> = Vec::new();
    let mut all_cells = Vec::new();
    for cell in rows.into_iter().flatten() {
        all_cells.push(cell);
        let mut touched = columns
            .iter_mut()
            .filter(|column| column.overlap(cell) > 0.0);
        match (touched.next(), touched.next()) {
            (None, _) => columns.push(Column {
                left: cell.left,
                right: cell.right,
            }),
            (Some(column), None) => {
                column.left = column.left.min(cell.left);
                column.right = column.right.max(cell.right);
            }
            (Some(_), Some(_)) => {}
        }
    }
    columns.sort_by(|a, b| a.left.total_cmp(&b.left));
    let holds_prose = |column: &Column| {
        let cells = all_cells.iter().filter(|cell| column.overlap(cell) > 0.0);
        let (prose, others): (Vec<&Cell>, _) = cells.partition(|cell| is_prose(cell));
        prose.len() > others.len()
    };
    columns.pop_if(|last| holds_prose(last));
    if columns.first().is_some_and(holds_prose) {
        columns.remove(0);
    }
    columns
}

/// The bare text of each cell. A line that is no table's row has a cell for each word.
fn cells_of_markdown(line: &str) -> Vec<String> {
    const MAX_WORDS_IN_ROW: usize = 30;
    if line.starts_with('|') {
        return line.split('|').map(bare).collect();
    }
    let words: Vec<_> = line.split_whitespace().map(bare).collect();
    // A paragraph that holds many rows has lost them.
    if words.len() > MAX_WORDS_IN_ROW {
        return Vec::new();
    }
    words
}

impl Table<'_> {
    pub(super) fn holds(&self, cell: &Cell) -> bool {
        self.rows
            .iter()
            .flatten()
            .any(|own| std::ptr::eq(*own, cell))
    }

    /// Whether the table stands in one column of a page that has several.
    pub(super) fn is_beside_prose(&self, lines: &[Line]) -> bool {
        let cells = lines[self.lines.clone()]
            .iter()
            .flat_map(|line| &line.cells);
        let prose = cells.filter(|cell| is_prose(cell) && !self.holds(cell));
        prose.count() >= MIN_ROWS
    }

    /// For each row of numbers, the texts of the cells that are numbers.
    fn numbers(&self) -> impl Iterator<Item = impl Iterator<Item = &str>> {
        let rows = self
            .rows
            .iter()
            .filter(|row| is_row_of_numbers(row.iter().copied()));
        rows.map(|row| {
            row.iter()
                .filter(|cell| is_number(cell))
                .map(|cell| &*cell.text)
        })
    }

    fn is_fused(&self, words: &HashSet<String>) -> bool {
        let is_lost = |word: &str| !word.is_empty() && !words.contains(word);
        let pieces = self.numbers().flatten().flat_map(str::split_whitespace);
        pieces.map(bare).any(|piece| is_lost(&piece))
    }

    /// Whether over a tenth of its rows lack a line in which each of their numbers is a cell.
    fn has_lost_rows(&self, written: &[Vec<String>]) -> bool {
        let is_whole = |numbers: &Vec<String>| {
            written.iter().any(|line| {
                let mut cells = line.iter();
                numbers
                    .iter()
                    .all(|number| cells.any(|cell| cell == number))
            })
        };
        let rows: Vec<Vec<_>> = self.numbers().map(|row| row.map(bare).collect()).collect();
        rows.iter().filter(|row| !is_whole(row)).count() * 10 > rows.len()
    }

    pub(super) fn markdown(&self) -> String {
        let rows: Vec<_> = self.rows.iter().map(|row| self.texts(row)).collect();
        output::table(&rows)
    }

    fn texts(&self, row: &[&Cell]) -> Vec<String> {
        let mut texts = vec![String::new(); self.columns.len()];
        for cell in row {
            // A cell that touches no column goes to the nearest.
            let fit = |index: &usize| self.columns[*index].overlap(cell);
            let best = (0..texts.len()).max_by(|a, b| fit(a).total_cmp(&fit(b)));
            let text = &mut texts[best.unwrap_or_default()];
            if !text.is_empty() {
                text.push(' ');
            }
            text.push_str(&cell.text);
        }
        texts
    }
}
