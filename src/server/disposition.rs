//! The header that gives a download its name.

use axum::http::HeaderValue;

use crate::contract::text;

/// `kind` is `inline` or `attachment`. As RFC 6266 has it, a name that is not plain ASCII comes
/// twice: spoiled for old clients, and whole.
pub(super) fn named(kind: &'static str, name: &str) -> HeaderValue {
    let is_plain = |it: char| matches!(it, ' '..='~') && !matches!(it, '"' | '\\' | '%');
    let plain = name.replace(|it| !is_plain(it), "_");
    let mut value = format!("{kind}; filename=\"{plain}\"");
    if plain != name {
        value += &format!("; filename*=UTF-8''{}", text::percent_encoded(name));
    }
    HeaderValue::try_from(value).unwrap_or(HeaderValue::from_static(kind))
}
