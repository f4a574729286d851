//! One side of a relayed connection, and the heads of the HTTP messages on it.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// At once, through all of a token's proxies, or through one forward.
pub(in crate::tools::commands) const MAX_CONNECTIONS: usize = 512;
pub(super) const MAX_HEAD_BYTES: usize = 64 * 1024;
pub(super) const MAX_HEADERS: usize = 256;
const BUFFER_BYTES: usize = 32 * 1024;
/// How long the rest of a request is read after its answer.
const LINGER: Duration = Duration::from_secs(1);

pub(super) type Reader = BufReader<OwnedReadHalf>;

pub(super) struct Connection {
    pub reader: Reader,
    pub writer: Writer,
}

/// Dropping it before `finish` resets the connection, or the peer could take a cut stream for a
/// whole one.
pub(super) struct Writer {
    half: OwnedWriteHalf,
    is_finished: bool,
}

impl Writer {
    pub(super) fn socket(&self) -> &TcpStream {
        self.half.as_ref()
    }

    pub(super) async fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.half.write_all(bytes).await
    }

    pub(super) async fn finish(&mut self) -> io::Result<()> {
        self.is_finished = true;
        self.half.shutdown().await
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.is_finished {
            // A zero linger would act too late, since tokio ends the stream before it closes the
            // socket.
            let _ = rustix::net::connect_unspec(self.socket());
        }
    }
}

impl Connection {
    pub(super) fn new(stream: TcpStream) -> Self {
        let (reader, half) = stream.into_split();
        Self {
            reader: BufReader::with_capacity(BUFFER_BYTES, reader),
            writer: Writer {
                half,
                is_finished: false,
            },
        }
    }

    /// Resolves when the peer has left, even if what it sent is still unread.
    pub(super) async fn abandoned(&self) {
        // The socket is not registered for urgent data, so only the stream's end meets this
        // interest.
        drop(self.writer.socket().ready(Interest::PRIORITY).await);
    }

    /// Answers in place of a server, and closes. `status` may be followed by header lines.
    pub(super) async fn answer(mut self, status: &str, text: &str) -> io::Result<()> {
        let body = format!("toolbooth: {text}\n");
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n\
             Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
            body.len()
        );
        self.writer.write_all(response.as_bytes()).await?;
        self.close().await
    }

    /// A socket that is closed with bytes unread is reset, and the peer then loses its answer.
    pub(super) async fn close(mut self) -> io::Result<()> {
        self.writer.finish().await?;
        drop(tokio::time::timeout(LINGER, discard(&mut self.reader)).await);
        Ok(())
    }
}

/// Serves each connection in a task of its own. `closing` ends them all.
pub(super) async fn accept_until<F>(
    closing: CancellationToken,
    listener: TcpListener,
    tasks: TaskTracker,
    serve: impl Fn(TcpStream) -> F,
) where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => {
                tasks.spawn(closing.clone().run_until_cancelled_owned(serve(stream)));
            }
            // The daemon may be out of file descriptors for a moment.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

pub(super) async fn discard(reader: &mut Reader) -> io::Result<u64> {
    tokio::io::copy_buf(reader, &mut tokio::io::sink()).await
}

/// Reads up to and with the first empty line. A longer head than the limit is `FileTooLarge`.
pub(super) async fn read_head(reader: &mut Reader) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !is_empty_line(append_line(reader, &mut head).await?) {}
    Ok(head)
}

pub(super) fn is_empty_line(line: &[u8]) -> bool {
    line == b"\r\n" || line == b"\n"
}

/// Gives the new line. All of `lines` counts towards the limit on a head.
pub(super) async fn append_line<'a>(
    reader: &mut Reader,
    lines: &'a mut Vec<u8>,
) -> io::Result<&'a [u8]> {
    let start = lines.len();
    let room = (MAX_HEAD_BYTES - start) as u64;
    reader.take(room).read_until(b'\n', lines).await?;
    if lines[start..].ends_with(b"\n") {
        Ok(&lines[start..])
    } else if lines.len() == MAX_HEAD_BYTES {
        Err(io::ErrorKind::FileTooLarge.into())
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

/// These speak of one connection, and so end at a proxy.
const HOP_BY_HOP: [&str; 6] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "upgrade",
];

/// The headers that a proxy passes on, as lines.
pub(super) fn end_to_end<'a>(headers: impl Iterator<Item = &'a httparse::Header<'a>>) -> Vec<u8> {
    let mut lines = Vec::new();
    for header in headers {
        let is_named = |name: &&str| header.name.eq_ignore_ascii_case(name);
        if !HOP_BY_HOP.iter().any(is_named) {
            lines.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    lines
}
