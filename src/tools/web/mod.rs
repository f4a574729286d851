//! `http_fetch`. `request` checks what it sends, `answer` reads what comes back, and `pages` keeps
//! a long answer for its cursor.

mod answer;
mod http_fetch;
mod pages;
mod request;

pub(super) use http_fetch::HttpFetch;
