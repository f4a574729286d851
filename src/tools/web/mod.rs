//! The web.

mod answer;
mod http_fetch;
mod pages;

pub(super) use http_fetch::HttpFetch;
