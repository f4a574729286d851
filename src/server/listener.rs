//! The socket, with or without TLS.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_util::sync::CancellationToken;

use super::front::Front;
use crate::config::{ServerSettings, SettingsError};

/// How long a connection may take to send a request's head, or sit idle between requests.
const HEAD_TIME: Duration = Duration::from_secs(30);
/// A head is a few hundred bytes, and each slow connection may hold a buffer of this size.
const MAX_HEAD_BYTES: usize = 64 * 1024;

pub(crate) struct Listener {
    socket: tokio::net::TcpListener,
    tls: Option<RustlsConfig>,
    pub address: SocketAddr,
    pub certificate: Option<blake3::Hash>,
}

impl Listener {
    pub(crate) async fn bind(settings: &ServerSettings) -> Result<Self, SettingsError> {
        let tls = load_tls(settings).await?;
        let certificate = certificate_hash(settings);
        let cannot_listen = |error: std::io::Error| {
            SettingsError(format!(
                "cannot listen on {}: {error}. Pass another --listen",
                settings.listen
            ))
        };
        let socket = listen_on(settings.listen).map_err(cannot_listen)?;
        Ok(Self {
            address: socket.local_addr().map_err(cannot_listen)?,
            socket,
            tls,
            certificate,
        })
    }

    pub(crate) fn is_exposed_in_clear(&self) -> bool {
        self.tls.is_none() && !self.address.ip().is_loopback()
    }

    /// Where programs on this machine reach the daemon.
    pub(crate) fn local_url(&self) -> String {
        let ip = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let address = SocketAddr::new(ip, self.address.port());
        format!("{scheme}://{address}")
    }

    /// After `stop`, requests under way get `grace` to finish.
    pub(crate) async fn serve(
        self,
        front: Front,
        stop: CancellationToken,
        grace: Duration,
    ) -> std::io::Result<()> {
        let handle = axum_server::Handle::new();
        let mut server = axum_server::Server::<SocketAddr>::from_listener(self.socket)
            .handle(handle.clone())
            .first_request_timeout(HEAD_TIME);
        server
            .http_builder()
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME)
            .max_buf_size(MAX_HEAD_BYTES);
        tokio::spawn(async move {
            stop.cancelled().await;
            handle.graceful_shutdown(Some(grace));
        });
        let service = tower::make::Shared::new(front);
        match self.tls {
            Some(tls) => {
                server
                    .acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor))
                    .serve(service)
                    .await
            }
            None => server.acceptor(NoDelayAcceptor).serve(service).await,
        }
    }
}

async fn load_tls(settings: &ServerSettings) -> Result<Option<RustlsConfig>, SettingsError> {
    match (&settings.tls_cert, &settings.tls_key) {
        (None, None) => Ok(None),
        (Some(cert), Some(key)) => match RustlsConfig::from_pem_file(cert, key).await {
            Ok(tls) => Ok(Some(tls)),
            Err(error) => Err(SettingsError(format!(
                "server.tls_cert {} and server.tls_key {}: {error}",
                cert.display(),
                key.display()
            ))),
        },
        _ => Err(SettingsError(
            "server.tls_cert and server.tls_key must be set together".to_owned(),
        )),
    }
}

fn certificate_hash(settings: &ServerSettings) -> Option<blake3::Hash> {
    let path = settings.tls_cert.as_ref()?;
    let certificate = CertificateDer::from_pem_file(path).ok()?;
    Some(blake3::hash(&certificate))
}

fn listen_on(address: SocketAddr) -> std::io::Result<tokio::net::TcpListener> {
    let socket = if address.is_ipv4() {
        tokio::net::TcpSocket::new_v4()?
    } else {
        tokio::net::TcpSocket::new_v6()?
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}
