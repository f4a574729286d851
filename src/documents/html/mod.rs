//! Web pages.

mod table;

use std::borrow::Cow;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use htmd::element_handler::{Element, HandlerResult, Handlers};
use htmd::node::{Node, Tree};
use regex::Regex;

use super::job::Result;
use super::output::Output;
use super::superscript::raised;
use super::{Failure, PageFacts};

/// The converter recurses once for each level. Browsers stop at 512.
const MAX_DEPTH: usize = 600;
/// A page with fewer letters has at most a title and a "Loading…".
const FEW_LETTERS: usize = 100;
const MAX_FRAMES: usize = 5;

pub(super) fn convert(
    bytes: &[u8],
    charset: Option<&str>,
    raw: bool,
    output: &mut Output<'_>,
) -> Result<PageFacts> {
    let converter = HtmlToMarkdown::builder()
        .skip_tags(vec!["script", "style", "noscript", "template", "svg"])
        .add_handler(vec!["table"], table::convert)
        .add_handler(vec!["sup"], superscript)
        .add_handler(vec!["del", "s", "strike"], struck_through)
        .scripting_enabled(false)
        .build();
    let served = charset.and_then(|label| Encoding::for_label(label.as_bytes()));
    let (mut html, mut encoding, mut is_malformed) = served.unwrap_or(UTF_8).decode(bytes);
    let mut tree = converter.html_to_tree(&html)?;
    // As in a browser, a page that names another charset is read again.
    if served.is_none()
        && let Some(declared) = declared_encoding(&tree, &html).filter(|it| *it != encoding)
    {
        (html, encoding, is_malformed) = declared.decode(bytes);
        tree = converter.html_to_tree(&html)?;
    }
    let mut facts = PageFacts {
        malformed_in: is_malformed.then(|| encoding.name().to_owned()),
        ..PageFacts::default()
    };
    if raw {
        output.write(&*html)?;
        return Ok(facts);
    }
    if descendants(&tree.root()).any(|(_, depth)| depth > MAX_DEPTH) {
        let cause = "its elements are nested too deeply";
        return Err(Failure::TooComplex(cause.to_owned()));
    }
    let markdown = converter.convert(&tree)?;
    let markdown = without_inline_data(&markdown);
    output.write(&*markdown)?;

    facts.refresh = elements(&tree, "meta").find_map(|meta| http_equivalent(meta, "refresh"));
    let letters = markdown.chars().filter(|it| it.is_alphanumeric());
    if letters.take(FEW_LETTERS).count() < FEW_LETTERS {
        facts.needs_script = elements(&tree, "script").next().is_some();
        let frames = elements(&tree, "frame").chain(elements(&tree, "iframe"));
        let sources = frames.filter_map(|frame| Some(frame.attr("src")?.to_string()));
        facts.frames = sources.take(MAX_FRAMES).collect();
    }
    Ok(facts)
}

/// A superscript that holds more than a number is mostly a link to a footnote.
fn superscript(handlers: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let text = raised(content.trim_start_matches('\\'));
    let is_number = !text.contains(|it: char| it.is_ascii_graphic());
    let markdown = if is_number { text } else { content };
    Some(markdown.into())
}

fn struck_through(handlers: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let words = content.trim();
    if words.is_empty() {
        return Some(content.into());
    }
    Some(content.replacen(words, &format!("~~{words}~~"), 1).into())
}

/// A picture inside a link's address would flood the reader.
pub(super) fn without_inline_data(markdown: &str) -> Cow<'_, str> {
    static INLINE_DATA: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\(data:[^)\s,]*,[^)\s]+").expect("the pattern is valid"));
    INLINE_DATA.replace_all(markdown, "(")
}

/// In the order of the page, each with its depth below `top`.
fn descendants<'a>(top: &Node<'a>) -> impl Iterator<Item = (Node<'a>, usize)> + use<'a> {
    let mut ahead = Vec::from_iter(top.first_child().map(|child| (child, 1)));
    std::iter::from_fn(move || {
        let (node, depth) = ahead.pop()?;
        ahead.extend(node.next_sibling().map(|next| (next, depth)));
        ahead.extend(node.first_child().map(|child| (child, depth + 1)));
        Some((node, depth))
    })
}

fn elements<'a>(tree: &'a Tree, tag: &'a str) -> impl Iterator<Item = Node<'a>> {
    let nodes = descendants(&tree.root()).map(|(node, _)| node);
    nodes.filter(move |node| node.tag_name() == Some(tag))
}

/// The value of the header that this `<meta>` stands for, if it is that one.
fn http_equivalent(meta: Node<'_>, header: &str) -> Option<String> {
    if !meta.attr("http-equiv")?.trim().eq_ignore_ascii_case(header) {
        return None;
    }
    Some(meta.attr("content")?.to_string())
}

fn declared_encoding(tree: &Tree, html: &str) -> Option<&'static Encoding> {
    let in_meta = elements(tree, "meta").find_map(|meta| match meta.attr("charset") {
        Some(label) => Encoding::for_label(label.as_bytes()),
        None => encoding_after("charset", &http_equivalent(meta, "content-type")?),
    });
    let in_prologue = || encoding_after("encoding", html.strip_prefix("<?xml")?.split('>').next()?);
    // A page that could be read this far is not UTF-16, whatever it says.
    in_meta.or_else(in_prologue).map(Encoding::output_encoding)
}

fn encoding_after(key: &str, text: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let (_, rest) = text.split_once(key)?;
    let mut words = rest.split(['=', ' ', '"', '\'', ';', '?']);
    Encoding::for_label(words.find(|word| !word.is_empty())?.as_bytes())
}
