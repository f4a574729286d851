//! The hosts that a grant names.

use url::Url;

pub(super) fn matches(patterns: &[String], host_and_port: &str) -> bool {
    let host = host_and_port
        .rsplit_once(':')
        .map_or(host_and_port, |(host, _)| host);
    patterns.iter().any(|pattern| {
        let pattern = pattern.to_ascii_lowercase();
        [host, host_and_port]
            .iter()
            .any(|name| match pattern.strip_prefix('*') {
                Some(suffix) => suffix.starts_with('.') && name.ends_with(suffix),
                None => **name == pattern,
            })
    })
}

/// Whether a URL's host can be spelled so. `*`, `*example.com` and `bücher.example` cannot.
pub(super) fn can_match(pattern: &str) -> bool {
    let pattern = pattern.to_ascii_lowercase();
    let name = pattern.strip_prefix("*.").unwrap_or(&pattern);
    let Ok(url) = Url::parse(&format!("http://{name}")) else {
        return false;
    };
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    !name.contains(['*', ',']) && (name == host || name == format!("{host}:{port}"))
}
