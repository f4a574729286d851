//! A page's Markdown, made from where its glyphs are drawn.

use pdf_inspector::types::ItemType;
use pdf_inspector::{MarkdownOptions, TextItem};

use super::lines::{Cell, Line};
use super::numbers;
use super::tables::Table;

/// pdf-inspector drops a bare number whatever its options say. No text has this character.
const NO_PAGE_NUMBER: char = '\u{fdd0}';

/// Text that stands beside a table comes before it.
pub(super) fn markdown_of(lines: &[Line], tables: &[Table<'_>]) -> String {
    let mut blocks = Vec::new();
    let mut next_line = 0;
    for table in tables {
        let cells = cells_of(&lines[next_line..table.lines.end]);
        blocks.push(prose_of(cells.filter(|cell| !table.holds(cell))));
        blocks.push(table.markdown());
        next_line = table.lines.end;
    }
    blocks.push(prose_of(cells_of(&lines[next_line..])));
    let blocks = blocks.iter().map(|block| block.trim());
    let blocks: Vec<_> = blocks.filter(|block| !block.is_empty()).collect();
    blocks.join("\n\n")
}

/// For a form, where a value means nothing apart from the label on its line.
pub(super) fn line_by_line(lines: &[Line]) -> String {
    let text_of = |line: &Line| {
        let cells: Vec<_> = line.cells.iter().map(|cell| &*cell.text).collect();
        cells.join(" | ")
    };
    lines.iter().map(text_of).collect::<Vec<_>>().join("\n")
}

fn cells_of(lines: &[Line]) -> impl Iterator<Item = &Cell> {
    lines.iter().flat_map(|line| &line.cells)
}

/// pdf-inspector still finds the columns, the headings and the paragraphs.
fn prose_of<'a>(cells: impl Iterator<Item = &'a Cell>) -> String {
    let options = MarkdownOptions {
        // Neither can be told from a part of one page.
        strip_headers_footers: false,
        remove_page_numbers: false,
        ..MarkdownOptions::default()
    };
    pdf_inspector::to_markdown_from_items(cells.map(item_of).collect(), options)
        .replace(NO_PAGE_NUMBER, "")
}

fn item_of(cell: &Cell) -> TextItem {
    let mut text = cell.text.clone();
    if numbers::is_number_in_margin(cell) {
        text.push(NO_PAGE_NUMBER);
    }
    TextItem {
        text,
        x: cell.left,
        y: cell.baseline,
        width: cell.right - cell.left,
        height: cell.font_size,
        font_size: cell.font_size,
        page: 1,
        advance_known: true,
        item_type: ItemType::Text,
        // Glyphs tell none of the rest.
        rotation: 0.0,
        font: String::new(),
        font_tag: String::new(),
        legacy_symbol_rewrite: false,
        is_bold: false,
        is_italic: false,
        font_weight: None,
        bold_source: None,
        fixed_pitch: None,
        fill_color: None,
        stroke_color: None,
        render_mode: None,
        is_underline: false,
        is_strikeout: false,
        layout_strikeout: false,
        mcid: None,
        baseline_shift: 0.0,
    }
}
