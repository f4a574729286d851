//! A request to the proxy, as read from its head.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use httparse::Header;
use url::Url;

use super::connection::{MAX_HEADERS, end_to_end};
use super::traffic::Fault;

/// The most that DNS allows, with a dot at the end.
const MAX_NAME_BYTES: usize = 254;

#[derive(Debug)]
pub(super) struct Request {
    /// Only its host and port count.
    pub target: Url,
    /// As `user:password`.
    pub credential: Option<Vec<u8>>,
    /// `None` for `CONNECT`.
    pub plain: Option<PlainRequest>,
}

#[derive(Debug)]
pub(super) struct PlainRequest {
    pub method: String,
    /// With its query, as it was sent.
    pub path: String,
    pub minor_version: u8,
    /// Those to pass on, as lines. `Host` is not among them, or it could name another site.
    pub headers: Vec<u8>,
    pub body: Body,
    /// No other upgrade is passed on, and the server then answers in HTTP/1.
    pub opens_websocket: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Body {
    Length(u64),
    Chunked,
}

impl Request {
    pub(super) fn parse(head: &[u8]) -> Result<Self, Fault> {
        let mut headers = vec![httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        match parsed.parse(head) {
            Ok(httparse::Status::Complete(_)) => {}
            Err(httparse::Error::TooManyHeaders) => return Err(Fault::HeadTooLarge),
            _ => return Err(Fault::Malformed),
        }
        let method = parsed.method.unwrap_or_default();
        let target = parsed.path.unwrap_or_default();
        let credential = credential_in(parsed.headers);
        if method == "CONNECT" {
            if !has_port(target) {
                return Err(Fault::Malformed);
            }
            return Ok(Self {
                target: parse_authority(target)?,
                credential,
                plain: None,
            });
        }

        let (scheme, rest) = target.split_once("://").ok_or(Fault::Malformed)?;
        if !scheme.eq_ignore_ascii_case("http") {
            return Err(Fault::Malformed);
        }
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let others = parsed
            .headers
            .iter()
            .filter(|header| !header.name.eq_ignore_ascii_case("host"));
        let plain = PlainRequest {
            method: method.to_owned(),
            path: format!("/{}", path.strip_prefix('/').unwrap_or(path)),
            minor_version: parsed.version.unwrap_or(1),
            headers: end_to_end(others),
            body: body_of(parsed.headers).ok_or(Fault::Malformed)?,
            opens_websocket: values_of(parsed.headers, "upgrade")
                .iter()
                .any(|protocol| protocol.eq_ignore_ascii_case(b"websocket")),
        };
        Ok(Self {
            target: parse_authority(authority)?,
            credential,
            plain: Some(plain),
        })
    }
}

fn has_port(authority: &str) -> bool {
    authority
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

/// Gives one spelling for each host.
/// A name has no character that a person or a grant could misread.
fn parse_authority(authority: &str) -> Result<Url, Fault> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte);
    if !authority.bytes().all(is_plain) {
        return Err(Fault::Malformed);
    }
    let url = Url::parse(&format!("http://{authority}")).map_err(|_| Fault::Malformed)?;
    if url.domain().is_some_and(|name| name.len() > MAX_NAME_BYTES) {
        return Err(Fault::Malformed);
    }
    Ok(url)
}

fn values_of<'a>(headers: &[Header<'a>], name: &str) -> Vec<&'a [u8]> {
    let named = headers
        .iter()
        .filter(|header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| header.value).collect()
}

fn credential_in(headers: &[Header<'_>]) -> Option<Vec<u8>> {
    let value = *values_of(headers, "proxy-authorization").first()?;
    let (_scheme, encoded) = str::from_utf8(value).ok()?.split_once(' ')?;
    BASE64_STANDARD.decode(encoded.trim()).ok()
}

/// `None` where the next proxy might see another end of the body, and a second request after it.
fn body_of(headers: &[Header<'_>]) -> Option<Body> {
    let lengths = values_of(headers, "content-length");
    let codings = values_of(headers, "transfer-encoding");
    match (&lengths[..], &codings[..]) {
        ([], []) => Some(Body::Length(0)),
        ([length], []) if length.iter().all(u8::is_ascii_digit) => {
            str::from_utf8(length).ok()?.parse().ok().map(Body::Length)
        }
        ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") => Some(Body::Chunked),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::upstream::web::host_of;

    fn parse(head: &str) -> Result<Request, Fault> {
        Request::parse(format!("{head}\r\n\r\n").as_bytes())
    }

    #[test]
    fn each_host_has_one_spelling() {
        for (line, host) in [
            ("CONNECT Example.COM:443", "example.com:443"),
            ("CONNECT example.com:80", "example.com:80"),
            ("CONNECT 0x7f.1:443", "127.0.0.1:443"),
            ("CONNECT [0:0::1]:443", "[::1]:443"),
            ("GET http://example.com", "example.com:80"),
            ("GET HTTP://example.com:81?a=b/c", "example.com:81"),
        ] {
            let request = parse(&format!("{line} HTTP/1.1")).unwrap();
            assert_eq!(host_of(&request.target), host);
        }
    }

    #[test]
    fn what_could_be_read_in_two_ways_is_refused() {
        for head in [
            "CONNECT example.com HTTP/1.1",
            "CONNECT *.com:443 HTTP/1.1",
            "CONNECT good.test:443@bad.test:443 HTTP/1.1",
            "GET http://good.test\\@bad.test/ HTTP/1.1",
            "GET http://%62ad.test/ HTTP/1.1",
            "GET https://example.com/ HTTP/1.1",
            "GET / HTTP/1.1\r\nHost: example.com",
            "PUT http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2",
            "PUT http://a.test/ HTTP/1.1\r\nContent-Length: +1",
            "PUT http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
        ] {
            assert_eq!(parse(head).unwrap_err(), Fault::Malformed, "{head}");
        }
    }

    #[test]
    fn the_path_is_kept_and_the_proxys_headers_are_not() {
        let head = "GET http://a.test/x/../%2f?q HTTP/1.1\r\nHost: b.test\r\n\
                    Proxy-Authorization: Basic YTpi\r\nAccept: */*";
        let request = parse(head).unwrap();
        assert_eq!(request.credential.unwrap(), b"a:b");
        let plain = request.plain.unwrap();
        assert_eq!(plain.path, "/x/../%2f?q");
        assert_eq!(plain.headers, b"Accept: */*\r\n");
    }
}
