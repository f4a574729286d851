//! Passing on a request that was let through: a tunnel, or one plain request and its response.
//!
//! A plain connection carries one request, so that each is judged. It is relayed as it comes and
//! not through an HTTP library, since only then can its body be spliced.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::net::TcpStream;

use super::connection::{
    Connection, MAX_HEADERS, Reader, Writer, append_line, discard, end_to_end, is_empty_line,
    read_head,
};
use super::relay::{ByteCounts, relay, tunnel};
use super::request::{Body, PlainRequest, Request};
use crate::config::ProxyUrl;
use crate::upstream::web::{DialError, Dialled, host_of};

/// How long `web.proxy` may take to open a tunnel.
const TUNNEL_TIME: Duration = Duration::from_secs(30);

const SWITCHING_PROTOCOLS: u16 = 101;
const LOGIN_WANTED: u16 = 407;
pub(super) const BAD_GATEWAY: &str = "502 Bad Gateway";

const TUNNEL_OPENED: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";

/// The last lines of a head.
const THEN_CLOSE: &[u8] = b"Connection: close\r\n\r\n";
const THEN_WEBSOCKET: &[u8] = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";

/// The far side of an exchange, ready for the client's bytes.
pub(super) struct Server<'a> {
    connection: Connection,
    /// Set if a plain request goes by way of `web.proxy`.
    proxy: Option<&'a ProxyUrl>,
}

/// `web.proxy` has refused a plain request, and the client has yet to be answered.
pub(super) struct Refused {
    pub client: Connection,
    pub error: DialError,
}

impl<'a> Server<'a> {
    pub(super) fn direct(stream: TcpStream) -> Self {
        Self {
            connection: Connection::new(stream),
            proxy: None,
        }
    }

    pub(super) async fn prepare(
        dialled: Dialled<'a>,
        request: &Request,
    ) -> Result<Self, DialError> {
        let mut connection = Connection::new(dialled.stream);
        if let Some(proxy) = dialled.proxy
            && request.plain.is_none()
        {
            let opening = open_tunnel(&mut connection, proxy, host_of(&request.target));
            let status = tokio::time::timeout(TUNNEL_TIME, opening)
                .await
                .map_err(|_| DialError::Proxy("web.proxy did not answer in time".to_owned()))?
                .map_err(|error| DialError::Proxy(format!("web.proxy failed ({error})")))?;
            if !(200..300).contains(&status) {
                return Err(DialError::proxy_status(status));
            }
        }
        Ok(Self {
            connection,
            proxy: dialled.proxy,
        })
    }

    pub(super) async fn serve(
        self,
        mut client: Connection,
        request: &Request,
        counts: &ByteCounts,
    ) -> io::Result<Option<Refused>> {
        let Some(plain) = &request.plain else {
            client.writer.write_all(TUNNEL_OPENED).await?;
            tunnel(client, self.connection, counts).await?;
            return Ok(None);
        };
        let head = self.head_for(request.target.authority(), plain);
        let mut server = self.connection;
        write_counted(&mut server.writer, &head, &counts.sent).await?;
        let upload = async {
            let sent = send_body(
                &mut client.reader,
                &mut server.writer,
                plain.body,
                &counts.sent,
            )
            .await;
            // A server may answer, and stop reading, before the body is whole.
            if sent.is_ok() {
                // What follows the body was not judged.
                drop(discard(&mut client.reader).await);
            }
            drop(server.writer.finish().await);
            std::future::pending().await
        };
        let download = relay_response(
            &mut server.reader,
            &mut client.writer,
            plain,
            &counts.received,
        );
        let outcome = tokio::select! {
            outcome = download => outcome?,
            never = upload => never,
        };
        match outcome {
            Response::Relayed => {
                drop(server.writer.finish().await);
                client.close().await?;
            }
            Response::WebSocket => tunnel(client, server, counts).await?,
            Response::LoginWanted if self.proxy.is_some() => {
                let error = DialError::proxy_status(LOGIN_WANTED);
                return Ok(Some(Refused { client, error }));
            }
            Response::LoginWanted => {
                let cause = "The server answered with status 407, as only a proxy may.";
                client.answer(BAD_GATEWAY, cause).await?;
            }
            Response::NotHttp => {
                let cause = "The server sent no HTTP response.";
                client.answer(BAD_GATEWAY, cause).await?;
            }
        }
        Ok(None)
    }

