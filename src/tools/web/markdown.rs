//! HTML as Markdown.

use std::collections::HashMap;
use std::sync::LazyLock;

use htmd::HtmlToMarkdown;
use htmd::node::Node;
use regex::Regex;

/// Browsers stop at 512.
const MAX_DEPTH: usize = 600;
/// The converter recurses once for each level.
const STACK_BYTES: usize = 32 << 20;

/// `None` for a page that is nested too deeply. This blocks.
pub(super) fn of_html(html: &str) -> Option<String> {
    static INLINE_DATA: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\(data:[^)\s]+").expect("the pattern is valid"));
    let convert = || {
        let converter = HtmlToMarkdown::builder()
            .skip_tags(vec!["script", "style", "noscript", "template", "svg"])
            .scripting_enabled(false)
            .build();
        let tree = converter
            .html_to_tree(html)
            .ok()
            .filter(|tree| !is_too_deep(tree.root()))?;
        Some(
            INLINE_DATA
                .replace_all(&converter.convert(&tree).ok()?, "(")
                .into_owned(),
        )
    };
    if leaves_too_much_open(html) {
        return None;
    }
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, convert)
            .ok()?
            .join()
            .ok()?
    })
}

/// Parsing takes time in the square of the depth, so the plain cases are caught before it.
fn leaves_too_much_open(html: &str) -> bool {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("<(/?)([a-zA-Z][a-zA-Z0-9-]*)").expect("the pattern is valid"));
    const NEED_NO_END: &str = "a area base br circle col dd dt embed hr img input li link meta option p param path rect source td th tr track use wbr";
    let mut open = HashMap::<String, usize>::new();
    TAG.captures_iter(html).any(|tag| {
        let name = tag[2].to_ascii_lowercase();
        let is_counted = !NEED_NO_END.split(' ').any(|other| other == name);
        let count = open.entry(name).or_default();
        *count = if tag[1].is_empty() {
            *count + usize::from(is_counted)
        } else {
            count.saturating_sub(1)
        };
        *count > 10 * MAX_DEPTH || open.len() > 10 * MAX_DEPTH
    })
}

fn is_too_deep(root: Node<'_>) -> bool {
    let mut ahead = vec![(root, 0)];
    while let Some((node, depth)) = ahead.pop() {
        if depth > MAX_DEPTH {
            return true;
        }
        ahead.extend(node.next_sibling().map(|next| (next, depth)));
        ahead.extend(node.first_child().map(|child| (child, depth + 1)));
    }
    false
}
