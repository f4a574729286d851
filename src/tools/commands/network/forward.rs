//! Forwarding a port of the machine's loopback to a job's, for the operator's browser.
//!
//! It moves bytes, so WebSockets and other protocols pass as they are.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use tokio::io::AsyncBufReadExt;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use super::connection::{Connection, MAX_CONNECTIONS, MAX_HEADERS, accept_until, read_head};
use super::relay::{ByteCounts, tunnel};
use crate::sandbox::commands::{Sockets, listen_on};

/// For servers that want a name.
/// Browsers resolve it themselves, and no other site has cookies there.
const OWN_NAME: &str = "toolbooth-job.localhost";
/// A browser's first packet is longer.
const SHORTEST_REQUEST: usize = 16;

/// Gives the address that leads to the job's port until the job ends.
pub(in crate::tools::commands) fn forward(job: Sockets, port: u16) -> io::Result<SocketAddr> {
    let listener = listen_on(None)?;
    let address = listener.local_addr()?;
    let closing = job.ended.clone();
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let serve = move |stream: TcpStream| {
        let permit = Arc::clone(&connections).try_acquire_owned();
        let job = job.clone();
        async move {
            let _permit = permit.map_err(io::Error::other)?;
            let server = Connection::new(job.connect(port).await?);
            pass_on(Connection::new(stream), server, address).await
        }
    };
    tokio::spawn(accept_until(closing, listener, TaskTracker::new(), serve));
    Ok(address)
}

/// A browser keeps a connection to one host name, so only the first request is looked at.
async fn pass_on(
    mut client: Connection,
    mut server: Connection,
    address: SocketAddr,
) -> io::Result<()> {
    // A database may speak first.
    let speaks_http = loop {
        tokio::select! {
            first = client.reader.fill_buf() => break is_http(first?),
            greeting = server.reader.fill_buf() => {
                let greeting = greeting?;
                if greeting.is_empty() {
                    return client.close().await;
                }
                client.writer.write_all(greeting).await?;
                let length = greeting.len();
                server.reader.consume(length);
            }
        }
    };
    if speaks_http {
        let head = read_head(&mut client.reader).await?;
        if !has_safe_host(&head) {
            let text = format!(
                "Open this job as http://{address}/ or http://{OWN_NAME}:{}/.",
                address.port()
            );
            return client.answer("403 Forbidden", &text).await;
        }
        server.writer.write_all(&head).await?;
    }
    tunnel(client, server, &ByteCounts::default()).await
}

fn is_http(first_bytes: &[u8]) -> bool {
    let mut request = httparse::Request::new(&mut []);
    let may_be_long_line =
        request.parse(first_bytes).is_ok() && first_bytes.len() >= SHORTEST_REQUEST;
    request.version.is_some() || may_be_long_line
}

/// Any other name is a site that has pointed its own name here, or `localhost`. Cookies ignore
/// ports, so there the job would get those of the person's other programs, such as Open WebUI.
fn has_safe_host(head: &[u8]) -> bool {
    let mut headers = vec![httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    if request.parse(head).is_err() {
        return false;
    }
    let mut hosts = request
        .headers
        .iter()
        .filter(|header| header.name.eq_ignore_ascii_case("host"));
    hosts.all(|header| {
        let host = String::from_utf8_lossy(header.value);
        let name = host.rsplit_once(':').map_or(&*host, |(name, _)| name);
        name.eq_ignore_ascii_case(OWN_NAME)
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}