    fn head_for(&self, authority: &str, plain: &PlainRequest) -> Vec<u8> {
        let PlainRequest {
            method,
            path,
            minor_version,
            ..
        } = plain;
        let origin = if self.proxy.is_some() {
            format!("http://{authority}")
        } else {
            String::new()
        };
        let login = self.proxy.map(login_line).unwrap_or_default();
        let start = format!(
            "{method} {origin}{path} HTTP/1.{minor_version}\r\nHost: {authority}\r\n{login}"
        );
        let end = if plain.opens_websocket {
            THEN_WEBSOCKET
        } else {
            THEN_CLOSE
        };
        [start.as_bytes(), &plain.headers, end].concat()
    }
}

fn login_line(proxy: &ProxyUrl) -> String {
    match proxy.authorization() {
        Some(value) => format!("Proxy-Authorization: {value}\r\n"),
        None => String::new(),
    }
}

/// Gives the proxy's status.
async fn open_tunnel(
    connection: &mut Connection,
    proxy: &ProxyUrl,
    host: String,
) -> io::Result<u16> {
    let head = format!(
        "CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n{}\r\n",
        login_line(proxy)
    );
    connection.writer.write_all(head.as_bytes()).await?;
    let head = read_head(&mut connection.reader).await?;
    let response = ResponseHead::parse(&head).ok_or(io::ErrorKind::InvalidData)?;
    Ok(response.status)
}

async fn write_counted(to: &mut Writer, bytes: &[u8], count: &AtomicU64) -> io::Result<()> {
    count.fetch_add(bytes.len() as u64, Ordering::Relaxed);
    to.write_all(bytes).await
}

async fn send_body(
    from: &mut Reader,
    to: &mut Writer,
    body: Body,
    count: &AtomicU64,
) -> io::Result<()> {
    if let Body::Length(length) = body {
        return relay(from, to, length, count).await;
    }
    // The framing is written anew, so that the server cannot read it otherwise.
    // Trailers are dropped.
    loop {
        let mut lines = Vec::new();
        let size = httparse::parse_chunk_size(append_line(from, &mut lines).await?);
        let Ok(httparse::Status::Complete((_, size))) = size else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        write_counted(to, format!("{size:x}\r\n").as_bytes(), count).await?;
        relay(from, to, size, count).await?;
        while !is_empty_line(append_line(from, &mut lines).await?) {}
        write_counted(to, b"\r\n", count).await?;
        if size == 0 {
            return Ok(());
        }
    }
}

enum Response {
    Relayed,
    /// The server has agreed to a WebSocket, and the client has been told.
    WebSocket,
    /// A 407 is not passed on, since the client would take it for a refusal of its own credential.
    LoginWanted,
    NotHttp,
}

async fn relay_response(
    from: &mut Reader,
    to: &mut Writer,
    request: &PlainRequest,
    count: &AtomicU64,
) -> io::Result<Response> {
    loop {
        let head = read_head(from).await.unwrap_or_default();
        count.fetch_add(head.len() as u64, Ordering::Relaxed);
        let Some(ResponseHead { status, lines }) = ResponseHead::parse(&head) else {
            return Ok(Response::NotHttp);
        };
        if status == LOGIN_WANTED {
            return Ok(Response::LoginWanted);
        }
        if status == SWITCHING_PROTOCOLS && request.opens_websocket {
            to.write_all(&[&lines[..], THEN_WEBSOCKET].concat()).await?;
            return Ok(Response::WebSocket);
        }
        if status < 200 {
            to.write_all(&[&lines[..], b"\r\n"].concat()).await?;
            continue;
        }
        to.write_all(&[&lines[..], THEN_CLOSE].concat()).await?;
        relay(from, to, u64::MAX, count).await?;
        return Ok(Response::Relayed);
    }
}

struct ResponseHead {
    status: u16,
    /// The lines that the client gets, without the empty one at the end.
    lines: Vec<u8>,
}

impl ResponseHead {
    fn parse(head: &[u8]) -> Option<Self> {
        let mut headers = vec![httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        if response.parse(head).ok()?.is_partial() {
            return None;
        }
        let status = response.code?;
        let mut lines = format!(
            "HTTP/1.{} {status} {}\r\n",
            response.version?, response.reason?
        )
        .into_bytes();
        lines.extend(end_to_end(response.headers.iter()));
        Some(Self { status, lines })
    }
}
