//! Putting a page's styles, scripts and pictures into the page itself.
//!
//! A page with an opaque origin sends no cookie, so Open WebUI's relay refuses all that it
//! links to. Without this, a preview would be bare HTML.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mime_guess::Mime;
use regex::bytes::Regex;
use url::Url;

use super::callers::is_from_relay;
use crate::contract::{ErrorCode, Result, blocking};

/// Beyond any of these, the rest stay links.
const MAX_ASSETS: usize = 200;
const MAX_REFERENCES: usize = 10_000;
const MAX_ADDED_BYTES: usize = 32 << 20;
/// A longer reference is a data URL already.
const MAX_REFERENCE_BYTES: usize = 4096;
/// Of style sheets that import each other.
const MAX_DEPTH: usize = 4;
const MAX_PAGE_BYTES: usize = 64 << 20;
/// Of all assets of one page. A job may never end a reply.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Where a page comes from.
pub(super) trait Site: Sync {
    fn address(&self) -> &Url;

    /// `None` for a reference that leads to another site.
    fn resolve(&self, base: &Url, reference: &str) -> Option<Url>;

    /// Each fetch is a recorded call, as the page's own was.
    fn get(&self, url: &Url) -> impl Future<Output = Option<Response>> + Send;
}

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let tag = r"(?i:<(?:link|script|img|source|video|audio)\b[^<>]*?\s(?:src|href)\s*=\s*)";
    let value = r#"(?:"([^"<>]+)"|'([^'<>]+)'|([^\s"'<>]+))"#;
    let in_style = r#"(?:\burl\(\s*["']?|@import\s+["'])([^\s"'()]+\.\w+(?:[?#][^\s"'()]*)?)"#;
    Regex::new(&format!("(?-u){tag}{value}|{in_style}")).expect("the pattern is valid")
});

/// Anything but a page for the relay is left as it is.
pub(super) async fn embed(
    site: &impl Site,
    request: &HeaderMap,
    response: Response,
) -> Result<Response> {
    let is_page = type_of(&response).is_some_and(|kind| kind.essence_str() == "text/html");
    if !is_page || !is_plain_and_whole(&response) || !is_from_relay(request) {
        return Ok(response);
    }
    let has_charset = type_of(&response).is_some_and(|kind| kind.get_param("charset").is_some());
    let (mut parts, body) = response.into_parts();
    let page = axum::body::to_bytes(body, MAX_PAGE_BYTES)
        .await
        .map_err(|_| {
            ErrorCode::TooLarge.with("The page broke off, or is over 64 MB. Download it instead.")
        })?;
    let mut embedder = Embedder {
        site,
        fetched: HashMap::new(),
        references_left: MAX_REFERENCES,
        room_to_read: MAX_ADDED_BYTES,
        room_to_add: MAX_ADDED_BYTES,
        deadline: tokio::time::Instant::now() + TIME_LIMIT,
    };
    let page = embedder.rewrite(page, site.address(), 0).await;
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.remove(header::ETAG);
    if !has_charset && str::from_utf8(&page).is_ok() {
        let kind = HeaderValue::from_static("text/html; charset=utf-8");
        parts.headers.insert(header::CONTENT_TYPE, kind);
    }
    Ok(Response::from_parts(parts, Body::from(page)))
}

fn type_of(response: &Response) -> Option<Mime> {
    response
        .headers()
        .get(header::CONTENT_TYPE)?
        .to_str()
        .ok()?
        .parse()
        .ok()
}

fn is_plain_and_whole(response: &Response) -> bool {
    response.status() == StatusCode::OK
        && !response.headers().contains_key(header::CONTENT_ENCODING)
}

fn is_asset(kind: &Mime) -> bool {
    matches!(kind.type_().as_str(), "image" | "font" | "audio" | "video")
        || matches!(
            kind.subtype().as_str(),
            "css" | "javascript" | "font-woff" | "font-sfnt"
        )
}

/// Where the first `count` references are. This blocks.
fn find_references(text: &[u8], count: usize) -> Vec<Range<usize>> {
    let mut references = Vec::new();
    let mut position = 0;
    while references.len() < count
        && let Some(found) = REFERENCE.captures_at(text, position)
        && let Some(reference) = found.iter().skip(1).flatten().next()
    {
        if reference.len() <= MAX_REFERENCE_BYTES {
            references.push(reference.range());
        }
        position = reference.end();
    }
    references
}

struct Embedder<'a, S> {
    site: &'a S,
    /// Each as a data URL, unless it could not be had or is being fetched.
    fetched: HashMap<Url, Option<String>>,
    references_left: usize,
    room_to_read: usize,
    room_to_add: usize,
    deadline: tokio::time::Instant,
}

impl<S: Site> Embedder<'_, S> {
    /// For a page or a style sheet.
    async fn rewrite(&mut self, text: Bytes, base: &Url, depth: usize) -> Vec<u8> {
        let scanned = text.clone();
        let count = self.references_left;
        let references = blocking(move || find_references(&scanned, count)).await;
        self.references_left -= references.len();

        let mut rewritten = Vec::with_capacity(text.len());
        let mut copied = 0;
        for reference in references {
            if let Some(data_url) = self.data_url(&text[reference.clone()], base, depth).await {
                rewritten.extend(&text[copied..reference.start]);
                rewritten.extend(data_url.as_bytes());
                copied = reference.end;
            }
        }
        rewritten.extend(&text[copied..]);
        rewritten
    }

    async fn data_url(&mut self, reference: &[u8], base: &Url, depth: usize) -> Option<String> {
        let reference = str::from_utf8(reference).ok()?.replace("&amp;", "&");
        let url = self.site.resolve(base, &reference)?;
        let may_fetch = self.fetched.len() < MAX_ASSETS && depth < MAX_DEPTH;
        if may_fetch && !self.fetched.contains_key(&url) {
            // A style sheet that imports itself finds this entry, and is not fetched again.
            self.fetched.insert(url.clone(), None);
            let fetched = Box::pin(self.fetch(&url, depth + 1)).await;
            self.fetched.insert(url.clone(), fetched);
        }
        let data_url = self.fetched.get(&url)?.as_ref()?;
        self.room_to_add = self.room_to_add.checked_sub(data_url.len())?;
        Some(data_url.clone())
    }

    async fn fetch(&mut self, url: &Url, depth: usize) -> Option<String> {
        let loading = async {
            let response = self.site.get(url).await.filter(is_plain_and_whole)?;
            let kind = type_of(&response).filter(is_asset)?;
            let bytes = axum::body::to_bytes(response.into_body(), self.room_to_read).await;
            Some((kind, bytes.ok()?))
        };
        let Ok(Some((kind, bytes))) = tokio::time::timeout_at(self.deadline, loading).await else {
            return None;
        };
        self.room_to_read -= bytes.len();
        let encoded = if kind.subtype() == "css" {
            BASE64_STANDARD.encode(self.rewrite(bytes, url, depth).await)
        } else {
            BASE64_STANDARD.encode(bytes)
        };
        Some(format!("data:{};base64,{encoded}", kind.essence_str()))
    }
}
