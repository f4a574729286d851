//! A page's tables. htmd's own handler loses the rows of one with no `<th>`, and pads every cell.

use htmd::element_handler::{Context, Element, HandlerResult, Handlers};
use htmd::node::Node;

use super::descendants;
use crate::documents::output;

/// As in the HTML standard.
const MAX_COLUMN_SPAN: usize = 1000;

pub(super) fn convert(handlers: &dyn Handlers, table: &Element<'_>) -> Option<HandlerResult> {
    let rows = rows_of(table.node);
    let as_block = |node: Node<'_>| {
        let content = handlers.walk_children_content(&node, Context::BLOCK);
        format!("{}\n\n", content.trim_matches('\n'))
    };
    let mut markdown = String::from("\n\n");
    markdown.extend(children(table.node, &["caption"]).map(as_block));
    if is_for_layout(table.node, &rows) {
        markdown.extend(rows.into_iter().flatten().map(as_block));
    } else {
        markdown += &output::table(&grid(handlers, &rows));
        markdown.push('\n');
    }
    Some(markdown.into())
}

fn children<'a>(
    parent: &Node<'a>,
    tags: &'static [&str],
) -> impl Iterator<Item = Node<'a>> + use<'a> {
    std::iter::successors(parent.first_child(), Node::next_sibling)
        .filter(|child| child.tag_name().is_some_and(|tag| tags.contains(&tag)))
}

/// The cells of each row. The parser puts every row into a section.
fn rows_of<'a>(table: &Node<'a>) -> Vec<Vec<Node<'a>>> {
    let sections = children(table, &["thead"])
        .chain(children(table, &["tbody"]))
        .chain(children(table, &["tfoot"]));
    sections
        .flat_map(|section| children(&section, &["tr"]))
        .map(|row| children(&row, &["th", "td"]).collect())
        .collect()
}

/// Older pages and mails arrange all their text in tables, which a Markdown cell cannot hold.
fn is_for_layout(table: &Node<'_>, rows: &[Vec<Node<'_>>]) -> bool {
    let has = |tags: &[&str]| {
        descendants(table).any(|(node, _)| node.tag_name().is_some_and(|tag| tags.contains(&tag)))
    };
    let role = table.attr("role");
    if has(&["table"]) || role.is_some_and(|role| &*role == "presentation") {
        return true;
    }
    if has(&["th"]) {
        return false;
    }
    let is_one_column = rows.iter().all(|row| row.len() < 2);
    is_one_column || has(&["h1", "h2", "h3", "pre"])
}

/// A cell that spans others leaves them empty, so that the rest stay in their columns.
fn grid(handlers: &dyn Handlers, rows: &[Vec<Node<'_>>]) -> Vec<Vec<String>> {
    // For each column, the first row that no cell above covers.
    let mut free_from: Vec<usize> = Vec::new();
    let mut grid = Vec::new();
    for (row, cells) in rows.iter().enumerate() {
        let mut texts = Vec::new();
        let mut column = 0;
        for cell in cells {
            while free_from.get(column).is_some_and(|first| *first > row) {
                column += 1;
            }
            texts.resize(column, String::new());
            // `output::table` escapes the bars itself.
            let content = handlers.walk_children_content(cell, Context::BLOCK);
            texts.push(content.replace("\\|", "|"));

            let end = column + span(cell, "colspan").min(MAX_COLUMN_SPAN);
            free_from.resize(end.max(free_from.len()), 0);
            free_from[column..end].fill(row.saturating_add(span(cell, "rowspan")));
            column = end;
        }
        if texts.iter().any(|text| !text.trim().is_empty()) {
            grid.push(texts);
        }
    }
    grid
}

fn span(cell: &Node<'_>, attribute: &str) -> usize {
    let count = cell.attr(attribute).and_then(|it| it.trim().parse().ok());
    count.unwrap_or(1).max(1)
}
