//! The web.

mod http_fetch;
mod markdown;
mod pages;

pub(super) use http_fetch::HttpFetch;
