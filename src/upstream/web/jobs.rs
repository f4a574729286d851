//! Requests to a port that one of the caller's own jobs listens on.
//!
//! The socket comes from the job's network namespace, and reqwest can only make its own.

use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use reqwest::header::{ACCEPT, HOST, HeaderValue, USER_AGENT};
use reqwest::{Body, Response};
use tokio::net::TcpStream;
use url::Position;

use super::{Request, failed};
use crate::contract::Result;
use crate::upstream::AGENT_NAME;

pub(super) async fn send(request: &Request) -> Result<Response> {
    let url = &request.url;
    if url.scheme() != "http" {
        return Err(failed(
            url,
            "a job is fetched only over http. For https, run curl",
        ));
    }
    let port = url.port_or_known_default().unwrap_or_default();
    for job in &request.jobs {
        if let Ok(stream) = job.connect(port).await {
            return exchange(stream, request)
                .await
                .map_err(|error| failed(url, error));
        }
    }
    Err(failed(url, "no job of this token listens there now"))
}

async fn exchange(
    stream: TcpStream,
    request: &Request,
) -> Result<Response, Box<dyn std::error::Error + Send + Sync>> {
    let url = &request.url;
    let mut message = hyper::Request::builder()
        .method(request.method.clone())
        .uri(&url[Position::BeforePath..Position::AfterQuery])
        .body(Body::from(request.body.clone().unwrap_or_default()))?;
    let headers = message.headers_mut();
    headers.clone_from(&request.headers);
    headers.insert(
        HOST,
        url[Position::BeforeHost..Position::AfterPort].parse()?,
    );
    headers
        .entry(ACCEPT)
        .or_insert(HeaderValue::from_static("*/*"));
    headers
        .entry(USER_AGENT)
        .or_insert(HeaderValue::from_static(AGENT_NAME));

    Ok(exchange_with_job(stream, message).await?)
}

/// Sends one request, with just the headers that it has.
pub(crate) async fn exchange_with_job(
    stream: TcpStream,
    message: hyper::Request<Body>,
) -> hyper::Result<Response> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    // The task ends when the response has been read or dropped.
    tokio::spawn(connection);
    Ok(sender.send_request(message).await?.map(Body::wrap).into())
}
